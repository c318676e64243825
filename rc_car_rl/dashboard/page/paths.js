// The planner's paths, on the camera's picture and from above. A point is [ahead, left, risk].

// These run from blue to red, which people who confuse red and green can tell apart.
const RISK_COLOURS = [[34, 211, 238], [250, 204, 21], [239, 40, 40]];
const NEAREST_M = 0.05;

function colourOf(risk) {
  const along = Math.min(Math.max(risk, 0), 0.999) * (RISK_COLOURS.length - 1);
  const [from, to] = RISK_COLOURS.slice(Math.floor(along));
  return `rgb(${from.map((value, n) => Math.round(value + (to[n] - value) * (along % 1)))})`;
}

/** Draws the paths. `place` gives a point's pixel, or null where it is out of sight. */
function strokePlan(pen, plan, place, width) {
  const stroke = (path, colour, lineWidth) => {
    pen.lineWidth = lineWidth;
    for (let n = 1; n < path.length; n++) {
      const [from, to] = [place(path[n - 1]), place(path[n])];
      if (!from || !to) continue;
      pen.strokeStyle = colour ?? colourOf(path[n][2]);
      pen.beginPath();
      pen.moveTo(...from);
      pen.lineTo(...to);
      pen.stroke();
    }
  };
  const fromTheCar = (path) => [[NEAREST_M, 0, 0], ...path.filter(([ahead, left]) => ahead || left)];
  pen.globalAlpha = 0.8;
  // The safest are drawn last, so that they lie on top.
  for (const path of [...plan.candidates].sort((a, b) => b.at(-1)[2] - a.at(-1)[2])) {
    stroke(fromTheCar(path), null, width);
  }
  pen.globalAlpha = 1;
  pen.lineCap = "round";
  stroke(fromTheCar(plan.chosen), "#000", 3.4 * width);
  stroke(fromTheCar(plan.chosen), "#fff", 2.2 * width);
}

/** Draws the paths as a level pinhole camera would see them on a flat floor. */
function drawOnPicture(canvas, plan, camera) {
  const { width, height } = canvas;
  const focal = width / 2 / Math.tan((camera.view_deg * Math.PI) / 360);
  const place = ([ahead, left]) =>
    ahead < NEAREST_M
      ? null
      : [width / 2 - (focal * left) / ahead, height / 2 + (focal * camera.height_m) / ahead];
  strokePlan(canvas.getContext("2d"), plan, place, width / 330);
}

function drawFromAbove(canvas, plan) {
  const side = (canvas.width = canvas.height = 300);
  const lengthOf = (path) => path.reduce((sum, p, n) => sum + Math.hypot(p[0] - (path[n - 1]?.[0] ?? 0), p[1] - (path[n - 1]?.[1] ?? 0)), 0);
  const reachM = Math.max(Math.ceil(Math.max(...plan.candidates.map(lengthOf))), 1);
  const scale = (0.8 * side) / reachM;
  const place = ([ahead, left]) => [side / 2 - left * scale, 0.88 * side - ahead * scale];
  const pen = canvas.getContext("2d");
  pen.strokeStyle = "#fff4";
  for (let metres = 1; metres <= Math.min(reachM, 20); metres++) {
    pen.beginPath();
    pen.arc(...place([0, 0]), metres * scale, 0, 2 * Math.PI);
    pen.stroke();
  }
  strokePlan(pen, plan, place, 2.2);
}
