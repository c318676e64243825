// Shows what the address asks for, and starts the rest.

function route() {
  const { tab, name, frame } = here();
  for (const id of ["live", "rollouts"]) {
    $(id).hidden = id !== tab;
    $(`to-${id}`).setAttribute("aria-current", id === tab ? "page" : "false");
  }
  write("to-live", isOnRos() ? "Live" : "Learning");
  point("to-live", addressWith({ tab: "live" }));
  point("to-rollouts", tab === "live" ? addressWith({ tab: "rollouts" }) : addressOfRollout(""));
  view(tab === "rollouts" ? name : "", frame);
  showRun();
  showList();
  hearList();
}

startLive();
startLearning();
startList();
startFrames();
startViewer();
route();
addEventListener("hashchange", () => {
  route();
  hearRun();
});
keepDoing(hearCar, 200);
