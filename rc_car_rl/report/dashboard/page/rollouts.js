// The run: its learning curve, its rollouts, and the user's edits of them.

const PAGE = 50;
const ENDINGS = { collision: "crashed", timeout: "no crash", takeover: "taken over", fault: "fault", shutdown: "shut down" };

let run = null;
let listed = [];
let offset = 0;
let lastChangedMs = 0;
let viewed = null; // { name, facts, steps, shown, isLoading }
let player = null;

const linkTo = (rollout) => `#rollouts/${rollout.name}`;
const headline = (rollout) => `${rollout.metres.toFixed(1)} m in ${(rollout.steps * rollout.step_s).toFixed(1)} s`;
const whereItIs = (rollout) => (rollout.status === "pooled" ? `${rollout.side} pool` : rollout.status);

/** Callers share a request that is under way, and one more after it. */
function hearRun() {
  hearRun.next ??= Promise.resolve(hearRun.last).then(() => {
    [hearRun.last, hearRun.next] = [hearRun.next, null];
    return askForRun();
  });
  return hearRun.next;
}

async function askForRun() {
  try {
    const before = run?.last?.name;
    run = await ask("run");
    if (run.last?.name !== before) lastChangedMs = performance.now();
    showRun();
    if (!$("rollouts").hidden) await hearList();
  } catch (error) {
    if (error instanceof Refusal && error.status !== 403) toast(error.message, true);
  }
}

function showRun() {
  const { totals, driving, losses, last } = run;
  write("run-name", run.name);
  write("car-name", car ? (car.is_mock ? "mock" : run.namespace) : "");
  const held = [counted(totals.episodes, "rollout"), counted(totals.collisions, "crash", "crashes"), counted(totals.steps, "step")];
  write("totals", `In the pools: ${held.join(", ")}`);
  $("skipped").hidden = !run.skipped.length;
  $("skipped").lastChild.replaceChildren(...run.skipped.map((why) => element("li", "", why)));
  $("last").hidden = !(last && car);
  if (last) {
    $("last-link").href = linkTo(last);
    write("last-words", `${last.metres.toFixed(1)} m, ${ENDINGS[last.end]}`);
    $("last-keep").setAttribute("aria-pressed", last.status !== "excluded");
    $("last-discard").setAttribute("aria-pressed", last.status === "excluded");
  }
  const newest = driving.at(-1);
  write("per-crash", newest ? `${newest.crashes ? "" : "over "}${newest.metres_per_crash.toFixed(1)} m` : "");
  const points = driving.map((span) => [span.minutes, span.metres_per_crash, !span.crashes]);
  chart($("curve"), [{ kind: "first", points }], "min", "Nothing has been driven yet");
  const lines = [{ kind: "first", points: losses.train }, { kind: "second", points: losses.holdout }];
  chart($("losses"), lines, "updates", "No trainer has written to this run");
}

async function hearList() {
  const query = () => `rollouts?show=${$("show").value}&offset=${offset}&limit=${PAGE}`;
  const asked = query();
  const { total, rollouts } = await ask(asked);
  if (asked !== query()) return;
  if (offset && offset >= total) {
    offset -= PAGE;
    return hearList();
  }
  write("place", total ? `${offset + 1} to ${offset + rollouts.length} of ${total}` : "No rollouts");
  $("newer").disabled = !offset;
  $("older").disabled = offset + PAGE >= total;
  if (JSON.stringify(rollouts) === JSON.stringify(listed)) return;
  listed = rollouts;
  $("list").replaceChildren(...listed.map(rowOf));
  markViewed();
}

function rowOf(rollout) {
  const link = element(
    "a",
    rollout.status,
    element("b", "", headline(rollout)),
    element("span", rollout.end, ENDINGS[rollout.end]),
    element("small", "", rollout.source?.path.split("/").at(-1) ?? rollout.name),
    element("small", "", whereItIs(rollout)),
  );
  link.href = linkTo(rollout);
  return element("li", "", link);
}

