// Pictures and histograms of a tensor, from the server's summary of all its values.

const RAMP = [[38, 20, 90], [40, 110, 150], [70, 185, 120], [250, 230, 60]];
const TOP = 255;
const NOT_FINITE = new Map([[-1, [230, 60, 160]], [-2, [255, 130, 0]]]);
const MOST_STRETCH = 4;

function counted(count, one, many) {
  return `${count.toLocaleString()} ${count === 1 ? one : many}`;
}

/** The ends with as few digits as tell them apart. Integers and lone values keep every digit. */
function ends({ low, high }) {
  const [a, b] = [Number(low), Number(high)];
  const rounded = (text, digits) =>
    /^-?\d+$/.test(text) ? text : String(Number(Number(text).toPrecision(digits)));
  const span = Math.log10(Math.max(Math.abs(a), Math.abs(b))) - Math.log10(b - a);
  const digits = 4 + Math.max(Math.ceil(span), 0);
  return digits < 16 && Number.isFinite(b - a) ? [low, high].map((x) => rounded(x, digits)) : [low, high];
}

/** The range, and what is not finite. A picture's colours for those are explained. */
function describe(summary, isPicture) {
  const { dtype, low, high, nans, infinities, histogram } = summary;
  const complex = dtype.startsWith("complex");
  const finite = histogram.reduce((a, b) => a + b);
  const words = [];
  if (finite && low === high) {
    const which = finite > 1 ? `Every ${nans || infinities ? "finite " : ""}` : "The ";
    words.push(`${which}${complex ? "magnitude" : "value"} is ${low}.`);
  } else if (finite) {
    words.push(`${complex ? "Magnitudes from" : "From"} ${ends(summary).join(" to ")}.`);
  }
  const shown = (colour) => (isPicture ? `shown in ${colour}` : "left out");
  if (nans) words.push(`${counted(nans, "NaN", "NaNs")}, ${shown("pink")}.`);
  if (infinities) words.push(`${counted(infinities, "infinity", "infinities")}, ${shown("orange")}.`);
  return words;
}

function colour(level) {
  const place = (level / TOP) * (RAMP.length - 1);
  const at = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[at].map((channel, i) => channel + (place - at) * (RAMP[at + 1][i] - channel));
}

function blank(canvas) {
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  return context;
}

/** Draws a matrix as a heat map, or an image as itself, and gives its caption. */
export function drawPicture(canvas, summary) {
  const { index, cell, shape: [rows, columns, channels], levels } = summary.picture;
  const pixels = new ImageData(columns, rows);
  for (let at = 0; at < rows * columns; at++) {
    const own = levels.slice(at * channels, (at + 1) * channels);
    const shade = NOT_FINITE.get(Math.min(...own)) ?? (channels > 1 ? own : colour(own[0]));
    pixels.data.set([...shade, 255], 4 * at);
  }
  const cells = new OffscreenCanvas(columns, rows);
  cells.getContext("2d").putImageData(pixels, 0, 0);
  // An image keeps its proportions. A matrix fills the canvas, or a thin one could not be seen.
  const aspect = (columns * cell[1]) / (rows * cell[0]);
  const keeps = channels > 1 && aspect < MOST_STRETCH && aspect > 1 / MOST_STRETCH;
  const width = keeps ? Math.min(canvas.width, canvas.height * aspect) : canvas.width;
  const context = blank(canvas);
  context.imageSmoothingEnabled = false;
  context.drawImage(cells, 0, 0, width, keeps ? width / aspect : canvas.height);

  const words = describe(summary, true);
  if (channels > 1) words.push("Shown as an image.");
  else if (summary.low !== summary.high) words.push("Dark is low, and yellow high.");
  if (index.length) words.push(`The picture is of [${index.join(", ")}] only.`);
  if (cell[0] * cell[1] > 1) words.push(`Each cell shows the most extreme of ${cell.join(" × ")} values.`);
  return words.join(" ");
}

/** Draws the distribution of the finite values, and gives its caption. */
export function drawHistogram(canvas, summary) {
  const counts = summary.histogram;
  const finite = counts.reduce((a, b) => a + b);
  const words = describe(summary, false);
  const context = blank(canvas);
  if (!finite) return words.join(" ");
  const [width, floor, tallest] = [canvas.width / counts.length, canvas.height - 22, Math.max(...counts)];
  context.fillStyle = `rgb(${RAMP[1]})`;
  counts.forEach((count, at) => {
    context.fillRect(at * width, floor, width - 1, -Math.max((floor * count) / tallest, count && 2));
  });
  if (summary.low === summary.high) return words.join(" ");
  context.fillStyle = getComputedStyle(canvas).color;
  context.font = "13px system-ui, sans-serif";
  const [low, high] = ends(summary);
  for (const [text, x, side] of [[low, 0, "left"], [high, canvas.width, "right"]]) {
    context.textAlign = side;
    context.fillText(text, x, canvas.height - 4);
  }
  const of = `${tallest.toLocaleString()} of ${counted(finite, "value", "values")}`;
  return [...words, `The tallest bar is ${of}.`].join(" ");
}
