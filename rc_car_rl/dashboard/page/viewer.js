// One rollout: its facts and its edits, kept as the run has them now.

// Frames count from the rollout's start. `shown` is the one in the picture, which may lag.
let viewed = null; // { name, facts, steps, wanted, shown, stepsTried, isLoading, isGone, wasOdd }

function view(name, frame) {
  if (name === (viewed?.name ?? "")) return showLinks();
  rowToReveal = name || viewed.name;
  viewed = name ? { name, facts: null, steps: [], wanted: frame } : null;
  pause();
  $("viewer").hidden = !viewed;
  $("rollouts").classList.toggle("viewing", Boolean(viewed));
  if (!viewed) return;
  clearViewer("Reading the bag");
  $("ending").open = false;
  if (!isListShown()) scrollTo(0, 0);
  hearViewed();
}

function clearViewer(note) {
  for (const id of ["viewed", "moment", "steering", "risk", "facts", "strip"]) $(id).replaceChildren();
  Object.assign($("scrub"), { max: 0, value: 0 });
  delete $("picture").dataset.step;
  $("verdict").hidden = $("moved").hidden = true;
  write("picture-note", note);
}

// A browser has few connections, and the e-stop must find one free: so one rollout at a time.
const hearViewed = takingTurns(async () => {
  const opened = viewed;
  if (!opened) return;
  try {
    const facts = await ask(pathOf(opened.name));
    if (opened !== viewed) return;
    if (!opened.facts) takeFacts(facts);
    // A bag that can't be read is tried once.
    const needsSteps = opened.stepsTried !== facts.revision;
    const steps = needsSteps ? await stepsOf(opened, facts) : opened.steps;
    if (opened !== viewed) return;
    takeFacts(facts);
    if (steps.length) await takeSteps(steps);
  } catch (error) {
    if (opened !== viewed) return;
    if (error.status === 404) await showGone();
    else if (!opened.steps.length) write("picture-note", inWords(error));
  }
});

async function stepsOf(opened, facts) {
  try {
    const steps = await ask(`${pathOf(opened.name)}/steps`);
    opened.stepsTried = facts.revision;
    return steps;
  } catch (error) {
    if (error.status === 409) opened.stepsTried = facts.revision;
    throw error;
  }
}

function takeFacts(facts) {
  if (viewed.isGone || facts.revision !== viewed.facts?.revision) {
    if (viewed.facts && !isEditing) toast("this rollout was edited elsewhere");
    if (viewed.isGone) $("moved").hidden = true;
    pauseEdits();
  }
  Object.assign(viewed, { facts, isGone: false });
  showFacts();
  showEdits();
}

async function takeSteps(steps) {
  const { wanted } = viewed;
  const isCut = viewed.steps.length && wanted >= steps.length;
  if (steps !== viewed.steps) {
    viewed.steps = steps;
    $("moved").hidden = true;
    drawStrip();
  }
  scrubTo(wanted);
  if (isCut) {
    pause();
    await showWhereItWent(`It now ends at step ${steps.length - 1}.`, wanted);
  }
}

async function showGone() {
  if (viewed.isGone) return;
  Object.assign(viewed, { steps: [], stepsTried: null, shown: null, isGone: true });
  pause();
  clearViewer(viewed.facts ? "This rollout is gone" : "The run has no such rollout");
  if (viewed.facts) await showWhereItWent("It was edited elsewhere.", viewed.wanted);
}

/** Offers the episode that holds a frame now. Going there unasked would put it under the next click. */
async function showWhereItWent(words, frame) {
  const opened = viewed;
  const { bag_name, first_step } = opened.facts;
  const inBag = first_step + frame;
  const { rollouts } = await ask(`rollouts?search=${bag_name}&limit=500`);
  const holder = rollouts.find((each) => each.bag_name === bag_name && each.first_step <= inBag && inBag <= each.first_step + each.steps);
  if (opened !== viewed) return;
  const onward = holder ? [link(addressOfRollout(holder.name, { frame: inBag - holder.first_step }), "Go to the frame that you were on")] : [];
  $("moved").replaceChildren(`${words} `, ...onward);
  $("moved").hidden = false;
}