function turnPage(by) {
  offset = Math.max(offset + by * PAGE, 0);
  return hearRun();
}

function markViewed() {
  const place = listed.findIndex((rollout) => rollout.name === viewed?.name);
  $("list").querySelectorAll("a").forEach((link, n) => link.setAttribute("aria-current", n === place));
  for (const [id, by] of [["previous", -1], ["next", 1]]) {
    if (place >= 0 && listed[place + by]) $(id).href = linkTo(listed[place + by]);
    else $(id).removeAttribute("href");
  }
}

async function view(name) {
  pause();
  const opened = (viewed = name ? { name, path: `rollouts/${encodeURIComponent(name)}`, steps: [] } : null);
  $("viewer").hidden = !opened;
  $("rollouts").classList.toggle("viewing", Boolean(opened));
  markViewed();
  if (!opened) return;
  for (const id of ["viewed", "moment", "steering", "risk", "facts", "strip"]) $(id).replaceChildren();
  Object.assign($("scrub"), { max: 0, value: 0 });
  $("edits").hidden = true;
  write("picture-note", "Reading the bag");
  // A browser has few connections, and the e-stop must find one free: so one rollout at a time.
  view.turn = Promise.resolve(view.turn).then(() => opened === viewed && load(opened));
}

async function load(opened) {
  try {
    opened.facts = await ask(opened.path);
    if (opened !== viewed) return;
    showFacts();
    opened.steps = await ask(`${opened.path}/steps`);
    if (opened !== viewed) return;
    $("scrub").max = opened.steps.length - 1;
    drawStrip();
    await scrubTo(0);
  } catch (error) {
    if (opened === viewed) write("picture-note", inWords(error));
  }
}

function showFacts() {
  const { facts } = viewed;
  write("viewed", `${headline(facts)},\n${ENDINGS[facts.end]}`);
  $("edits").hidden = !facts.editable;
  $("ending").replaceChildren(...Object.entries(ENDINGS).map(([end, words]) => new Option(words, end, false, end === facts.end)));
  write("exclude", facts.status === "excluded" ? "Restore" : "Exclude");
  const versions = facts.policy_versions.map((version) => (version ? `v${version}` : "no trained policy"));
  const rows = {
    Status: whereItIs(facts) + (facts.labelled ? "" : ", with no collision signal"),
    "Recorded as": facts.end !== facts.recorded_end && ENDINGS[facts.recorded_end],
    Reason: facts.reason,
    Driver: facts.human ? "a person" : versions.join(", "),
    Car: facts.namespace,
    Name: facts.name,
    Source: facts.source && `${facts.source.path}, frames ${facts.source.frames.join(" to ")}`,
  };
  const given = Object.entries(rows).filter(([, words]) => words);
  $("facts").replaceChildren(...given.flatMap(([term, words]) => [element("dt", "", term), element("dd", "", words)]));
}

function drawStrip() {
  const { steps, facts } = viewed;
  const { width, height } = $("strip").getBoundingClientRect();
  viewed.x = (number) => 8 + (number / Math.max(steps.length - 1, 1)) * (width - 16);
  const line = (kind, key, share) => {
    const known = steps.map((step, n) => [n, step[key]]).filter(([, value]) => Number.isFinite(value));
    const y = (value) => 2 + (1 - Math.min(Math.max(share(value), 0), 1)) * (height - 4);
    return shape("polyline", { class: kind, points: known.map(([n, value]) => `${viewed.x(n)},${y(value)}`).join(" ") });
  };
  $("strip").replaceChildren(
    shape("line", { class: "grid", x1: 0, x2: width, y1: height / 2, y2: height / 2 }),
    line("first", "steer_rad", (radians) => 0.5 + radians / facts.max_steer_rad / 2),
    line("second", "risk", (risk) => risk),
    shape("line", { class: "cursor", x1: -1, x2: -1, y1: 0, y2: height }),
  );
}

