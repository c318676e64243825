// A rollout in words, for the list, the viewer and the last rollout's card alike.

const ENDINGS = { collision: "crashed", timeout: "no crash", takeover: "taken over", fault: "fault", shutdown: "shut down" };

const isUnknown = (rollout) => !rollout.labelled && rollout.end !== "collision";
const lengthOf = (rollout) => `${rollout.metres.toFixed(1)} m in ${(rollout.steps * rollout.step_s).toFixed(1)} s`;

function endingOf(rollout) {
  if (isUnknown(rollout)) return "crashes unknown";
  if (rollout.marked && rollout.end === "collision") return "crash marked";
  // Every gap in a recording ends an episode so, and nothing was wrong with the car.
  return rollout.source && rollout.end === "fault" ? "cut short" : ENDINGS[rollout.end];
}

function statusOf({ status, labelled, side }) {
  if (status === "pooled") return labelled ? `${side} pool` : "not trained on";
  return status === "odd" ? "odd, not trained on" : status;
}

/** Gives a heading and the line under it. A recording is known by its name, and a drive by how far it got. */
function titlesOf(rollout) {
  const { source, name } = rollout;
  return source ? [source.path.split("/").findLast(Boolean), `frames ${source.frames.join("–")}`] : [lengthOf(rollout), name];
}
