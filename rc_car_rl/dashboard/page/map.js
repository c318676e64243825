// The floor round the car from above, as the car remembers it. The car points up.

const CELL_COLOURS = [[0, 0, 0, 0], [71, 85, 105, 255], [251, 146, 60, 255]]; // unknown, free, blocked
const SHOWN_M = { ahead: 4, behind: 2 };

function cellsOf({ columns, rows, runs }) {
  const cells = new ImageData(columns, rows);
  const pixels = new Uint32Array(cells.data.buffer);
  const colours = new Uint32Array(new Uint8Array(CELL_COLOURS.flat()).buffer);
  let at = 0;
  for (const [kind, count] of runs) pixels.fill(colours[kind], at, (at += count));
  const canvas = Object.assign((cellsOf.canvas ??= document.createElement("canvas")), { width: columns, height: rows });
  canvas.getContext("2d").putImageData(cells, 0, 0);
  return canvas;
}

/** Draws the map and the plan. Either may be null. */
function drawFromAbove(canvas, map, plan) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
  const furthestM = Math.max(SHOWN_M.ahead, ...(plan?.chosen ?? []).map(([ahead]) => Math.ceil(ahead)));
  const scale = height / (furthestM + SHOWN_M.behind);
  const place = ([ahead, left]) => [width / 2 - left * scale, (furthestM - ahead) * scale];
  const pen = canvas.getContext("2d");
  if (map) {
    const [ahead, left, yaw] = map.origin;
    pen.setTransform(0, -scale, -scale, 0, ...place([ahead, left]));
    pen.rotate(yaw);
    pen.drawImage(cellsOf(map), 0, 0, map.columns * map.cell_m, map.rows * map.cell_m);
    pen.resetTransform();
  }
  pen.strokeStyle = "#fff3";
  for (let metres = 1; metres <= Math.min(furthestM, 20); metres++) {
    pen.beginPath();
    pen.arc(...place([0, 0]), metres * scale, 0, 2 * Math.PI);
    pen.stroke();
  }
  // The candidates are faint, or they would hide the floor that they cross.
  if (plan) strokePlan(pen, plan, place, devicePixelRatio, 0.35);
  if (!map) return;
  pen.beginPath();
  for (const corner of map.body) pen.lineTo(...place(corner));
  pen.closePath();
  Object.assign(pen, { fillStyle: "#2563eb", strokeStyle: "#fff", lineWidth: 1.5 * devicePixelRatio });
  pen.fill();
  pen.stroke();
  for (const crash of map.crashes) {
    pen.beginPath();
    pen.arc(...place(crash), 3.5 * devicePixelRatio, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: "#ef2828", lineWidth: devicePixelRatio });
    pen.fill();
    pen.stroke();
  }
}

/** Shows the car's map, or says that there is none: an old one would pass for the present. */
function showMap() {
  const { map = null, plan = null } = (!isLost() && car) || {};
  $("above").hidden = !(map || plan);
  $("map-note").hidden = !$("above").hidden;
  if (map || plan) drawFromAbove($("above"), map, plan);
}
