// Fills in page.html from the blocks of JSON that page.py writes: a summary, then one for each charted sensor.
// Users' text reaches the page only as text nodes.
"use strict";

const MOST_POINTS = 4000; // drawn at a time; zooming in brings out the rest
const CONTEXT = 100; // points shown either side of a chosen incident
const CONFIG = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["toImage"]] };

const byId = (id) => document.getElementById(id);
const [first, ...blocks] = document.querySelectorAll('script[type="application/json"]');
const summary = JSON.parse(first.textContent);
const chart = byId("readings");
let sensor; // the one on show
let view; // its x range: milliseconds, or reading numbers

// Plotly would shift numbers on a date axis to the viewer's zone, so times go to it as text.
const toAxis = (x) => (summary.timed ? new Date(x).toISOString().slice(0, -1) : x);
const fromAxis = (x) => {
  if (!summary.timed) return x;
  const [year, month = 1, day = 1, hour = 0, minute = 0, second = 0] = x.split(/[-T :]/).map(Number);
  return Date.UTC(year, month - 1, day, hour, minute) + 1000 * second; // Plotly leaves out trailing zeros
};

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function unpack(data) {
  if (data === null || typeof data !== "object") return data;
  if (!data.packed) {
    for (const key of Object.keys(data)) if (typeof data[key] === "object") data[key] = await unpack(data[key]);
    return data;
  }
  const text = atob(data.packed);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / 8;
  const numbers = new Float64Array(count);
  const bytes = new Uint8Array(numbers.buffer);
  for (let k = 0; k < 8; k++) for (let i = 0; i < count; i++) bytes[8 * i + k] = planes[k * count + i];
  const [height, width] = data.shape;
  return width ? Array.from({ length: height }, (_, i) => numbers.slice(i * width, (i + 1) * width)) : numbers;
}

// A cell is text, or text and a number to sort by. The first `clickable` rows call `choose` with their place.
function fillTable(table, rows, clickable, choose) {
  const heads = [...table.tHead.rows[0].cells];
  const lines = rows.map((cells, place) => {
    const line = element("tr");
    cells.forEach((cell, column) => {
      const text = Array.isArray(cell) ? cell[0] : cell;
      const made = line.appendChild(element("td", text));
      made.className = heads[column].className;
      if (text.length > 40) made.title = text;
    });
    if (place < clickable) {
      line.tabIndex = 0;
      line.onkeydown = (event) => event.key === "Enter" && line.click();
      line.onclick = () => {
        table.querySelector(".chosen")?.classList.remove("chosen");
        line.classList.add("chosen");
        choose(place);
      };
    }
    return line;
  });
  heads.forEach((head, column) => {
    head.ariaSort = null;
    head.onclick = () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      const compare = (a, b) => (Array.isArray(a) ? a[1] - b[1] : a.localeCompare(b, "en", { numeric: true }));
      const order = [...rows.keys()].sort((a, b) => sign * compare(rows[a][column], rows[b][column]));
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      table.tBodies[0].append(...order.map((place) => lines[place]));
    };
  });
  table.tBodies[0].replaceChildren(...lines);
  table.hidden = !rows.length;
  return lines;
}

// The points to draw between two x: those of the finest level that is not too many, and their neighbours.
function pointsIn([low, high]) {
  const { columns: { x }, levels } = sensor;
  const counts = new Uint32Array(64);
  for (let i = 0; i < x.length; i++) if (x[i] >= low && x[i] <= high) counts[levels[i]]++;
  let level = 63;
  for (let total = counts[level]; level > 0 && total + counts[level - 1] <= MOST_POINTS; ) total += counts[--level];
  const points = [];
  for (let i = 0, last = -1; i < x.length; i++) {
    if (levels[i] < level) continue;
    const before = last < 0 ? x[i] : x[last];
    if (Math.max(before, x[i]) >= low && Math.min(before, x[i]) <= high) {
      if (last >= 0 && points.at(-1) !== last) points.push(last);
      points.push(i);
    }
    last = i;
  }
  return points;
}

