// The chart of a view: its range of x, and the panels that it stacks, filled in for that range.

const INCIDENT_HEIGHT = 250; // pixels that an incident's channels take together, if they need no more
const NARROW_CHART = 600; // pixels; names of lanes go inside a narrower chart, to leave it room
const LEGEND_ENTRY = { width: 150, height: 19 }; // pixels, at most
const CONTEXT = 100; // points shown either side of a chosen incident or stretch
const NARROWEST = 4; // milliseconds, or readings

// The widest range that the chart may show. Beyond the first view, there can only be stray time stamps.
function extentOf(sensor) {
  let [low, high] = firstRange(sensor);
  for (const x of sensor.severity.line.x) {
    low = Math.min(low, x);
    high = Math.max(high, x);
  }
  return [low, high];
}

function firstRange(sensor) {
  return sensor.backdrop.layout.xaxis.range.map(fromAxis);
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
  const { x } = sensor.severity.line;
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

// A machine shows its timeline and its worst channels, or else the channels of the chosen incident.
function panelsOf({ sensor, incident, channel }) {
  const usual = (incident?.channels ?? sensor.worstChannels).map((place) => sensor.channels[place]);
  const channels = !channel || usual.includes(channel) ? usual : [channel, ...usual];
  if (!incident) return [sensor.timeline, ...channels, sensor.severity].filter(Boolean);
  const least = INCIDENT_HEIGHT / channels.length;
  return [...channels.map((panel) => ({ ...panel, height: Math.max(panel.height, least) })), sensor.severity];
}

// Stack a view's panels on the backdrop. Their axes are y2, y3 and so on from the top, as in chart.py.
function chartFigure(view, width) {
  const { sensor, incident, range } = view;
  const panels = panelsOf(view);
  let top = panels.reduce((sum, panel) => sum + panel.headroom + panel.height, 0);
  const total = top + summary.look.captionHeight;
  const data = [...sensor.backdrop.data];
  const layout = {
    ...sensor.backdrop.layout,
    xaxis: { ...sensor.backdrop.layout.xaxis, range: range.map(toAxis), tickangle: 0 },
    dragmode: "zoom",
    annotations: captions(sensor, incident, range, width),
    shapes: incident ? [outline(incident)] : [],
  };
  panels.forEach((panel, place) => {
    const number = place + 2;
    const { traces, axis } = panelInView(panel, view);
    top -= panel.headroom;
    const domain = [(top - panel.height) / total, top / total];
    const ticklabelposition = axis.ticktext && width < NARROW_CHART ? "inside" : "outside";
    layout[`yaxis${number}`] = { ...axis, domain, ticklabelposition, fixedrange: true };
    top -= panel.height;
    if (panel.title.text) layout.annotations.push({ ...panel.title, yref: `y${number} domain` });
    data.push(...traces.map((trace) => ({ ...trace, yaxis: `y${number}` })));
  });
  const isInLegend = (trace) => "name" in trace && trace === data.find((other) => other.name === trace.name);
  // Plotly would take the room for a legend's further rows from the panels.
  const columns = Math.max(Math.floor((width - layout.margin.l) / LEGEND_ENTRY.width), 1);
  const rows = Math.ceil(data.filter(isInLegend).length / columns);
  layout.height = total + summary.look.frameHeight + (rows - 1) * LEGEND_ENTRY.height;
  return { data: data.map((trace) => ({ ...trace, showlegend: isInLegend(trace) })), layout };
}

// The first view leaves wild readings off, and marks them with arrows. A closer one fits all that it holds.
function panelInView(panel, { range, zoomed }) {
  if (!panel.line) return panel;
  const points = pointsIn(panel.line, range);
  const traces = panel.traces.map((trace) => (trace.meta ? fillTrace(trace, panel.line, points) : trace));
  if (!zoomed || panel.axis.fixedrange) return { traces, axis: panel.axis };
  return {
    traces: traces.filter((trace) => trace.legendgroup !== "arrows"),
    axis: { ...panel.axis, range: heightFor(panel, points, range) ?? panel.axis.range },
  };
}

function outline({ range: [start, end] }) {
  const place = { x0: toAxis(start), x1: toAxis(end), yref: "paper", y0: 0, y1: 1 };
  return { type: "rect", ...place, line: { color: summary.look.alarm, width: 1.5, dash: "dot" } };
}
