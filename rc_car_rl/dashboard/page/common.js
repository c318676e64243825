// What the other scripts share. The server joins them all into one module.
// Text goes into the page only as text nodes, never as markup.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

class NoAnswer extends Error {}

/** Gives JSON, a Blob, or null where there is nothing. A body makes it a POST. */
async function ask(path, { body, timeoutMs = 120000, credentials } = {}) {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), timeoutMs);
  try {
    const response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: limit.signal,
      credentials,
    });
    const isJson = response.headers.get("Content-Type") === "application/json";
    if (!response.ok) {
      throw new Refusal(response.status, isJson ? (await response.json()).detail : response.statusText);
    }
    return response.status === 204 ? null : await (isJson ? response.json() : response.blob());
  } catch (error) {
    throw error instanceof Refusal ? error : new NoAnswer(error.message);
  } finally {
    clearTimeout(timer);
  }
}

const inWords = (error) => (error instanceof Refusal ? error.message : "the dashboard did not answer");

/** Repeats a job with one request at a time, so that a slow link gets fewer, and never a queue. */
async function keepDoing(job, everyMs, isWanted = () => true) {
  for (;;) {
    const startMs = performance.now();
    const isDue = !document.hidden && isWanted();
    if (isDue) await job().catch(reportError);
    await sleep(isDue ? everyMs - (performance.now() - startMs) : 100);
  }
}

/** Makes a job's callers share the turn that comes after the one under way. */
function takingTurns(job) {
  let [last, next] = [null, null];
  return () =>
    (next ??= Promise.resolve(last).then(() => {
      [last, next] = [next, null];
      return job().catch(complain);
    }));
}

/** Shows an error, unless it is a lost connection or token, which the banner tells of already. */
function complain(error) {
  if (error instanceof Refusal && error.status !== 403) toast(error.message, true);
  else if (!(error instanceof Refusal || error instanceof NoAnswer)) reportError(error);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Leaves equal text alone, or a screen reader would say it again. */
function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** Leaves equal content alone, so that a selection or a press in it lasts. */
function fill(id, ...children) {
  const made = $(id).cloneNode();
  made.append(...children);
  if (!made.isEqualNode($(id))) $(id).replaceChildren(...made.childNodes);
}

/** Fills a description list with the terms that have words. */
function fillTerms(id, terms) {
  const given = Object.entries(terms).filter(([, words]) => words);
  fill(id, ...given.flatMap(([term, words]) => [element("dt", "", term), element("dd", "", words)]));
}

const link = (href, ...children) => Object.assign(element("a", "", ...children), { href });

/** Sets a link's address, or greys the link out where there is none. */
function point(id, href) {
  if (href) $(id).href = href;
  else $(id).removeAttribute("href");
}

const on = (id, kind, act) => $(id).addEventListener(kind, act);

let toastTimer;
function toast(words, isBad = false) {
  Object.assign($("toast"), { textContent: words, className: isBad ? "bad" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), isBad ? 7000 : 2000);
}

const counted = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
const degrees = (radians) => Math.round((radians * 180) / Math.PI);

/** Fills a canvas with a JPEG, at the screen's own sharpness. */
async function paint(canvas, jpeg, aspect) {
  const picture = await createImageBitmap(jpeg);
  aspect ||= picture.width / picture.height;
  canvas.style.aspectRatio = aspect;
  const width = Math.min(Math.round(canvas.clientWidth * devicePixelRatio), 1280) || picture.width;
  Object.assign(canvas, { width, height: Math.round(width / aspect) });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  picture.close();
  canvas.dataset.frames = Number(canvas.dataset.frames ?? 0) + 1;
}
