// The one way in which the page edits a rollout, and what keeps that from happening by accident.

const EDIT_PAUSE_MS = 700; // longer than the gap in a double click

let isEditing = false;
let editPauseTimer = null;

/** Makes every edit button wait, because what it would do has just changed. */
function pauseEdits() {
  clearTimeout(editPauseTimer);
  editPauseTimer = setTimeout(() => {
    editPauseTimer = null;
    showEditPause();
  }, EDIT_PAUSE_MS);
  showEditPause();
}

const areEditsPaused = () => isEditing || editPauseTimer !== null;

function showEditPause() {
  for (const button of document.querySelectorAll(".edit")) button.setAttribute("aria-disabled", areEditsPaused());
}

function onEditButton(button, act) {
  button.addEventListener("keydown", (event) => event.repeat && ["Enter", " "].includes(event.key) && event.preventDefault());
  button.addEventListener("click", (event) => {
    // With the focus on it, a space that is meant to play or to scroll would press it again.
    if (event.detail) button.blur();
    if (areEditsPaused() || event.detail > 1) pauseEdits();
    else act();
  });
}

/** Sends an edit, which the server refuses if the rollout is no longer as these facts have it. */
async function edit(facts, action, body, whenDone) {
  isEditing = true;
  pauseEdits();
  try {
    await ask(`${pathOf(facts.name)}${action}?seen=${facts.revision}`, { body });
    toast(whenDone);
  } catch (error) {
    toast(`${error instanceof Refusal ? "not changed" : "not confirmed"}: ${inWords(error)}`, true);
  }
  await Promise.all([hearViewed(), hearList(), hearRun()]);
  isEditing = false;
  pauseEdits();
}

const pathOf = (name) => `rollouts/${encodeURIComponent(name)}`;

const setExcluded = (facts, excluded) => edit(facts, "", { excluded }, excluded ? "it is excluded" : "it is kept");