function showFacts() {
  const { facts } = viewed;
  const [title, subtitle] = titlesOf(facts);
  fill("viewed", element("span", "", title), element("small", "", subtitle));
  write("state", `${endingOf(facts)}, ${statusOf(facts)}`);
  $("verdict").hidden = false;
  const versions = facts.policy_versions.map((version) => (version ? `v${version}` : "no trained policy"));
  // Not "no crash", which a tub could not have recorded.
  const recorded = facts.end !== facts.recorded_end && { ...ENDINGS, timeout: "ran to its end" }[facts.recorded_end];
  fillTerms("facts", {
    Length: `${lengthOf(facts)}, ${counted(facts.steps, "step")}`,
    "Recorded as": recorded,
    Reason: !facts.marked && facts.reason,
    Driver: facts.human ? "a person" : !facts.source && versions.join(", "),
    Car: !facts.source && `${facts.namespace}${facts.simulated ? ", simulated" : ""}${facts.imported ? ", of another run" : ""}`,
    Converted: facts.converted && "to the car's newest profile, which was corrected since",
    Name: facts.name,
    Source: facts.source && `${facts.source.path}, frames ${facts.source.frames.join(" to ")}`,
  });
}

function adviceOn({ status, labelled, marked, steps_until_clear }) {
  const odd = status === "odd" && "If you say that it belongs, so do all that were driven like it.";
  const leftOut = steps_until_clear && `Left out after the crash, while the car is not clear: ${counted(steps_until_clear, "step")}.`;
  const task = marked ? "Vouch if it has no crash before this one." : "Mark the first, if it has one, and then vouch.";
  const unknown = !labelled && `Nothing recorded its crashes, so it is not trained on. ${task}`;
  return [odd, unknown, leftOut].filter(Boolean).join(" ");
}

function showEdits() {
  const { facts } = viewed;
  viewed.wasOdd ||= facts.status === "odd";
  $("edits").hidden = !facts.editable;
  write("vouch", facts.labelled ? "Doubt: it may hide a crash" : "Vouch: no unmarked crash");
  write("exclude", facts.status === "excluded" ? "Restore" : "Exclude");
  write("belongs", facts.status === "odd" ? "It belongs" : "It doesn't belong");
  write("why-odd", facts.why ? `It was ${facts.why}.` : "");
  write("advice", adviceOn(facts));
  $("odd").hidden = facts.status !== "odd" && !viewed.wasOdd;
  $("unmark").disabled = !facts.marked;
  $("ending").hidden = facts.marked;
  for (const button of $("endings").children) button.setAttribute("aria-pressed", button.value === facts.end && !isUnknown(facts));
  showMarkButton();
  showLinks();
}

function showMarkButton() {
  const { facts, steps, wanted } = viewed ?? {};
  const isCrashAlready = facts?.end === "collision" && wanted === facts.steps;
  $("mark").disabled = !steps?.length || !wanted || isCrashAlready || player !== null;
}

function showLinks() {
  point("back", addressOfRollout(""));
  point("onward", viewed?.facts?.followed_by && addressOfRollout(viewed.facts.followed_by));
}

function markCrash() {
  const { facts, shown, wanted } = viewed;
  if (shown !== wanted) return toast("not marked: that frame has yet to show", true);
  edit(facts, "/mark", { steps: shown }, `it now ends in a crash, at step ${shown}`);
}

function startViewer() {
  const onViewed = (button, act) => onEditButton(button, () => act(viewed.facts));
  onViewed($("mark"), markCrash);
  onViewed($("unmark"), (facts) => edit(facts, "/unmark", {}, "the mark is undone"));
  onViewed($("vouch"), (facts) => edit(facts, "", { labelled: !facts.labelled }, facts.labelled ? "it is doubted" : "it is vouched for"));
  onViewed($("exclude"), (facts) => setExcluded(facts, facts.status !== "excluded"));
  onViewed($("belongs"), (facts) => {
    const belongs = facts.status === "odd";
    edit(facts, "", { belongs }, belongs ? "it belongs, with all that were driven like it" : "that is taken back");
  });
  for (const [end, words] of Object.entries(ENDINGS)) {
    const button = Object.assign(element("button", "edit", words), { value: end });
    onViewed(button, (facts) => edit(facts, "", { end }, `it now ends as: ${words}`));
    $("endings").append(button);
  }
  keepDoing(hearViewed, 2000);
}
