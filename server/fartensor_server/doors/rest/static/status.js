// The status page. Whatever comes from the server enters the document as text, never as markup.

import { drawHeatMap, drawHistogram, sampling } from "./plots.js";

const REFRESH_MS = 2000;
const PAGE_NAMES = 200;

const $ = (selector) => document.querySelector(selector);

let selected = null;
let refreshes = 0;
let previews = 0;

async function api(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status });
  return body;
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// A table that has not changed is left alone, so that focus and selected text survive a refresh.
function fill(table, items, cellsOf, whenEmpty) {
  const heads = table.tHead.rows[0].cells;
  const body = element("tbody");
  for (const item of items) {
    const row = body.insertRow();
    cellsOf(item).forEach((content, at) => {
      Object.assign(row.insertCell(), { className: heads[at].className }).append(content);
    });
  }
  if (!items.length) {
    const note = { colSpan: heads.length, className: "none", textContent: whenEmpty };
    Object.assign(body.insertRow().insertCell(), note);
  }
  if (!body.isEqualNode(table.tBodies[0])) table.tBodies[0].replaceWith(body);
}

function showStatus({ version, uptime_seconds, devices, users, sessions, store }) {
  $("#about").textContent = `${version}, up for ${duration(uptime_seconds)}`;
  fill($("#devices"), devices, (device) => [
    device.name,
    device.description,
    element("meter", { max: device.memory_limit, value: device.memory_used }),
    size(device.memory_used),
    size(device.memory_limit),
  ]);
  const share = (used, quota) => size(used) + (quota === null ? "" : ` of ${size(quota)}`);
  fill($("#users"), users, (user) => [
    user.name + (user.admin ? " (admin)" : ""),
    devices.map(({ name }) => `${name}: ${share(user.memory_used[name], user.memory_quota)}`).join("; "),
    share(user.disk_used, user.disk_quota),
  ]);
  fill($("#sessions"), sessions, (session) => [
    session.number,
    session.user,
    session.peer,
    session.connected ? "connected" : "away",
    duration(session.age_seconds),
    session.ops.toLocaleString(),
    session.tensors.toLocaleString(),
    size(session.nbytes),
  ], "No sessions.");
  const where = store.durable
    ? `on disk, with ${size(store.nbytes_loaded)} loaded`
    : "in memory only, so a restart loses them";
  $("#totals").textContent = `${store.tensors.toLocaleString()} stored: ${size(store.nbytes)} ${where}.`;
}

// A listing opens the store, which keeps other servers out of it, so an empty one is left alone.
async function listing(store, page) {
  const nothing = { tensors: [], remaining: 0 };
  try {
    return store.tensors ? await api("tensors", page) : nothing;
  } catch (error) {
    if (!error.status || error.status === 401) throw error;
    return { ...nothing, refusal: error.message };
  }
}

function showTensors({ tensors, remaining, refusal }) {
  fill($("#tensors"), tensors, (tensor) => [
    element("button", { textContent: tensor.name, ariaPressed: tensor.name === selected }),
    tensor.shape.join(" × ") || "scalar",
    tensor.dtype,
    tensor.device,
    size(tensor.nbytes),
  ], refusal ? `Refused: ${refusal}.` : "No tensors.");
  $("#remaining").textContent = remaining ? `${remaining.toLocaleString()} more; type a prefix.` : "";
}

function showError(message) {
  Object.assign($("#error"), { textContent: message, hidden: !message });
}

async function refresh() {
  const turn = ++refreshes;
  const page = { limit: PAGE_NAMES, prefix: $("#prefix").value.normalize() };
  try {
    const status = await api("status");
    const tensors = await listing(status.store, page);
    if (turn !== refreshes) return;
    showStatus(status);
    showTensors(tensors);
    showError("");
    askForToken(false);
  } catch (error) {
    if (turn !== refreshes) return;
    if (error.status !== 401) {
      showError(error.status ? error.message : "The server does not answer.");
      return;
    }
    showError(sessionStorage.getItem("token") ? `Refused: ${error.message}.` : "");
    askForToken(true);
  }
}

function askForToken(asking) {
  if (asking) {
    sessionStorage.removeItem("token");
    selected = null;
    $("#preview").hidden = true;
  }
  $("main").hidden = asking;
  $("#sign-in").hidden = !asking;
  $("#sign-out").hidden = !sessionStorage.getItem("token");
  if (asking) $("#token").focus();
}

async function preview() {
  const turn = ++previews;
  const path = `tensors/${encodeURIComponent(selected)}`;
  const canvas = $("canvas");
  $("#preview").hidden = false;
  $("#selected").textContent = selected;
  $("#caption").textContent = "Loading…";
  canvas.hidden = true;
  try {
    const { shape } = await api(path);
    const heat = shape.length > 1 && $("[name=view]:checked").value === "heat";
    const { slice, note } = sampling(shape, heat);
    const values = shape.includes(0) ? null : await api(`${path}/data`, { slice });
    if (turn !== previews) return;
    $("#views").hidden = shape.length < 2;
    canvas.hidden = !values;
    const draw = heat ? drawHeatMap : drawHistogram;
    $("#caption").textContent = values ? `${draw(canvas, values)} ${note}` : "It has no elements.";
  } catch (error) {
    if (turn === previews) $("#caption").textContent = error.message;
  }
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header cannot carry more than ASCII, and no token has more.
  sessionStorage.setItem("token", $("#token").value.trim().replace(/[^ -~]/g, "?"));
  $("#token").value = "";
  refresh();
});
$("#sign-out").addEventListener("click", () => {
  refreshes++;
  askForToken(true);
});
$("#tensors").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  selected = target.textContent;
  for (const button of document.querySelectorAll("#tensors button")) {
    button.ariaPressed = button === target;
  }
  preview();
});
$("#prefix").addEventListener("input", refresh);
$("#views").addEventListener("change", preview);

for (;;) {
  if ($("#sign-in").hidden && !document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
