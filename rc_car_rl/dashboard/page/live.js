// The live car: what it does, and the controls.

const LOST_AFTER_MS = 1000;
const CONFIRM_MS = [400, 3000]; // a second tap any sooner is a slip of the finger
const CALM_MS = 1500; // with no tap, before the button that stopped the car will start it
const HEADING_COST = 0.3;
const QUESTIONS = {
  wedged: "Is it free, and are you clear of it?",
  ready: "Start the next rollout?",
  retry: "Try again?",
  keep: "Should this rollout count?",
};

let car = null; // the newest state; null off ROS, and until one has come
let heardMs = performance.now();
let picture = { askedMs: -Infinity, trouble: "Waiting for the camera" };
let trouble = null; // why the newest request for the state failed
let stopTrouble = null; // why an e-stop is still being tried
let armTappedMs = -Infinity;
let switchChangedMs = 0;
let stopTappedMs = -Infinity; // the newest tap that was meant to stop the car
let askedMs = 0;
let headingCost = HEADING_COST;

const isOnRos = () => document.body.classList.contains("on-ros");
const isLost = () => Boolean(trouble) || performance.now() - heardMs > LOST_AFTER_MS;
const sentence = (words) => words && `${words[0].toUpperCase()}${words.slice(1).replace(/\.?$/, ".")}`;

async function hearCar() {
  const startMs = performance.now();
  try {
    const state = await ask("live", { timeoutMs: 2000 });
    // Its age counts from when it was asked for, since an answer that was slow to come is old news.
    [car, heardMs, trouble] = [state, startMs, null];
    if (isOnRos() !== Boolean(car)) {
      document.body.classList.toggle("on-ros"); // another dashboard has taken this one's address
      route();
    }
  } catch (error) {
    trouble = error;
  }
  showCar();
}

function situation() {
  const lost = (title, why, next_step) => ({ kind: "lost", title, why: [why], next_step });
  const mayDrive = isOnRos() ? "the car may still be driving" : "";
  if (trouble?.status === 403) {
    const why = [mayDrive, "no button here works"].filter(Boolean).join(", and ");
    return lost("Connection lost", why, "Open the link that the dashboard has printed anew.");
  }
  if (stopTrouble) return lost("E-stop not confirmed", `still trying: ${stopTrouble}`, "Use the gamepad or the radio.");
  if (isLost()) return lost("Connection lost", mayDrive, `Trying again${mayDrive && "; use the gamepad or the radio"}.`);
  return car?.situation ?? (isOnRos() ? { kind: "connecting", title: "Connecting" } : { kind: "offline", title: "" });
}

function showSituation() {
  const { kind, title, why = [], disarmed_by = [], next_step = "", notes = [] } = situation();
  $("situation").dataset.kind = kind;
  write("title", title);
  write("why", sentence(why.join("; ")));
  write("disarmed-by", disarmed_by.length ? sentence(`disarmed because ${disarmed_by.join("; ")}`) : "");
  write("next-step", next_step);
  write("notes", notes.map(sentence).join(" "));
  document.title = [title, $("run-name").textContent].filter(Boolean).join(" · ");
}

function showCar() {
  showSituation();
  document.body.classList.toggle("lost", isLost());
  write("car-name", car?.is_mock ? "mock" : ((car && run?.namespace) ?? ""));
  const now = (!isLost() && car) || { sampler: {} };
  showSwitch(now.gate);
  showQuestion(now.question, now.gate);
  showSettings(now.gate, now.sampler, now.heading_rad ?? null);
  showPictureFault();
  if (isLost()) showMap();
  const reading = (value, digits, unit) => (Number.isFinite(value) ? `${(Number(value.toFixed(digits)) + 0).toFixed(digits)} ${unit}` : "–");
  write("speed", reading(now.speed_mps, 1, "m/s"));
  write("battery", now.battery_low && now.battery_v === null ? "low" : reading(now.battery_v, 1, "V"));
  $("battery").classList.toggle("low", Boolean(now.battery_low));
  const version = now.sampler.policy_version;
  write("policy", version === undefined ? "–" : version === null ? "none" : version ? `v${version}` : car.without_policy);
  write("gamepad", now.gate?.gamepad ?? "");
}

