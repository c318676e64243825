// Which view shows. The address says, so that Back and a reload work.

function route() {
  const [wanted, name] = location.hash.slice(1).split("/");
  const shown = ["live", "rollouts"].includes(wanted) ? wanted : car ? "live" : "rollouts";
  for (const id of ["live", "rollouts"]) {
    $(id).hidden = id !== shown;
    $(`to-${id}`).setAttribute("aria-current", id === shown ? "page" : "false");
  }
  write("to-live", car ? "Live" : "Learning");
  view(shown === "rollouts" && name);
  if (name && !$("shelf").offsetParent) scrollTo(0, 0);
  if (run) showRun();
}

await hearCar();
route();
addEventListener("hashchange", () => {
  route();
  hearRun();
});
startLive();
startRollouts();
keepDoing(hearCar, 200);