async function scrubTo(wanted) {
  const opened = viewed;
  if (!opened?.steps.length) return;
  $("scrub").value = wanted;
  const number = $("scrub").valueAsNumber;
  const { speed_mps, steer_rad, risk } = opened.steps[number];
  const seconds = (number * opened.facts.step_s).toFixed(2);
  write("moment", `${seconds} s, ${speed_mps?.toFixed(1) ?? "–"} m/s\nstep ${number} of ${opened.steps.length - 1}`);
  const steering = Number.isFinite(steer_rad) && `${Math.abs(degrees(steer_rad))}° ${steer_rad < 0 ? "right" : "left"}`;
  write("steering", steering ? `steering ${steering}` : ENDINGS[opened.facts.end]);
  write("risk", Number.isFinite(risk) ? `predicted risk ${Math.round(100 * risk)}%` : "");
  for (const end of ["x1", "x2"]) $("strip").lastChild.setAttribute(end, opened.x(number));
  if (opened.isLoading) return;
  opened.isLoading = true;
  try {
    while (opened === viewed && opened.shown !== $("scrub").valueAsNumber) {
      const next = $("scrub").valueAsNumber;
      const jpeg = await ask(`${opened.path}/frames/${next}`);
      if (opened !== viewed) break;
      await paint($("picture"), jpeg, opened.facts.simulated ? 16 / 9 : null);
      $("picture").dataset.step = opened.shown = next;
      write("picture-note", "");
    }
  } catch (error) {
    if (opened === viewed) write("picture-note", inWords(error));
  }
  opened.isLoading = false;
}

function pause() {
  clearInterval(player);
  player = null;
  write("play", "Play");
}

function playOrPause() {
  if (player || !viewed.steps.length) return pause();
  const isAtTheEnd = () => $("scrub").value === $("scrub").max;
  if (isAtTheEnd()) scrubTo(0);
  write("play", "Pause");
  player = setInterval(() => (isAtTheEnd() ? pause() : scrubTo($("scrub").valueAsNumber + 1)), 1000 * viewed.facts.step_s);
}

async function edit(name, change) {
  try {
    const facts = await ask(`rollouts/${encodeURIComponent(name)}`, { body: change });
    if (viewed?.name === name) viewed.facts = facts;
    if (run?.uploads) toast("changed on this computer only: edit it where the trainer runs", true);
    else toast(change.end ? `it now ends as: ${ENDINGS[facts.end]}` : change.excluded ? "it has left the pools" : "it is kept");
  } catch (error) {
    toast(`${error instanceof Refusal ? "not changed" : "not confirmed"}: ${inWords(error)}`, true);
  }
  if (viewed?.facts) showFacts();
  await hearRun();
}

function startRollouts() {
  const on = (id, kind, act) => $(id).addEventListener(kind, act);
  const seek = (by) => {
    pause();
    scrubTo($("scrub").valueAsNumber + by);
  };
  on("show", "change", () => turnPage(-Infinity));
  on("newer", "click", () => turnPage(-1));
  on("older", "click", () => turnPage(1));
  on("scrub", "input", () => seek(0));
  on("step-back", "click", () => seek(-1));
  on("step-on", "click", () => seek(1));
  on("play", "click", playOrPause);
  on("ending", "change", () => edit(viewed.name, { end: $("ending").value }));
  on("exclude", "click", () => edit(viewed.name, { excluded: viewed.facts.status !== "excluded" }));
  for (const [id, excluded] of [["last-keep", false], ["last-discard", true]]) {
    on(id, "click", () => {
      if (performance.now() - lastChangedMs > 600) edit(run.last.name, { excluded });
      else toast("another rollout has just ended, so nothing was changed", true);
    });
  }
  addEventListener("resize", () => {
    if (run) showRun();
    if (viewed?.steps.length) {
      drawStrip();
      scrubTo($("scrub").valueAsNumber);
    }
  });
  keepDoing(hearRun, 2000);
}