function showSwitch(gate) {
  // With no word from the gate, the one thing worth trying is to disarm it.
  const verb = !gate || gate.armed ? "disarm" : gate.estop ? "release" : "arm";
  if (verb !== $("switch").dataset.verb) [switchChangedMs, armTappedMs] = [performance.now(), -Infinity];
  const isAsking = verb === "arm" && performance.now() - armTappedMs < CONFIRM_MS[1];
  $("switch").dataset.verb = verb;
  $("switch").classList.toggle("go", isAsking);
  write("switch", isAsking ? "Tap again to arm" : verb[0].toUpperCase() + verb.slice(1));
}

function showQuestion(asked, gate) {
  // Continue comes after Release and Arm, so that the car goes when it is pressed and at no other time.
  const question = asked === "keep" || gate?.armed ? asked : "";
  if (question !== showQuestion.shown) [showQuestion.shown, askedMs] = [question, performance.now()];
  $("question").hidden = !Object.hasOwn(QUESTIONS, question);
  write("question-words", $("question").hidden ? "" : QUESTIONS[question]);
  $("answer-keep").hidden = $("answer-discard").hidden = question !== "keep";
  $("answer-continue").hidden = question === "keep";
  // A finger that was on its way to another button must not land on these.
  for (const button of $("question").querySelectorAll("button")) {
    button.disabled = performance.now() - askedMs < 600;
  }
}

function showSettings(gate, sampler, headingRad) {
  const speed = (mps) => `${mps.toFixed(2)} m/s`;
  const top = gate?.max_speed_mps;
  showSlider("cap", gate?.min_cap_mps, top, Math.min(gate?.speed_cap_mps ?? top, top), (mps) =>
    mps < top ? speed(mps) : `${speed(top)} (max)`,
  );
  const [least, most] = [sampler["action.min_speed_mps"], sampler["action.max_speed_mps"]];
  const goal = Math.min(Math.max(sampler["goal.speed_mps"], least), most);
  showSlider("goal-speed", least, most, goal, (mps) => (least < most ? speed(mps) : `${speed(mps)} (fixed)`));
  $("goal-speed").hidden = least !== undefined && least === most;
  const cost = sampler["planner.heading_cost"];
  headingCost = cost || headingCost;
  if (!$("holds-heading").dataset.held) $("holds-heading").checked = cost > 0;
  $("holds-heading").disabled = cost === undefined || (!cost && headingRad === null);
  $("heading").hidden = $("this-heading").hidden = !(cost > 0);
  $("this-heading").disabled = headingRad === null;
  const now = headingRad === null ? "" : `, now ${degrees(wrapped(headingRad))}°`;
  showSlider("goal-heading", -180, 180, degrees(sampler["goal.heading_rad"]), (goal) => `${goal}°${now}`);
}

const wrapped = (radians) => Math.atan2(Math.sin(radians), Math.cos(radians));

/** Shows what the car says, unless a finger has moved it and the car has yet to answer. */
function showSlider(id, min, max, value, describe) {
  const input = $(id);
  input.disabled = !(min < max);
  if (!input.dataset.held && Number.isFinite(value)) Object.assign(input, { min, max, value });
  const shown = input.dataset.held ? Number(input.value) : value;
  write(`${id}-value`, Number.isFinite(value) ? describe(shown) : "–");
}

/** Sends a request, which the server refuses if it comes too long after the state that it was meant for. */
async function tellCar(path, body = {}) {
  try {
    toast((await ask(`${path}?seen_s=${car?.time_s ?? 0}`, { body, timeoutMs: 8000 })).message);
  } catch (error) {
    toast(inWords(error), true);
  }
}

/** Sends the e-stop until the gate confirms it, whatever is down meanwhile. No try waits for another. */
async function estop() {
  stopTappedMs = performance.now();
  if (estop.isTrying) return;
  estop.isTrying = true;
  navigator.vibrate?.(80);
  const warning = setTimeout(() => (stopTrouble ??= "no answer yet"), 500);
  const onRefusal = (error) => {
    if (stopTrouble && error instanceof Refusal) stopTrouble = error.message;
    throw error;
  };
  const tries = [];
  for (let isDone = false; !isDone; ) {
    // Requests with no credentials have connections of their own, which nothing else here fills.
    // A proxy may want its cookie, though.
    const credentials = tries.length % 2 ? "same-origin" : "omit";
    tries.push(ask("car/estop", { body: {}, timeoutMs: 2000, credentials }).then(() => true, onRefusal));
    isDone = await Promise.any([...tries.slice(-7), sleep(300)]);
  }
  clearTimeout(warning);
  [estop.isTrying, stopTrouble] = [false, null];
}

