// Line charts, as SVG.

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Gives round numbers from 0 to the first that is at least `most`. */
function ticksUpTo(most) {
  const rough = Math.max(most, 1e-3) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const count = Math.max(Math.ceil(most / step), 1);
  return Array.from({ length: count + 1 }, (_, n) => Number((n * step).toPrecision(6)));
}

/** Draws lines, each of which has a `kind` and `points` of [x, y, whether y is only a lower bound]. */
function chart(svg, lines, unit) {
  const points = lines.flatMap((line) => line.points);
  if (svg.toggleAttribute("hidden", !points.length)) return;
  const { width, height } = svg.getBoundingClientRect();
  const [across, up] = [0, 1].map((axis) => ticksUpTo(Math.max(...points.map((p) => p[axis]))));
  const x = (value) => 40 + (value / across.at(-1)) * (width - 48);
  const y = (value) => height - 20 - (value / up.at(-1)) * (height - 30);
  const parts = up.flatMap((tick) => [
    shape("line", { class: "grid", x1: x(0), x2: width, y1: y(tick), y2: y(tick) }),
    shape("text", { x: x(0) - 6, y: y(tick) + 4, "text-anchor": "end" }, tick),
  ]);
  for (const tick of across) {
    const isLast = tick === across.at(-1);
    if (isLast || x(across.at(-1)) - x(tick) > 50 + 7 * unit.length) {
      const place = { x: isLast ? width : x(tick), y: height - 3, "text-anchor": isLast ? "end" : "middle" };
      parts.push(shape("text", place, isLast ? `${tick} ${unit}` : tick));
    }
  }
  for (const { kind, points } of lines) {
    parts.push(shape("polyline", { class: kind, points: points.map((p) => `${x(p[0])},${y(p[1])}`).join(" ") }));
    for (const [a, b, isOpen] of points.length <= 20 ? points : []) {
      parts.push(shape("circle", { class: `${kind}${isOpen ? " open" : ""}`, cx: x(a), cy: y(b), r: 3 }));
    }
  }
  svg.replaceChildren(...parts);
}
