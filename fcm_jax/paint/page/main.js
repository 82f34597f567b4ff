// The page's state, and what each button and key does. The server holds everything that matters.

import { act, getImage, getJson, getMap } from "./api.js";
import { UNPAINTED, classColour, doubtLayer, shares, strokeLayer, tintLayer } from "./layers.js";
import { PictureList, classRow } from "./lists.js";
import { rock } from "./rocking.js";
import { Stage } from "./stage.js";

const OTHER = "other";
const IGNORED = "(ignore)";
const OTHER_COLOUR = [225, 225, 225];
const POLL_MILLISECONDS = 500;

const $ = (id) => document.getElementById(id);
const css = (colour) => `rgb(${colour})`;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const folder = await getJson("folder");
let status = await getJson("status");
/** The open picture: its index and, as they arrive, its view, map, layers and disparity. */
let picture = { index: -1 };
/** Settings, by the ids of their buttons. */
const on = {
  erase: false,
  "show-map": true,
  "show-doubt": true,
  "show-strokes": true,
  "use-views": true,
  disparity: false,
  rock: false,
};
let chosen = null; // the name of the class that the brush paints
let rocking = new AbortController();
let isSaving = false;

const stage = new Stage($("canvas"), { onStroke: paint, onPoint: renderPointed });
const pictures = new PictureList($("pictures"), folder.names, open);

// Talking to the server

let queue = Promise.resolve();
let queued = 0;

/** Runs tasks one after another, so that strokes reach the server in the order they were made. */
function enqueue(task) {
  queued++;
  queue = queue
    .then(() => task())
    .catch((error) => say(error.message, true))
    .finally(() => {
      queued--;
      render();
    });
  render();
  return queue;
}

async function loadMap(target = picture) {
  if (target !== picture) return;
  const map = await getMap(target.index, on["use-views"]);
  status = map.status;
  const strokeColours = [];
  for (const [value, name] of status.table) {
    if (name !== IGNORED) strokeColours[value] = colourOf(name);
  }
  const colours = map.classes.map(([name, colour]) => (map.isTaught ? colourOf(name) : colour));
  target.map = { ...map, shares: shares(map) };
  target.layers = {
    tint: tintLayer(map, colours),
    doubt: doubtLayer(map),
    strokes: strokeLayer(map, strokeColours),
  };
}

function open(index) {
  if (index === picture.index || !(index in folder.names)) return;
  const target = (picture = { index, done: [], undone: [] });
  history.replaceState(null, "", `#${encodeURIComponent(folder.names[index].toWellFormed())}`);
  setRocking(false);
  on.disparity = false;
  pictures.setOpen(index);
  stage.show(null);
  enqueue(async () => {
    try {
      if (target === picture) target.view = await getImage(index, "view");
      if (target === picture) stage.show(target.view);
      render();
      await loadMap(target);
    } catch (error) {
      target.fault = error.message;
    }
  });
}

/** Follows the training in the background, and what other tabs do. */
async function poll() {
  for (let wasAnswering = true; ; await pause(POLL_MILLISECONDS)) {
    try {
      const latest = await getJson("status");
      if (!queued) status = latest;
      if (!queued && picture.map && picture.map.status.version !== status.version) enqueue(loadMap);
      if (!wasAnswering) location.reload(); // A new server may have other pictures.
      render();
    } catch (error) {
      if (wasAnswering) say(error.message, true);
      wasAnswering = false;
    }
  }
}

// Painting and classes

/** Whether the folder may be changed. Asks first, if that needs its labels to be converted. */
async function mayWrite() {
  if (!status.mustConvert) return true;
  const dialog = $("convert");
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (!dialog.returnValue) return false;
  await act("convert");
  status = await getJson("status");
  return true;
}

