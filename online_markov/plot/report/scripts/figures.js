// Puts Plotly figures on the screen, on paper and into picture files.

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
const FIGURE_HEIGHT = 330; // pixels, for a figure that states none
const PAPER_WIDTH = 680; // pixels that fit within the usual margins of A4 and of Letter
const PICTURE_WIDTH = 1200;
const PICTURE_LINE = 110; // characters of a picture's title that fit on one line
const PICTURE_LINE_HEIGHT = 22;
const LONGEST_NAME_PART = 60; // characters from each name that go into a file's name

const darkMode = matchMedia("(prefers-color-scheme: dark)");
const figureMakers = new Map(); // for each element on show, a function from a width to its figure
let printing = false;

// Show in the element `id` the figure that `make` gives for a width. With no `make`, hide the element.
function showFigure(id, make) {
  const box = byId(id);
  box.hidden = !make;
  document.querySelector(`[data-saves="${id}"]`).hidden = !make;
  if (!make) return figureMakers.delete(box);
  figureMakers.set(box, make);
  return drawFigure(box);
}

// Plotly draws before it returns, which printing relies on: a browser will not wait for a promise.
function drawFigure(box) {
  const width = printing ? PAPER_WIDTH : box.clientWidth;
  const figure = structuredClone(figureMakers.get(box)(width));
  if (darkMode.matches && !printing) darken(figure);
  const layout = { height: FIGURE_HEIGHT, dragmode: false, ...figure.layout, width };
  const drawn = Plotly.react(box, figure.data, layout, CONFIG);
  for (const svg of box.querySelectorAll(".main-svg")) {
    if (printing) svg.setAttribute("viewBox", `0 0 ${width} ${layout.height}`);
    else svg.removeAttribute("viewBox");
  }
  return drawn;
}

function redrawFigures() {
  for (const box of figureMakers.keys()) drawFigure(box);
}

// Swap each colour of a figure for its dark counterpart.
function darken(part, isColour = false) {
  for (const [key, value] of Object.entries(part)) {
    const holdsColour = isColour || /color(scale)?$/.test(key);
    if (typeof value === "string" && holdsColour) part[key] = summary.look.dark[value] ?? value;
    else if (value && typeof value === "object" && !["x", "y", "z"].includes(key)) darken(value, holdsColour);
  }
}

// Save a figure as a PNG on white. The names of its log, sensor and topic go into its title and file name.
function saveFigure(id, [log, sensor, ...topic]) {
  const { data, layout } = structuredClone(figureMakers.get(byId(id))(PICTURE_WIDTH));
  const lines = [...wrap(sensor).map((line) => `<b>${line}</b>`), ...wrap([log, ...topic].join(" · "))];
  const room = PICTURE_LINE_HEIGHT * (lines.length + 1);
  layout.title = { text: lines.join("<br>"), font: { size: 15 }, x: 0.01, y: 1, yanchor: "top", pad: { t: 28 } };
  layout.margin.t += room;
  const height = (layout.height ?? 2 * FIGURE_HEIGHT) + room;
  const filename = [log, sensor, ...topic].map(fileNamePart).join("-");
  return Plotly.downloadImage({ data, layout }, { format: "png", width: PICTURE_WIDTH, height, scale: 2, filename });
}

// A user's text as lines for a Plotly title, which would otherwise read tags and entities in it.
function wrap(text) {
  const lines = text.match(new RegExp(`.{1,${PICTURE_LINE}}`, "gsu")) ?? [];
  return lines.map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"));
}

function fileNamePart(name) {
  const letters = [...name.replace(/[^\p{L}\p{M}\p{N}]+/gu, "_").replace(/^_|_$/g, "")];
  const half = LONGEST_NAME_PART / 2;
  if (letters.length > LONGEST_NAME_PART) letters.splice(half, letters.length - LONGEST_NAME_PART, "_");
  return letters.join("");
}

// Keep the figures fitted to the screen, its colours and the printer.
function watchFigures() {
  const resized = new ResizeObserver((changes) => {
    for (const { target: box } of changes) {
      if (printing || !figureMakers.has(box) || box.layout?.width === box.clientWidth) continue;
      requestAnimationFrame(() => figureMakers.has(box) && drawFigure(box));
    }
  });
  for (const box of document.querySelectorAll(".figure")) {
    resized.observe(box);
    // Plotly would take a swipe as a drag. Kept from it, a swipe scrolls, and a tap still shows values.
    for (const type of ["touchstart", "touchmove"]) {
      box.addEventListener(type, (event) => event.stopPropagation(), { capture: true, passive: true });
    }
  }
  darkMode.addEventListener("change", redrawFigures);
  for (const type of ["beforeprint", "afterprint"]) {
    addEventListener(type, () => {
      printing = type === "beforeprint";
      redrawFigures();
    });
  }
}
