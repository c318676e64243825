// The planner's paths, and how they lie on the camera's picture. A point is [ahead, left, risk].

// These run from blue to red, which people who confuse red and green can tell apart.
const RISK_COLOURS = [[34, 211, 238], [250, 204, 21], [239, 40, 40]];
const NEAREST_M = 0.05;

function colourOf(risk) {
  const along = Math.min(Math.max(risk, 0), 0.999) * (RISK_COLOURS.length - 1);
  const [from, to] = RISK_COLOURS.slice(Math.floor(along));
  return `rgb(${from.map((value, n) => Math.round(value + (to[n] - value) * (along % 1)))})`;
}

/** Draws the paths. `place` gives a point's pixel, or null where it is out of sight. */
function strokePlan(pen, plan, place, width, opacity = 0.8) {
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
  pen.globalAlpha = opacity;
  // The safest are drawn last, so that they lie on top.
  for (const path of [...plan.candidates].sort((a, b) => b.at(-1)[2] - a.at(-1)[2])) {
    stroke(fromTheCar(path), null, width);
  }
  pen.globalAlpha = 1;
  pen.lineCap = "round";
  stroke(fromTheCar(plan.chosen), "#000", 3.4 * width);
  stroke(fromTheCar(plan.chosen), "#fff", 2.2 * width);
}

/** Gives a floor point's [right, down] from the frame's middle, as `View.places` in core/view.py does. */
function placeInView(view, [ahead, left]) {
  const turned = (x, y, radians) => [x * Math.cos(radians) + y * Math.sin(radians), y * Math.cos(radians) - x * Math.sin(radians)];
  const [level, aside] = turned(ahead - view.ahead_m, left, view.pan_rad);
  const [axis, up] = turned(level, -view.height_m, -view.tilt_rad);
  if (axis < NEAREST_M) return null;
  const offAxis = Math.hypot(aside, up) + 1e-9;
  const angle = Math.atan2(offAxis, axis);
  const scale = (view.focal * angle) / Math.max(1 - (view.bend * angle ** 2) / 3, 0.05) / offAxis;
  return [view.right_sign * (view.centre_right - scale * aside), view.down_sign * (view.centre_down - scale * up * view.aspect)];
}

/** Draws the paths on a flat floor: through the policy's measured view, or else a level pinhole's. */
function drawOnPicture(canvas, plan, camera) {
  const { width, height } = canvas;
  const focal = width / 2 / Math.tan((camera.view_deg * Math.PI) / 360);
  const guessed = ([ahead, left]) =>
    ahead < NEAREST_M
      ? null
      : [width / 2 - (focal * left) / ahead, height / 2 + (focal * camera.height_m) / ahead];
  const measured = (point) => {
    const place = placeInView(camera.view, point);
    return place && [(place[0] + 0.5) * width, (place[1] + 0.5) * height];
  };
  strokePlan(canvas.getContext("2d"), plan, camera.view ? measured : guessed, width / 330);
}
