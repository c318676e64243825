// Going through the frames of the rollout that is viewed. Nothing here edits.

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const NOTE_FRAME_AFTER_MS = 350; // browsers limit how often an address may change

let player = null;
let noteTimer = null;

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

function showMoment() {
  const { steps, facts, wanted } = viewed;
  const { speed_mps, steer_rad, risk, source_frame, pace } = steps[wanted];
  const frame = Number.isFinite(source_frame) ? `frame ${source_frame}, ` : `${(wanted * facts.step_s).toFixed(2)} s, `;
  write("moment", `${frame}${speed_mps?.toFixed(1) ?? "–"} m/s\nstep ${wanted} of ${steps.length - 1}`);
  const steering = Number.isFinite(steer_rad) && `${Math.abs(degrees(steer_rad))}° ${steer_rad < 0 ? "right" : "left"}`;
  write("steering", steering ? `${pace ? `${pace},` : "steering"} ${steering}` : endingOf(facts));
  write("risk", Number.isFinite(risk) ? `predicted risk ${Math.round(100 * risk)}%` : "");
  for (const end of ["x1", "x2"]) $("strip").lastChild.setAttribute(end, viewed.x(wanted));
}

async function scrubTo(number) {
  const opened = viewed;
  if (!opened?.steps.length) return;
  $("scrub").max = opened.steps.length - 1;
  $("scrub").value = number;
  opened.wanted = $("scrub").valueAsNumber;
  showMoment();
  showMarkButton();
  noteFrame();
  if (opened.isLoading) return;
  opened.isLoading = true;
  try {
    while (opened === viewed && opened.shown !== opened.wanted) {
      const next = opened.wanted;
      const jpeg = await ask(`${pathOf(opened.name)}/frames/${next}`);
      if (opened !== viewed) break;
      await paint($("picture"), jpeg, opened.facts.simulated ? 16 / 9 : null);
      if (opened !== viewed) break;
      $("picture").dataset.step = opened.shown = next;
      if (opened.steps.length) write("picture-note", "");
    }
  } catch (error) {
    if (opened === viewed) write("picture-note", inWords(error));
  }
  opened.isLoading = false;
}

function noteFrame() {
  const opened = viewed;
  clearTimeout(noteTimer);
  noteTimer = setTimeout(() => {
    const { name, frame } = here();
    if (opened === viewed && name === opened.name && frame !== opened.wanted) amendAddress({ frame: opened.wanted });
  }, NOTE_FRAME_AFTER_MS);
}

function pause() {
  clearInterval(player);
  player = null;
  write("play", "Play");
  showMarkButton();
}

function playOrPause() {
  if (player || !viewed.steps.length) return pause();
  const isAtTheEnd = () => viewed.wanted === viewed.steps.length - 1;
  player = setInterval(() => (isAtTheEnd() ? pause() : scrubTo(viewed.wanted + 1)), 1000 * viewed.facts.step_s);
  write("play", "Pause");
  scrubTo(isAtTheEnd() ? 0 : viewed.wanted);
}

function seek(number) {
  pause();
  if (viewed.steps.length) $("moved").hidden = true;
  scrubTo(number);
}

/** The arrows step frames wherever the focus is, but in the search's own text. */
function onKey(event) {
  const by = KEY_STEPS[event.key];
  if (!by || !viewed || event.target === $("search") || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  seek(viewed.wanted + by * (event.shiftKey ? 10 : 1));
}

function startFrames() {
  on("scrub", "input", () => seek($("scrub").valueAsNumber));
  on("step-back", "click", () => seek(viewed.wanted - 1));
  on("step-on", "click", () => seek(viewed.wanted + 1));
  on("play", "click", playOrPause);
  addEventListener("keydown", onKey);
  addEventListener("resize", () => {
    if (!viewed?.steps.length) return;
    drawStrip();
    showMoment();
  });
}
