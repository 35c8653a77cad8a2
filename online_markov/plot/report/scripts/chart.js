// The chart of a view: its range of x, and the sensor's figure filled in for that range.

const READINGS_AXIS = "y2"; // of the top panel, as in chart.py
const CONTEXT = 100; // points shown either side of a chosen incident or stretch
const NARROWEST = 4; // milliseconds, or readings

// The widest range that the chart may show. Beyond the first view, there can only be stray time stamps.
function extentOf(sensor) {
  let [low, high] = firstRange(sensor);
  for (const x of sensor.lines[READINGS_AXIS].x) {
    low = Math.min(low, x);
    high = Math.max(high, x);
  }
  return [low, high];
}

function firstRange(sensor) {
  return sensor.figure.layout.xaxis.range.map(fromAxis);
}

// Move a range to within the sensor's extent, and narrow it only if it must be.
function confine([low, high], sensor) {
  const [first, last] = extentOf(sensor);
  const width = Math.min(Math.max(Math.round(high - low), NARROWEST), last - first);
  if (!(width < last - first)) return [first, last];
  const start = clamp(Math.round((low + high - width) / 2), first, last - width);
  return [start, start + width];
}

// A range that shows an incident or a stretch among the readings around it.
function rangeAround([start, end], sensor) {
  const { x } = sensor.lines[READINGS_AXIS];
  let nearest = 0;
  for (let i = 1; i < x.length; i++) if (Math.abs(x[i] - start) < Math.abs(x[nearest] - start)) nearest = i;
  const neighbours = Float64Array.from(x.slice(Math.max(nearest - CONTEXT, 0), nearest + CONTEXT));
  const distances = neighbours.map((other) => Math.abs(other - x[nearest])).sort();
  const median = distances[Math.floor(distances.length / 2)] ?? 0; // unlike the largest, it ignores a gap
  const room = Math.max(2 * median, Math.abs(end - start) / 2);
  const [first, last] = extentOf(sensor);
  const low = Math.max(Math.min(start, end) - room, first);
  const high = Math.min(Math.max(start, end) + room, last);
  return confine([low, high], sensor);
}

// The first view leaves wild readings off, and marks them with arrows. A closer one fits all that it holds.
function chartFigure({ sensor, incident, range, zoomed }, width) {
  const { lines, figure } = sensor;
  const points = Object.fromEntries(Object.entries(lines).map(([axis, line]) => [axis, pointsIn(line, range)]));
  const data = figure.data
    .filter((trace) => !zoomed || trace.legendgroup !== "arrows")
    .map((trace) => (trace.meta ? fillTrace(trace, lines[trace.yaxis], points[trace.yaxis]) : trace));
  const { xaxis, yaxis2, annotations } = figure.layout;
  const height = zoomed && heightFor(lines[READINGS_AXIS], points[READINGS_AXIS], range);
  const layout = {
    ...figure.layout,
    xaxis: { ...xaxis, range: range.map(toAxis) },
    yaxis2: { ...yaxis2, range: height || yaxis2.range, fixedrange: true },
    dragmode: "zoom",
    annotations: [...annotations, ...captions(sensor, incident, range, width)],
    shapes: incident ? [outline(incident)] : [],
  };
  return { data, layout };
}

function outline({ range: [start, end] }) {
  const place = { x0: toAxis(start), x1: toAxis(end), yref: "paper", y0: 0, y1: 1 };
  return { type: "rect", ...place, line: { color: summary.look.alarm, width: 1.5, dash: "dot" } };
}
