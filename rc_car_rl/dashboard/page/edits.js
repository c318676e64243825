// The one way in which the page edits a rollout, and what keeps that from happening by accident.

const EDITS_REST_MS = 700; // longer than the gap in a double click

let isEditing = false;
let restTimer = null;

/** Every edit button waits, because what it would do has just changed. */
function restEdits() {
  clearTimeout(restTimer);
  restTimer = setTimeout(() => {
    restTimer = null;
    showRest();
  }, EDITS_REST_MS);
  showRest();
}

const areEditsResting = () => isEditing || restTimer !== null;

function showRest() {
  for (const button of document.querySelectorAll(".edit")) button.setAttribute("aria-disabled", areEditsResting());
}

function onEditButton(button, act) {
  button.addEventListener("keydown", (event) => event.repeat && ["Enter", " "].includes(event.key) && event.preventDefault());
  button.addEventListener("click", (event) => {
    // Or a space that is meant to play or to scroll would press it again.
    if (event.detail) button.blur();
    if (areEditsResting() || event.detail > 1) restEdits();
    else act();
  });
}

/** The server refuses it if the rollout is no longer as these facts have it. */
async function edit(facts, action, body, whenDone) {
  isEditing = true;
  restEdits();
  try {
    await ask(`${pathOf(facts.name)}${action}?seen=${facts.revision}`, { body });
    toast(whenDone);
  } catch (error) {
    toast(`${error instanceof Refusal ? "not changed" : "not confirmed"}: ${inWords(error)}`, true);
  }
  await Promise.all([hearViewed(), hearList(), hearRun()]);
  isEditing = false;
  restEdits();
}

const pathOf = (name) => `rollouts/${encodeURIComponent(name)}`;

const setExcluded = (facts, excluded) => edit(facts, "", { excluded }, excluded ? "it is excluded" : "it is kept");
