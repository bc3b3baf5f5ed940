// Heat maps and histograms of a tensor, from an evenly spaced sample that the server slices out.

const HEAT_SIDE = 128;
const HISTOGRAM_VALUES = 65536;
const BINS = 48;
const RAMP = [[38, 20, 90], [40, 110, 150], [70, 185, 120], [250, 230, 60]];
const NOT_FINITE = [230, 60, 160];

/** The `?slice=` that samples a tensor, and what a caption should say of it. */
export function sampling(shape, heat) {
  let entries;
  if (heat) {
    entries = shape.map((length, axis) =>
      axis < shape.length - 2 ? "0" : stepping(length, HEAT_SIDE));
  } else {
    // Short axes are taken whole, which leaves more for the long ones.
    let left = HISTOGRAM_VALUES;
    entries = [];
    [...shape.keys()].sort((a, b) => shape[a] - shape[b]).forEach((axis, done) => {
      const most = Math.max(Math.floor(left ** (1 / (shape.length - done))), 1);
      entries[axis] = stepping(shape[axis], most);
      left /= Math.max(Math.min(shape[axis], most), 1);
    });
  }
  const whole = entries.every((entry) => entry === ":");
  return { slice: entries.join(",") || "...", note: whole ? "" : `Sampled as [${entries.join(", ")}].` };
}

function stepping(length, most) {
  return length > most ? `::${Math.ceil(length / most)}` : ":";
}

/** The values as a flat list of numbers, and their finite range. */
function measure({ data, dtype }) {
  let values = [data].flat(Infinity).map(Number);
  const complex = dtype.startsWith("complex");
  if (complex) {
    values = values.flatMap((part, at) => (at % 2 ? [] : Math.hypot(part, values[at + 1])));
  }
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  const odd = values.length - finite.length;
  const range = `${complex ? "Magnitudes from" : "From"} ${short(low)} to ${short(high)}.`;
  const summary = [finite.length ? range : "", odd ? `${odd} not finite.` : ""].join(" ").trim();
  // Halved first, so that a range as wide as float64's does not overflow.
  const fraction = (x) => (high > low ? (x / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
  return { values, finite, low, high, fraction, summary };
}

function short(x) {
  return String(Number.isSafeInteger(x) ? x : Number(x.toPrecision(4)));
}

function colour(fraction) {
  const at = Math.min(Math.floor(fraction * (RAMP.length - 1)), RAMP.length - 2);
  const within = fraction * (RAMP.length - 1) - at;
  return RAMP[at].map((channel, i) => channel + within * (RAMP[at + 1][i] - channel));
}

function blank(canvas) {
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  return context;
}

/** Draws a matrix, and gives its caption. */
export function drawHeatMap(canvas, tensor) {
  const { values, fraction, summary } = measure(tensor);
  const [rows, columns] = tensor.shape;
  const pixels = new ImageData(columns, rows);
  values.forEach((x, at) => {
    pixels.data.set([...(Number.isFinite(x) ? colour(fraction(x)) : NOT_FINITE), 255], 4 * at);
  });
  const cells = new OffscreenCanvas(columns, rows);
  cells.getContext("2d").putImageData(pixels, 0, 0);
  const context = blank(canvas);
  context.imageSmoothingEnabled = false;
  context.drawImage(cells, 0, 0, canvas.width, canvas.height);
  return `${summary} Dark is low, and yellow high.`;
}

/** Draws the distribution of the finite values, and gives its caption. */
export function drawHistogram(canvas, tensor) {
  const { finite, low, high, fraction, summary } = measure(tensor);
  const counts = new Array(BINS).fill(0);
  for (const x of finite) counts[Math.min(Math.floor(fraction(x) * BINS), BINS - 1)]++;
  const context = blank(canvas);
  if (!finite.length) return summary;
  const [width, floor, tallest] = [canvas.width / BINS, canvas.height - 22, Math.max(...counts)];
  context.fillStyle = `rgb(${RAMP[1]})`;
  counts.forEach((count, at) => {
    context.fillRect(at * width, floor, width - 1, -Math.ceil((floor * count) / tallest));
  });
  context.fillStyle = getComputedStyle(canvas).color;
  context.font = "13px system-ui, sans-serif";
  for (const [value, x, side] of [[low, 0, "left"], [high, canvas.width, "right"]]) {
    context.textAlign = side;
    context.fillText(short(value), x, canvas.height - 4);
  }
  return `${summary} The tallest bar is ${tallest} of ${finite.length} values.`;
}
