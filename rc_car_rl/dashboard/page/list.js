// The list of rollouts, with its search, its filter, its pages and the viewer's arrows.

const PAGE = 50;
const FIRST_PAGE = { start: "", offset: 0 };

let listed = null; // the newest answer, with the `page` and the `around` that it was asked for
let scrolledPage = null; // the page whose place on the screen has been put back
let rowToReveal = "";

function pageWanted() {
  const { show, search, start, offset } = here();
  return String(new URLSearchParams({ show, search, start, offset }));
}

/** A page is known by its first rollout, but the first page by being first, so that it shows new ones. */
const pageAt = ({ name, offset }) => (offset ? { start: name, offset } : FIRST_PAGE);

const hearList = takingTurns(async () => {
  if ($("rollouts").hidden) return;
  const [page, around] = [pageWanted(), here().name];
  const answer = await ask(`rollouts?${page}&imports=forwards&limit=${PAGE}&around=${encodeURIComponent(around)}`);
  if (page !== pageWanted()) return;
  if (answer.offset && !answer.rollouts.length) return amendAddress(pageAt(answer.previous_page ?? {}));
  listed = { ...answer, page, around };
  showList();
});

function showList() {
  const { show, search, name } = here();
  $("show").value = show;
  if ($("search").value !== search) $("search").value = search;
  if (!isListShown()) scrolledPage = null;
  const isCurrent = listed?.page === pageWanted();
  for (const side of ["previous", "next"]) {
    const [page, neighbour] = [listed?.[`${side}_page`], listed?.[side]];
    point(`${side}-page`, isCurrent && page && addressWith(pageAt(page)));
    point(side, isCurrent && listed.around === name && neighbour && addressOfRollout(neighbour.name, pageWith(neighbour)));
  }
  if (!isCurrent) return;
  const { total, offset, rollouts } = listed;
  write("place", total ? `${offset + 1} to ${offset + rollouts.length} of ${total.toLocaleString("en")}` : whyEmpty());
  const focused = document.activeElement?.dataset.name;
  fill("list", ...rollouts.map(rowOf));
  rowNamed(focused)?.focus({ preventScroll: true });
  keepPlace();
}

/** Turns the page, where a neighbour lies beyond it. */
function pageWith({ name, offset }) {
  if (offset < listed.offset) return pageAt(offset === listed.offset - 1 ? listed.previous_page : { name, offset });
  return offset < listed.offset + PAGE ? {} : pageAt({ name, offset });
}

function whyEmpty() {
  const { show, search } = here();
  if (search.trim()) return "No name, source or reason matches";
  const unknown = show === "crashes" && run?.holdings.unknown;
  return unknown ? `No known crash; ${counted(unknown.episodes, "rollout")} may hold some` : "No rollouts";
}

function rowOf(rollout) {
  const [title, subtitle] = titlesOf(rollout);
  const row = link(
    addressOfRollout(rollout.name),
    element("b", "", title),
    element("span", isUnknown(rollout) ? "unknown" : rollout.end, endingOf(rollout)),
    element("small", "", rollout.source ? `${subtitle}, ${rollout.metres.toFixed(1)} m` : subtitle),
    element("small", "", statusOf(rollout)),
  );
  Object.assign(row, { className: rollout.status, title: rollout.source?.path ?? "" });
  row.setAttribute("aria-current", rollout.name === here().name);
  row.dataset.name = rollout.name;
  return element("li", "", row);
}

const rowNamed = (name) => [...$("list").querySelectorAll("a")].find((row) => row.dataset.name === name);

/** On a phone the viewer takes the list's place. */
const isListShown = () => Boolean($("list-column").offsetParent);

function keepPlace() {
  if (!isListShown()) return;
  if (scrolledPage !== listed.page) {
    const [inWindow, inList] = scrolls.of(listed.page);
    $("list").scrollTop = inList;
    scrollTo(0, inWindow);
    scrolledPage = listed.page;
  }
  rowNamed(rowToReveal)?.scrollIntoView({ block: "nearest" });
  rowToReveal = "";
}

/** Keeps how far each page was scrolled. A browser may forbid storage, and the list then starts at its top. */
const scrolls = {
  of(page) {
    try {
      return JSON.parse(sessionStorage.getItem(page)) ?? [0, 0];
    } catch {
      return [0, 0];
    }
  },
  note() {
    if (!isListShown() || scrolledPage !== pageWanted()) return;
    try {
      sessionStorage.setItem(scrolledPage, JSON.stringify([scrollY, $("list").scrollTop]));
    } catch {}
  },
};

function startList() {
  history.scrollRestoration = "manual";
  addEventListener("scroll", scrolls.note, true);
  on("list", "click", scrolls.note);
  on("show", "change", () => (location.hash = addressWith({ show: $("show").value, ...FIRST_PAGE })));
  on("search", "input", () => amendAddress({ search: $("search").value, ...FIRST_PAGE }));
  keepDoing(hearList, 2000);
}