// The height that fits the readings in view, and as much of their band as does not squash them.
function heightFor(points, [low, high]) {
  const { columns } = sensor;
  const inside = points.filter((i) => columns.x[i] >= low && columns.x[i] <= high && !isNaN(columns.value[i]));
  if (!inside.length) return chart.layout.yaxis.range;
  const sorted = (name) => Float64Array.from(inside, (i) => columns[name][i]).sort();
  const values = sorted("value");
  const bottom = Math.min(values[0], sorted("low")[inside.length >> 2]);
  const top = Math.max(values.at(-1), sorted("high").at(-1 - (inside.length >> 2)));
  const room = 0.1 * (top - bottom || Math.abs(top) || 1);
  return [bottom - room, top + room];
}

// Draw a range of x, or with none the first view.
async function zoom(range) {
  const { data, layout } = structuredClone(sensor.readings);
  view = range ?? layout.xaxis.range.map(fromAxis);
  const points = pointsIn(view);
  const x = points.map((i) => toAxis(sensor.columns.x[i]));
  for (const trace of data) {
    if (trace.meta) Object.assign(trace, { x, y: points.map((i) => sensor.columns[trace.meta][i]) });
    if (trace.meta === "value" && points.length < 150) Object.assign(trace, { mode: "lines+markers", marker: { size: 4 } });
    if (trace.uid === "off") trace.visible = !range;
  }
  if (range) {
    layout.xaxis.range = range.map(toAxis);
    layout.yaxis.range = heightFor(points, range);
  }
  layout.yaxis.fixedrange = true; // it follows the readings in view
  await Plotly.react(chart, data, layout, { ...CONFIG, doubleClick: false });
}

function zoomToIncident(place) {
  const [start, end] = sensor.spans[place];
  const { x } = sensor.columns;
  const at = x.indexOf(start);
  const near = x.slice(Math.max(at - CONTEXT, 0), at + CONTEXT).map((other) => Math.abs(other - start)).sort();
  const room = Math.max(2 * near[near.length >> 1], Math.abs(end - start) / 2, 1);
  chart.scrollIntoView({ block: "nearest" });
  return zoom([Math.min(start, end) - room, Math.max(start, end) + room]);
}

async function showSensor(place) {
  document.body.ariaBusy = "true";
  showSensor.wanted = place;
  const loaded = await unpack(JSON.parse(blocks[place].textContent));
  if (showSensor.wanted !== place) return; // a later click has overtaken this one
  sensor = loaded;
  byId("name").textContent = sensor.name;
  byId("thinned").hidden = !sensor.thinned;
  byId("incident-note").textContent = sensor.incidentNote;
  byId("rate-note").textContent = sensor.rateNote;
  byId("heat-note").hidden = !sensor.heat;
  byId("no-heat").hidden = !!sensor.heat;
  const meanings = Object.entries(sensor.meanings);
  byId("meanings").replaceChildren(...meanings.map(([reason, text]) => element("span", element("b", reason + ":"), text)));
  fillTable(byId("incidents"), sensor.incidents, Infinity, zoomToIncident);
  await zoom();
  byId("strays").hidden = sensor.columns.x.every((x) => x >= view[0] - 1 && x <= view[1] + 1);
  for (const name of ["heat", "calibration"]) {
    byId(name).hidden = !sensor[name];
    if (sensor[name]) await Plotly.react(byId(name), { ...sensor[name], config: CONFIG });
  }
  document.body.ariaBusy = "false";
}

async function start() {
  byId("period").textContent = summary.period;
  byId("tiles").classList.toggle("alarmed", summary.alarmed);
  for (const [number, noun, detail] of summary.tiles) {
    byId("tiles").append(element("div", element("b", number), noun, element("small", detail)));
  }
  byId("notes").append(...summary.notes.map((note) => element("li", note)));
  if (summary.fleet.length > 1) {
    byId("fleet").hidden = false;
    byId("fleet-note").textContent = summary.fleetNote;
    const lines = fillTable(byId("sensors"), summary.fleet, blocks.length, showSensor);
    lines[0].classList.add("chosen");
    byId("find").oninput = ({ target }) => {
      const wanted = target.value.trim().toLowerCase();
      for (const line of lines) line.hidden = !line.cells[1].textContent.toLowerCase().includes(wanted);
    };
  }
  await showSensor(0);
  chart.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoom(chart.layout.xaxis.range.map(fromAxis));
  });
  chart.on("plotly_doubleclick", () => zoom());
  byId("whole").onclick = () => zoom();
  byId("wider").onclick = () => zoom([2 * view[0] - view[1], 2 * view[1] - view[0]]);
}

start();