function paint(stroke, isRedo = false) {
  const target = picture;
  const { value, points, width } = stroke;
  if (!isRedo) target.undone = [];
  stage.pending.push(stroke);
  enqueue(async () => {
    try {
      if (!(await mayWrite())) return;
      await act("paint", { index: target.index, value, points, width });
      target.done.push(stroke);
      // Strokes that are waiting go first, so that each is saved as soon as it can be.
      if (stage.pending.at(-1) !== stroke) return;
      await loadMap(target);
    } catch (error) {
      stage.pending = stage.pending.filter((other) => other !== stroke);
      throw new Error(`That stroke was not saved. ${error.message}`);
    } finally {
      if (stage.pending.at(-1) === stroke) stage.pending = [];
    }
  });
}

function undo() {
  const target = picture;
  enqueue(async () => {
    await act("undo", { index: target.index });
    if (target.done.length) target.undone.push(target.done.pop());
    await loadMap(target);
  });
}

function redo() {
  if (picture.undone.length) paint(picture.undone.pop(), true);
}

/** Adds a class, or with `oldName` renames one. */
function nameClass(name, oldName = "") {
  enqueue(async () => {
    if (!(await mayWrite())) return;
    const spelt = await act("name_class", { name, old_name: oldName });
    status = await getJson("status");
    choose(spelt);
    if (picture.map) await loadMap();
  });
}

function removeClass(name) {
  if (confirm(`Remove ${name}? Its strokes will be ignored in every picture.`)) nameClass(IGNORED, name);
}

function choose(name) {
  chosen = name;
  on.erase = false;
  render();
}

/** The user's classes in the order in which they were added, and then "other". */
function classNames() {
  const names = new Set(status.table.map(([, name]) => name));
  return [...[...names].filter((name) => ![OTHER, IGNORED].includes(name) && !name.includes("|")), OTHER];
}

/** By the class's value in the table, so that a colour stays as other classes come and go. */
function colourOf(name) {
  const row = status.table.find(([, own]) => own === name);
  return row && name !== OTHER ? classColour(row[0]) : OTHER_COLOUR;
}

async function save() {
  isSaving = true;
  render();
  do {
    await pause(POLL_MILLISECONDS);
  } while (queued || status.training !== null);
  await enqueue(async () => {
    const run = await act("save");
    await loadMap();
    const quoted = /^[\w./-]+$/.test(run) ? run : `'${run.replaceAll("'", "'\\''")}'`;
    say(`Saved. Use the model with:\nfcm predict PICTURES --checkpoint ${quoted} --out maps`);
  });
  isSaving = false;
  render();
}

// Light fields

function setRocking(isOn) {
  rocking.abort();
  picture.rockedView = null;
  on.rock = isOn;
  if (!isOn) return;
  on.disparity = false;
  rocking = new AbortController();
  const show = (view) => {
    picture.rockedView = view;
    renderStage();
  };
  rock(picture.index, picture.map.shape, show, rocking.signal).catch((error) => say(error.message, true));
}

function toggleDisparity() {
  const target = picture;
  setRocking(false);
  on.disparity = !on.disparity;
  enqueue(async () => (target.disparity ??= await getImage(target.index, "disparity")));
}

// Showing the state

function say(text, isFault = false) {
  $("message").firstChild.textContent = text;
  $("message").classList.toggle("fault", isFault);
  $("message").hidden = false;
}

function renderPointed() {
  const point = stage.pointed;
  $("pointed").textContent = "";
  if (!point || !picture.map) return;
  const { size, classes, labels, confidence } = picture.map;
  const [x, y] = point.map((at, axis) => Math.floor((at * size[axis]) / stage.size[axis]));
  if (x < 0 || y < 0 || x >= size[0] || y >= size[1]) return;
  const at = y * size[0] + x;
  $("pointed").textContent = `${classes[labels[at]][0]} ${Math.round(confidence[at] / 2.55)}%`;
}

function render() {
  if (!classNames().includes(chosen)) chosen = classNames().at(-2) ? classNames()[0] : null;
  renderButtons();
  renderClasses();
  renderStage();
  renderFooter();
  renderPointed();
  pictures.update(status);
  document.body.ariaBusy = queued > 0;
}

