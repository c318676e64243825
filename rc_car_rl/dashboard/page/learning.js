// The run as a whole: what it holds, its learning curve, its losses and its last rollout.

const LEFT_OUT = {
  unknown: ["Unknown", "not trained on until you vouch, since they may hold crashes"],
  odd: ["Odd", "not trained on, since they were driven with another car or profile"],
  excluded: ["Excluded", "not trained on"],
  dropped: ["Dropped", "not trained on, since trainer.capacity_steps is reached"],
  freed: ["Freed", "deleted from this disk, since the trainer has them"],
  evaluation: ["Evaluations", "never trained on"],
  discarded: ["Discarded", "never trained on"],
};
const NOTHING_HELD = { episodes: 0, steps: 0, collisions: 0, simulated: 0 };

let run = null;

const hearRun = takingTurns(async () => {
  const before = run?.last?.revision;
  run = await ask("run");
  if (isOnRos() && !$("live").hidden && run.last?.revision !== before) pauseEdits();
  showRun();
});

function showRun() {
  if (!run) return;
  write("run-name", run.name);
  $("skipped").hidden = !run.skipped.length;
  $("skipped").lastChild.replaceChildren(...run.skipped.map((why) => element("li", "", why)));
  showTotals(run.holdings);
  showHoldings(run.holdings, run.policies, run.disk);
  showDisk(run.disk);
  showLast(run.last);
  showCurve(run.driving, run.drives);
  showLosses(run.losses);
}

function heldInWords({ episodes, steps, collisions, simulated }) {
  const some = simulated && simulated < episodes ? ` (${simulated.toLocaleString("en")} simulated)` : "";
  const rollouts = counted(episodes, simulated === episodes ? "simulated rollout" : "rollout") + some;
  return [rollouts, counted(collisions, "crash", "crashes"), counted(steps, "step")].join(", ");
}

function showTotals({ train = NOTHING_HELD, holdout = NOTHING_HELD, unknown, odd, freed }) {
  const pooled = Object.fromEntries(Object.keys(NOTHING_HELD).map((key) => [key, train[key] + holdout[key]]));
  const leftOut = [unknown && `${unknown.episodes.toLocaleString("en")} unknown`, odd && `${odd.episodes.toLocaleString("en")} odd`];
  const rest = leftOut.filter(Boolean).join(", ");
  const hint = unknown && !pooled.episodes ? " Open one, mark its crashes, and vouch for it." : "";
  const gone = freed ? ` Freed, since the trainer has them: ${counted(freed.episodes, "rollout")}.` : "";
  write("totals", `In the pools: ${pooled.episodes ? heldInWords(pooled) : "nothing"}.${rest && ` Not trained on: ${rest}.`}${hint}${gone}`);
}

function showHoldings(holdings, { newest, promoted, held_back }, disk) {
  const pool = (held) => (held ? heldInWords(held) : "empty");
  const terms = { "Train pool": pool(holdings.train), "Holdout pool": pool(holdings.holdout) };
  for (const [key, [term, why]] of Object.entries(LEFT_OUT)) {
    const held = holdings[key];
    terms[term] = held && `${counted(held.episodes, "rollout")}, ${counted(held.steps, "step")}: ${why}`;
  }
  terms.Policies = promoted + held_back ? `${promoted} promoted${held_back ? `, ${held_back} held back` : ""}` : "none yet";
  terms["Newest policy"] = newest ?? (promoted && "none, since all were withdrawn");
  terms.Disk = diskInWords(disk);
  fillTerms("holdings", terms);
}

/** Rounds down, so that it never promises more than there is. */
function drivingLeft(hours) {
  if (hours < 1) return `${Math.floor(hours * 60)} min`;
  return `${(hours < 10 ? Math.floor(hours * 10) / 10 : Math.floor(hours)).toLocaleString("en")} h`;
}

function diskInWords({ free_mb, hours, gb_per_hour, is_measured, is_low }) {
  const rate = `${gb_per_hour.toFixed(2)} GB an hour${is_measured ? "" : ", as a guess before any bag"}`;
  const advice = is_low ? ". Make room, or run rc-car-rl free" : "";
  return `${(free_mb / 1000).toFixed(1)} GB free: ${drivingLeft(hours)} of driving at ${rate}${advice}`;
}

function showDisk({ hours, is_measured, is_low }) {
  write("disk", hours ? `${is_measured ? "" : "≈ "}${drivingLeft(hours)}` : "full");
  $("disk").classList.toggle("low", is_low);
}

function showLast(last) {
  $("last").hidden = !(last && isOnRos());
  if (!last) return;
  point("last-link", addressOfRollout(last.name));
  write("last-words", `${last.metres.toFixed(1)} m, ${endingOf(last)}`);
  $("last-keep").setAttribute("aria-pressed", last.status !== "excluded");
  $("last-discard").setAttribute("aria-pressed", last.status === "excluded");
}

function whyNoCurve({ own, imported }) {
  if (own) return "None of this run's drives counts here: each was a person's, or is excluded, odd or unknown.";
  if (!imported) return "No training drive has ended yet.";
  return `This run has ${counted(imported, "imported rollout")}, and no training drive of its own. The curve is of its own drives alone.`;
}

function showCurve(driving, drives) {
  const newest = driving.at(-1);
  const { in_curve, simulated_in_curve } = drives;
  write("curve-kind", !simulated_in_curve ? "" : simulated_in_curve < in_curve ? "partly simulated" : "simulated");
  write("per-crash", newest ? `${newest.crashes ? "" : "over "}${newest.metres_per_crash.toFixed(1)} m` : "");
  write("no-curve", newest ? "" : whyNoCurve(drives));
  const points = driving.map((span) => [span.minutes, span.metres_per_crash, !span.crashes]);
  chart($("curve"), [{ kind: "first", points }], "min");
}

function showLosses({ train, holdout }) {
  write("no-losses", train.length + holdout.length ? "" : "No trainer has written to this run.");
  chart($("losses"), [{ kind: "first", points: train }, { kind: "second", points: holdout }], "updates");
}

function startLearning() {
  onEditButton($("last-keep"), () => setExcluded(run.last, false));
  onEditButton($("last-discard"), () => setExcluded(run.last, true));
  addEventListener("resize", showRun);
  keepDoing(hearRun, 2000);
}
