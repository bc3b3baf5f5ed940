// The status page. Whatever comes from the server enters the document as text, never as markup.

import { api, request } from "./api.js";
import { follow, select, selected } from "./preview.js";

const REFRESH_MS = 2000;
const PAGE_NAMES = 100;

const $ = (selector) => document.querySelector(selector);

let refreshes = 0;
let isUnreachable = false;
/** For each page up to this one, the name after which it starts; and that of the next page. */
let starts = [""];
let nextStart = null;
/** The number of the session whose button has been pressed once. */
let doomed = null;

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

// A cell that has not changed is left alone, so that focus, a click and selected text survive.
function fill(table, items, cellsOf, whenEmpty) {
  const [heads, body] = [table.tHead.rows[0].cells, table.tBodies[0]];
  const rows = items.map((item) => cellsOf(item).map((content, at) => {
    const cell = element("td", { className: heads[at].className });
    cell.dataset.label = heads[at].textContent.trim();
    cell.append(...[content].flat());
    return cell;
  }));
  if (!rows.length) {
    rows.push([element("td", { colSpan: heads.length, className: "none", textContent: whenEmpty })]);
  }
  while (body.rows.length > rows.length) body.deleteRow(-1);
  rows.forEach((cells, at) => {
    const row = body.rows[at] ?? body.insertRow();
    if (row.cells.length !== cells.length) row.replaceChildren(...cells);
    cells.forEach((cell, i) => cell.isEqualNode(row.cells[i]) || row.cells[i].replaceWith(cell));
  });
}

function state({ ending, request, connected, running }) {
  const what = ending ? "ending" : request || (connected ? "connected" : "away");
  return running ? `${what}, in ${running}` : what;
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
    devices.map(({ name }) =>
      element("span", { textContent: `${name}: ${share(user.memory_used[name], user.memory_quota)}` })),
    share(user.disk_used, user.disk_quota),
  ]);
  fill($("#sessions"), sessions, (session) => [
    session.number,
    session.user,
    session.peer,
    state(session),
    duration(session.age_seconds),
    session.ops.toLocaleString(),
    session.tensors.toLocaleString(),
    size(session.nbytes),
    element("button", {
      textContent: session.number === doomed ? "End it, and free its tensors" : "End",
      value: session.number,
      disabled: session.ending,
    }),
  ], "No sessions.");
  const where = store.durable
    ? `on disk, with ${size(store.nbytes_loaded)} loaded`
    : "in memory only, so a restart loses them";
  $("#totals").textContent = `${store.tensors.toLocaleString()} stored: ${size(store.nbytes)} ${where}.`;
}

/** As the server orders names: by code point. */
function compare(a, b) {
  const [x, y] = [a, b].map(({ name }) => Array.from(name, (letter) => letter.codePointAt(0)));
  const at = x.findIndex((point, i) => point !== y[i]);
  return at < 0 ? x.length - y.length : x[at] - (y[at] ?? -1);
}

// A listing opens the store, which keeps other servers out of it, so none is made in vain.
async function listing({ store, user, users }) {
  const page = { limit: PAGE_NAMES, after: starts.at(-1), contains: $("#search").value.trim() };
  const hasOthers = user !== "owner" || users.length > 1;
  const kinds = [store.tensors && page, hasOthers && { ...page, shared: true }].filter(Boolean);
  try {
    const pages = await Promise.all(kinds.map((query) => api("tensors", query)));
    const found = pages.flatMap(({ tensors }) => tensors).sort(compare);
    const beyond = pages.reduce((total, { remaining }) => total + remaining, 0);
    const tensors = found.slice(0, PAGE_NAMES);
    return { tensors, remaining: found.length - tensors.length + beyond };
  } catch (error) {
    if (!error.status || error.status === 401) throw error;
    return { tensors: [], remaining: 0, refusal: error.message };
  }
}