function renderButtons() {
  const { map } = picture;
  for (const id in on) $(id).ariaPressed = on[id];
  $("brush").ariaPressed = !on.erase;
  $("undo").disabled = !map?.canUndo && !stage.pending.length;
  $("redo").disabled = !picture.undone.length;
  $("light-field").hidden = !map || map.shape[0] * map.shape[1] === 1;
  $("disparity").disabled = !(picture.hasDisparity ||= map?.hasDisparity);
  $("doubtful").disabled = status.ready.length < 2;
  $("save").disabled = isSaving || !map?.isTaught;
  $("save").textContent = isSaving ? "Finishing\u2026" : "Save model";
}

let listed = "";

function renderClasses() {
  const { map } = picture;
  const names = classNames();
  // Rows are made anew only if they would differ, so that a click or a rename is not cut short.
  const content = JSON.stringify([names, chosen, on.erase, map?.classes, map?.shares]);
  if (content === listed || $("classes").querySelector("input")) return;
  listed = content;

  const found = (map?.classes ?? []).map(([name, colour], label) => {
    return { name, colour: css(name === OTHER ? OTHER_COLOUR : colour), share: map.shares[label] };
  });
  const rows = names.map((name, place) =>
    classRow({
      name,
      colour: css(colourOf(name)),
      share: map?.isTaught ? found.find((one) => one.name === name)?.share : undefined,
      key: name === OTHER ? "0" : place < 9 ? `${place + 1}` : "",
      isChosen: name === chosen && !on.erase,
      onClick: () => choose(name),
      onRename: name === OTHER ? null : (newName) => nameClass(newName, name),
      onRemove: () => removeClass(name),
    }),
  );
  $("classes").replaceChildren(...rows);

  const seen = found.filter(({ share }) => share >= 0.005).sort((a, b) => b.share - a.share);
  const adopt = (one) => ({ ...one, title: "Add to your classes", onClick: () => nameClass(one.name) });
  $("starting").hidden = !map || map.isTaught;
  $("starting-classes").replaceChildren(...seen.map(adopt).map(classRow));
  $("hint").textContent = map?.isTaught
    ? "Paint where the map is wrong or hatched. Mark things that are none of your classes as other."
    : "Name a class, or take one from the starting model, and paint a stroke on it. " +
      "The map becomes yours once two classes are painted, or one and other.";
}

function renderStage() {
  const { view, layers, map, fault } = picture;
  const instead = picture.rockedView ?? (on.disparity && picture.disparity);
  stage.layers = instead
    ? { base: instead }
    : {
        base: view,
        tint: on["show-map"] && layers?.tint,
        doubt: on["show-map"] && on["show-doubt"] && layers?.doubt,
        strokes: on["show-strokes"] && layers?.strokes,
      };
  const value = on.erase ? UNPAINTED : status.table.find(([, name]) => name === chosen)?.[0];
  const colour = on.erase ? null : css(colourOf(chosen));
  const canPaint = map && !instead && value !== undefined;
  stage.brush = canPaint ? { value, colour, width: $("size").valueAsNumber } : null;
  stage.draw();
  $("cover").hidden = Boolean(map) && !fault;
  $("cover").textContent = fault ?? "Computing this picture's features\u2026";
  $("cover").classList.toggle("fault", Boolean(fault));
}

function renderFooter() {
  const { map, index } = picture;
  const facts = [folder.names[index]];
  if (map) {
    const [rows, columns, height, width] = map.shape;
    facts.push(`${width}\u00d7${height}`);
    if (rows * columns > 1) facts.push(`${rows}\u00d7${columns} views`);
    facts.push(...map.notes.filter(Boolean));
  }
  $("about").textContent = $("about").title = facts.join(" \u00b7 ");

  const [total, faults] = [folder.names.length, Object.keys(status.problems).length];
  const left = total - faults - status.ready.length;
  const work = [`${status.painted.length} of ${total} painted`];
  if (faults) work.push(`${faults} unreadable`);
  if (left > 0) work.push(`features of ${left} to go`);
  if (status.training !== null) work.push("refining the model");
  $("work").textContent = work.join(" \u00b7 ");
  $("progress").hidden = left <= 0 && status.training === null;
  $("progress").value = status.training ?? 1 - left / total;
}

