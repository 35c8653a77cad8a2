// Picks the points of a line to draw in a range of x. lines.py gives each point a level: those at level k
// or above hold the highest and the lowest of each 2^k readings.

const ALWAYS = 63; // the level of a point that is drawn at every zoom, as in lines.py
const MOST_POINTS = 4000; // of one line at a time; zooming in brings out the rest
const FEW_POINTS = 150; // with fewer in view, each is drawn as a dot
const HEIGHT_MARGIN = 0.1; // of the readings' range, left free above and below them

// The places of the points to draw: those of the finest level that is not too many, and their neighbours.
function pointsIn({ x, levels }, [low, high]) {
  const counts = new Uint32Array(ALWAYS + 1);
  for (let i = 0; i < x.length; i++) if (x[i] >= low && x[i] <= high) counts[levels[i]]++;
  let finest = ALWAYS;
  let total = 0;
  while (finest > 0 && total + counts[finest - 1] <= MOST_POINTS) total += counts[--finest];

  const points = [];
  let previous = -1;
  for (let i = 0; i < x.length; i++) {
    if (levels[i] < finest) continue;
    const from = previous < 0 ? x[i] : x[previous];
    const crossesView = Math.max(from, x[i]) >= low && Math.min(from, x[i]) <= high;
    if (crossesView) {
      if (previous >= 0 && points.at(-1) !== previous) points.push(previous);
      points.push(i);
    }
    previous = i;
  }
  return points;
}

// A trace with its column of the line filled in from these points.
function fillTrace(trace, line, points) {
  const dots = trace.name === "Reading" && points.length < FEW_POINTS && { mode: "lines+markers", marker: { size: 4 } };
  return { ...trace, x: points.map((i) => toAxis(line.x[i])), y: points.map((i) => line[trace.meta][i]), ...dots };
}

// The vertical range that fits the readings in view, if there are any. It holds three quarters of their band,
// and the values that were expected at alarms.
function heightFor({ line, traces }, points, [low, high]) {
  const inView = (x) => x >= low && x <= high;
  const shown = points.filter((i) => inView(line.x[i]) && !isNaN(line.y[i]));
  if (!shown.length) return undefined;
  const sorted = (column) => Float64Array.from(shown, (i) => column[i]).sort();
  const readings = sorted(line.y);
  const ends = [readings[0], readings.at(-1)];
  const quarter = Math.floor(shown.length / 4);
  if (line.low) ends.push(sorted(line.low)[quarter], sorted(line.high).at(-1 - quarter));
  const marks = traces.find((trace) => trace.name === "Expected" && !trace.meta);
  if (marks) ends.push(...marks.y.filter((y, i) => inView(fromAxis(marks.x[i])) && !isNaN(y)));
  const bottom = Math.min(...ends);
  const top = Math.max(...ends);
  const room = HEIGHT_MARGIN * (top - bottom || Math.abs(top) || 1);
  return [bottom - room, top + room];
}