function pressSwitch() {
  const { verb } = $("switch").dataset;
  const nowMs = performance.now();
  // Somebody who hammers on Disarm is still hammering when it has become Arm.
  const isStillStopping = estop.isTrying || nowMs - stopTappedMs < CALM_MS || nowMs - switchChangedMs < CONFIRM_MS[0];
  if (verb === "disarm" || isStillStopping) stopTappedMs = nowMs;
  if (verb !== "disarm" && isStillStopping) return toast(`to ${verb}, first leave the buttons alone for two seconds`);
  if (verb === "arm") {
    const sinceMs = nowMs - armTappedMs;
    if (sinceMs < CONFIRM_MS[0]) return;
    armTappedMs = sinceMs > CONFIRM_MS[1] ? nowMs : -Infinity;
    if (sinceMs > CONFIRM_MS[1]) return showCar();
  }
  tellCar(`car/${verb}`);
}

/** Sends a setting's changes one at a time, and of those that wait only the newest. */
function onSetting(id, send) {
  const input = $(id);
  let [isSending, hasUnsentChange, isScrolling, release] = [false, false, false, null];
  const letGo = (afterMs) => {
    clearTimeout(release);
    release = setTimeout(() => (isSending ? letGo(afterMs) : delete input.dataset.held), afterMs);
  };
  // A finger that scrolls the page from a slider moves that too, and must not raise the cap.
  for (const kind of ["pointercancel", "pointerdown", "keydown"]) {
    input.addEventListener(kind, () => (isScrolling = kind === "pointercancel") && letGo(0));
  }
  input.addEventListener("input", () => {
    input.dataset.held = "yes";
    letGo(5000);
    showCar();
  });
  input.addEventListener("change", async () => {
    if (isScrolling) return letGo(0);
    hasUnsentChange = true;
    if (isSending) return;
    for (isSending = true; hasUnsentChange; ) {
      hasUnsentChange = false;
      await send(input);
    }
    isSending = false;
    letGo(500);
  });
}

async function showFrame() {
  const startMs = performance.now();
  try {
    const jpeg = await ask("frame", { timeoutMs: 2000 });
    if (jpeg) await paint($("camera"), jpeg, car.camera.aspect);
    picture = { askedMs: startMs, trouble: jpeg ? "" : `No picture from the ${car.camera.sensor}` };
  } catch (error) {
    picture = { askedMs: startMs, trouble: error instanceof Refusal ? error.message : "No picture" };
  }
  const plan = showPictureFault() || car.camera.sensor === "lidar" ? null : car.plan;
  $("legend").hidden = !plan;
  if (plan) drawOnPicture($("camera"), plan, car.camera);
  showMap();
}

/** Marks a picture that doesn't show the present, and gives the mark's words. */
function showPictureFault() {
  const isOld = isLost() || performance.now() - picture.askedMs > LOST_AFTER_MS;
  const fault = picture.trouble || (isOld ? "Not live: no new picture is getting here" : car?.camera.fault) || "";
  write("camera-note", fault);
  if (fault) $("legend").hidden = true;
  return fault;
}

function startLive() {
  // It stops as the finger goes down, since a click needs the finger to lift without sliding.
  $("estop").addEventListener("pointerdown", estop);
  $("estop").addEventListener("click", estop);
  addEventListener("keydown", (event) => event.key === "Escape" && isOnRos() && estop());
  $("switch").addEventListener("click", pressSwitch);
  for (const verb of ["continue", "keep", "discard"]) {
    $(`answer-${verb}`).addEventListener("click", () => tellCar(`car/${verb}`));
  }
  const asItPoints = () => ({ heading_rad: wrapped(car.heading_rad) });
  onSetting("cap", (input) => {
    const isAtTheTop = input.valueAsNumber + Number(input.step) > Number(input.max) + 1e-6;
    return tellCar("speed-cap", { speed_mps: isAtTheTop ? Number(input.max) : input.valueAsNumber });
  });
  onSetting("goal-speed", (input) => tellCar("goal", { speed_mps: input.valueAsNumber }));
  onSetting("goal-heading", (input) => tellCar("goal", { heading_rad: (input.valueAsNumber / 180) * Math.PI }));
  onSetting("holds-heading", (input) =>
    tellCar("goal", input.checked ? { heading_cost: headingCost, ...asItPoints() } : { heading_cost: 0 }),
  );
  // The second click of a double click would undo the first.
  $("holds-heading").parentNode.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  $("this-heading").addEventListener("click", () => tellCar("goal", asItPoints()));
  setInterval(showCar, 200); // so that silence shows too
  keepDoing(showFrame, 100, () => car && !$("live").hidden);
}