function showTensors({ tensors, remaining, refusal }) {
  const none = $("#search").value.trim() ? "No name has that." : "No tensors.";
  fill($("#tensors"), tensors, (tensor) => [
    element("button", { textContent: tensor.name, ariaPressed: tensor.name === selected() }),
    tensor.shape.join(" × ") || "scalar",
    tensor.dtype,
    tensor.device,
    size(tensor.nbytes),
  ], refusal ? `Refused: ${refusal}.` : none);
  nextStart = remaining ? tensors.at(-1).name : null;
  $("nav").hidden = starts.length === 1 && !remaining;
  $("#previous").disabled = starts.length === 1;
  $("#next").disabled = !remaining;
  const more = remaining ? `, with ${remaining.toLocaleString()} more after it` : "";
  $("#remaining").textContent = `Page ${starts.length}${more}.`;
}

// Like a listing, this opens the store. If that is refused, the table of tensors says why.
async function jobListing({ store }) {
  return store.tensors ? (await api("jobs").catch(() => ({ jobs: [] }))).jobs : [];
}

function showJobs(jobs) {
  $("#jobs").parentElement.hidden = !jobs.length;
  fill($("#jobs"), jobs, (job) => [
    job.name,
    job.status === "failed" ? `failed: ${job.error}` : job.status,
    element("meter", { value: job.progress }),
    `${job.done.toLocaleString()} of ${job.repeat.toLocaleString()}`,
  ], "No jobs.");
}

function showError(message) {
  Object.assign($("#error"), { textContent: message, hidden: !message });
}

async function refresh() {
  const turn = ++refreshes;
  try {
    const status = await api("status");
    const [tensors, jobs] = await Promise.all([listing(status), jobListing(status)]);
    if (turn !== refreshes) return;
    isUnreachable = false;
    showStatus(status);
    showTensors(tensors);
    showJobs(jobs);
    showError("");
    askForToken(false);
    follow();
  } catch (error) {
    if (turn !== refreshes) return;
    const hasToken = Boolean(sessionStorage.getItem("token"));
    isUnreachable = error.status !== 401 && error.status !== 403;
    if (isUnreachable) {
      showError(error.status ? error.message : "The server does not answer. Trying again…");
    } else {
      showError(hasToken || error.status === 403 ? `Refused: ${error.message}.` : "");
      askForToken(true);
    }
  }
  $("main").classList.toggle("stale", isUnreachable);
}

function askForToken(asking) {
  if (asking) {
    sessionStorage.removeItem("token");
    starts = [""];
    select(null);
  }
  $("main").hidden = asking;
  $("#sign-in").hidden = !asking;
  $("#sign-out").hidden = !sessionStorage.getItem("token");
  if (asking) $("#token").focus();
}

function choose(name) {
  select(name);
  for (const button of document.querySelectorAll("#tensors button")) {
    button.ariaPressed = button.textContent === name;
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
$("#sessions").addEventListener("click", async ({ target }) => {
  if (!target.matches("button")) return;
  const number = Number(target.value);
  $("#outcome").textContent = "";
  doomed = number === doomed ? null : number;
  if (doomed === null) {
    await request(`sessions/${number}`, { method: "DELETE" }).catch((error) => {
      $("#outcome").textContent = `Session ${number} was not ended: ${error.message}.`;
    });
  }
  refresh();
});
$("#tensors").addEventListener("click", ({ target }) => {
  if (target.matches("button")) choose(target.textContent);
});
$("#close").addEventListener("click", () => choose(null));
$("#search").addEventListener("input", () => {
  starts = [""];
  refresh();
});
$("#previous").addEventListener("click", () => {
  if (starts.length > 1) starts.pop();
  refresh();
});
$("#next").addEventListener("click", () => {
  if (nextStart !== null && nextStart !== starts.at(-1)) starts.push(nextStart);
  refresh();
});

for (;;) {
  if (($("#sign-in").hidden || isUnreachable) && !document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
