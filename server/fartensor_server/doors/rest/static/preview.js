// The plot of the tensor that is selected. It follows the tensor's changes.

import { request } from "./api.js";
import { drawHistogram, drawPicture } from "./plots.js";

const $ = (selector) => document.querySelector(selector);

/** The name, its summary and that one's entity tag, and the request that is under way. */
let shown = null;

export function selected() {
  return shown?.name;
}

export async function select(name) {
  shown?.loading?.abort();
  shown = name === null ? null : { name };
  $("#preview").hidden = !shown;
  if (!shown) return;
  $("#selected").textContent = name;
  say("Loading…");
  await follow();
  if (shown?.name === name) $("#preview").scrollIntoView({ block: "nearest" });
}

export async function follow() {
  const mine = shown;
  if (!mine || mine.loading) return;
  mine.loading = new AbortController(); // A large tensor takes long, so there is no timeout.
  try {
    const response = await request(`tensors/${encodeURIComponent(mine.name)}/summary`, {
      headers: mine.tag ? { "If-None-Match": mine.tag } : {},
      signal: mine.loading.signal,
    });
    if (response.status === 304) return;
    Object.assign(mine, { summary: await response.json(), tag: response.headers.get("ETag") });
    if (mine === shown) draw();
  } catch (error) {
    if (mine !== shown || (!error.status && mine.summary)) return;
    mine.tag = null;
    if (error.status === 404 && mine.summary) say("It is no longer in the store.");
    else say(error.status ? error.message : "The server does not answer.");
  } finally {
    mine.loading = null;
  }
}

function say(text) {
  $("#caption").textContent = text;
  $("canvas").hidden = $("#views").hidden = true;
}

function draw() {
  const { summary } = shown;
  if (summary.shape.includes(0)) return say("It has no elements.");
  $("canvas").hidden = false;
  $("#views").hidden = !summary.picture;
  const isPicture = summary.picture && $("[name=view]:checked").value === "heat";
  $("#caption").textContent = (isPicture ? drawPicture : drawHistogram)($("canvas"), summary);
}

$("#views").addEventListener("change", draw);
