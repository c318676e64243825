// The address holds all that the person has chosen to see, so that Back and a reload keep it.
// It is #TAB/ROLLOUT?show=&search=&start=&offset=&frame=, and any part may be missing.

const USUAL = { show: "all", search: "", start: "", offset: 0, frame: 0 };

function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const [tab, name = ""] = path.split("/");
  const given = new URLSearchParams(query.join("?"));
  const number = (key) => (/^\d{1,9}$/.test(given.get(key)) ? Number(given.get(key)) : 0);
  const shows = [...$("show").options].map((option) => option.value);
  return {
    tab: ["live", "rollouts"].includes(tab) ? tab : isOnRos() ? "live" : "rollouts",
    name,
    show: shows.includes(given.get("show")) ? given.get("show") : USUAL.show,
    search: given.get("search") ?? "",
    start: given.get("start") ?? "",
    offset: number("offset"),
    frame: number("frame"),
  };
}

function addressWith(changes) {
  const { tab, name, ...rest } = { ...here(), ...changes };
  const query = String(new URLSearchParams(Object.entries(rest).filter(([key, value]) => value !== USUAL[key])));
  return `#${tab}${name && `/${name}`}${query && `?${query}`}`;
}

const addressOfRollout = (name, changes) => addressWith({ tab: "rollouts", name, frame: 0, ...changes });

/** Changes the address without making that a step for Back. */
function amendAddress(changes) {
  history.replaceState(null, "", addressWith(changes));
  route();
}