// Buttons and keys

const toggle = (id) => () => (on[id] = !on[id]);
const CLICKS = {
  brush: () => (on.erase = false),
  erase: () => (on.erase = true),
  undo,
  redo,
  save,
  fit: () => stage.fit(),
  "zoom-in": () => stage.zoom(1.5),
  "zoom-out": () => stage.zoom(1 / 1.5),
  "show-map": toggle("show-map"),
  "show-doubt": toggle("show-doubt"),
  "show-strokes": toggle("show-strokes"),
  rock: () => setRocking(!on.rock),
  disparity: toggleDisparity,
  "use-views": () => {
    on["use-views"] = !on["use-views"];
    enqueue(loadMap);
  },
  doubtful: () => enqueue(async () => open(await act("most_doubtful", { but: picture.index }))),
};
const BUTTON_OF_KEY = {
  b: "brush",
  e: "erase",
  f: "fit",
  "+": "zoom-in",
  "=": "zoom-in",
  "-": "zoom-out",
  m: "show-map",
  h: "show-doubt",
  s: "show-strokes",
  r: "rock",
  d: "disparity",
  v: "use-views",
  n: "doubtful",
};
const STEP_OF_KEY = { arrowleft: -1, arrowup: -1, arrowright: 1, arrowdown: 1 };

/** Returns whether the key is one of ours. */
function pressKey({ key: typed, ctrlKey, metaKey, altKey, shiftKey }) {
  const key = typed.toLowerCase();
  const hasCommand = (ctrlKey || metaKey) && !altKey; // Ctrl with Alt types [ on some keyboards.
  if (hasCommand && (key === "z" || key === "y")) {
    $(key === "y" || shiftKey ? "redo" : "undo").click();
  } else if (hasCommand) {
    return false;
  } else if (key in BUTTON_OF_KEY) {
    if (!$(BUTTON_OF_KEY[key]).closest("[hidden]")) $(BUTTON_OF_KEY[key]).click();
  } else if (key in STEP_OF_KEY && !altKey) {
    open(picture.index + STEP_OF_KEY[key]);
  } else if (key === "[" || key === "]") {
    $("size").stepUp(key === "]" ? 3 : -3);
  } else if (/^\d$/.test(key)) {
    choose(key === "0" ? OTHER : (classNames().slice(0, -1)[key - 1] ?? chosen));
  } else if (key === " ") {
    stage.isGrabbing = true;
  } else {
    return false;
  }
  return true;
}

for (const [id, action] of Object.entries(CLICKS)) {
  $(id).onclick = () => {
    action();
    render();
  };
}
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type])") || $("convert").open || !pressKey(event)) return;
  event.preventDefault();
  render();
});
addEventListener("keyup", (event) => {
  if (event.key !== " " || !stage.isGrabbing) return;
  event.preventDefault(); // or it would press the button that was clicked last
  stage.isGrabbing = false;
});
addEventListener("beforeunload", (event) => stage.pending.length && event.preventDefault());
$("size").oninput = render;
$("message").lastChild.onclick = () => ($("message").hidden = true);
$("canvas").addEventListener("pointerdown", (event) => {
  document.activeElement.blur();
  $("message").hidden = true;
  if (event.button === 0 && chosen === null && !stage.isGrabbing) say("Name a class first, on the left.");
});
$("new-class").onsubmit = (event) => {
  event.preventDefault();
  if ($("new-name").value.trim()) nameClass($("new-name").value.trim());
  $("new-name").value = "";
  $("new-name").blur();
};

document.title = `${folder.root.split("/").at(-1)} \u00b7 fcm paint`;
const named = (name) => `#${encodeURIComponent(name.toWellFormed())}` === location.hash;
open(Math.max(0, folder.names.findIndex(named)));
poll();
