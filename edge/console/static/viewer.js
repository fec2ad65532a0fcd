// The viewer's controls: which view, frame and heatmap the stage shows, by mouse or by key.
import { Stage } from "./stage.js";

const FRAME_MS = 60;
const KEPT_PICTURES = 200;
const byId = (id) => document.getElementById(id);
const views = JSON.parse(byId("room").dataset.views);
const [slider, finding, brightness] = ["frame", "finding", "brightness"].map(byId);
const stage = new Stage(byId("stage"));
const pictures = new Map();
let view;
let playing = false;
let latest = 0;

function load(address) {
  if (!pictures.has(address)) {
    const picture = Object.assign(new Image(), { src: address });
    const failed = () => void pictures.delete(address);
    pictures.set(address, picture.decode().then(() => picture, failed));
    if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  }
  return pictures.get(address);
}

async function show() {
  const turn = ++latest;
  const frame = Number(slider.value);
  const heat = view.heatmaps[finding.value]?.frame === frame ? view.heatmaps[finding.value] : null;
  const [picture, painted] = await Promise.all([
    load(`${view.address}/frames/${frame}`),
    heat && load(`${view.address}?pane=${view.pane}&finding=${finding.value}&heat=1`),
  ]);
  if (turn !== latest) return;
  stage.picture = picture;
  stage.heatmap = painted && { picture: painted, crop: heat.crop };
  stage.crop = byId("whole").checked ? null : view.crop;
  stage.draw();
  const count = view.last > view.first && `frame ${frame} of ${view.last}`;
  const parts = [view.eye, `image ${view.number ?? ""}`, count, view.note, painted && "heatmap"];
  byId("caption").textContent = [...parts, !picture && "this frame cannot be shown"].filter(Boolean).join(" · ");
}

function goTo(frame) {
  slider.value = frame;
  measure(null);
  return show();
}

function choose(index) {
  view = views[(index + views.length) % views.length];
  setPlaying(false);
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaPressed = String(views[button.dataset.view] === view);
  }
  Object.assign(slider, { min: view.first, max: view.last });
  byId("telling").replaceChildren(...view.telling.map((frame) => new Option("", frame)));
  byId("cine").hidden = view.last === view.first;
  finding.disabled = !Object.keys(view.heatmaps).length;
  Object.assign(stage, { picture: null, zoom: 1, pan: { x: 0, y: 0 } }).draw();
  goTo(view.heatmaps[finding.value]?.frame ?? view.opening);
}

function setPlaying(on) {
  playing = on && Symbol();
  byId("play").textContent = on ? "Pause" : "Play";
  if (on) play(playing);
}

async function play(run) {
  while (playing === run) {
    const next = Number(slider.value) < view.last ? Number(slider.value) + 1 : view.first;
    await Promise.all([goTo(next), new Promise((done) => setTimeout(done, FRAME_MS))]);
  }
}

function measure(ends) {
  stage.calliper = ends;
  const pixels = ends && Math.hypot(ends[1].x - ends[0].x, ends[1].y - ends[0].y);
  const inPane = ({ x, y }) => x >= view.crop.left && x <= view.crop.right && y >= view.crop.top && y <= view.crop.bottom;
  const scaled = ends && view.mmPerPixel && ends.every(inPane); // another pane may have another depth
  const text = scaled ? `${(pixels * view.mmPerPixel).toFixed(1)} mm` : "The scale is not known here";
  byId("length").value = ends ? text : "";
}

function brighten(level) {
  brightness.value = level;
  stage.brightness = Number(brightness.value);
  stage.draw();
}

function nextHeatmap() {
  finding.selectedIndex = finding.disabled ? 0 : (finding.selectedIndex + 1) % finding.length;
  finding.onchange();
}

slider.oninput = () => goTo(slider.value);
finding.onchange = () => goTo(view.heatmaps[finding.value]?.frame ?? slider.value);
brightness.oninput = () => brighten(brightness.value);
byId("whole").onchange = show;
byId("play").onclick = () => setPlaying(!playing && view.last > view.first);
byId("reset").onclick = () => {
  brighten(1);
  choose(views.indexOf(view));
};
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => choose(Number(button.dataset.view));

stage.canvas.onwheel = (event) => {
  event.preventDefault();
  stage.zoomBy(event.deltaY < 0 ? 1.15 : 1 / 1.15);
};
stage.canvas.onpointerdown = (down) => {
  if (!stage.picture) return;
  const [from, pan] = [stage.pointOf(down), stage.pan];
  stage.canvas.setPointerCapture(down.pointerId);
  stage.canvas.onpointermove = (move) => {
    if (byId("measure").checked) measure([from, stage.pointOf(move)]);
    else stage.pan = { x: pan.x + move.clientX - down.clientX, y: pan.y + move.clientY - down.clientY };
    stage.draw();
  };
};
stage.canvas.onlostpointercapture = () => (stage.canvas.onpointermove = null);

const KEYS = {
  ArrowUp: () => choose(views.indexOf(view) - 1),
  ArrowDown: () => choose(views.indexOf(view) + 1),
  ArrowLeft: () => goTo(Number(slider.value) - 1),
  ArrowRight: () => goTo(Number(slider.value) + 1),
  t: () => goTo(view.telling.find((frame) => frame > slider.value) ?? view.telling[0] ?? slider.value),
  "+": () => stage.zoomBy(1.25),
  "-": () => stage.zoomBy(0.8),
  "[": () => brighten(Number(brightness.value) - 0.1),
  "]": () => brighten(Number(brightness.value) + 0.1),
  h: nextHeatmap,
};
for (const control of document.querySelectorAll("[data-key]")) KEYS[control.dataset.key] = () => control.click();
document.onkeydown = (event) => {
  const act = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!act || event.ctrlKey || event.metaKey || event.altKey || event.target === finding) return;
  event.preventDefault();
  act();
};

const asked = new URLSearchParams(location.search);
choose(Math.max(0, views.findIndex(({ image, pane }) => image === asked.get("image") && String(pane) === asked.get("pane"))));
