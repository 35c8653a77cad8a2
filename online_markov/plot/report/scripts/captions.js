// The words above a chart: a row for incidents, and one for outages and other stretches.

const CAPTION_SIZE = 11; // pixels
const CAPTION_ROW = 16; // pixels from one row to the next
const CHARACTER_WIDTH = 7; // pixels; it errs on the wide side, which keeps captions apart in any font
const AXIS_WIDTH = 140; // the most pixels that a chart's margins take

// Annotations for a chart that is `width` pixels wide. `chosen` is an incident, or undefined.
function captions(sensor, chosen, range, width) {
  const others = sensor.incidents.filter((incident) => incident !== chosen);
  const incidents = others.map(({ range, reason }) => ({ range, caption: reason, color: summary.look.alarm }));
  if (chosen) {
    const caption = `No. ${chosen.number}: ${chosen.reason}`;
    incidents.unshift({ range: chosen.range, caption, color: summary.look.alarm, bold: true });
  }
  const shared = sensor.stretches.filter((stretch) => stretch.channel === null);
  return [incidents, shared].flatMap((marks, row) =>
    placeApart(marks, range, width - AXIS_WIDTH).map(({ middle, caption, color, bold }) => ({
      text: caption,
      x: middle,
      xref: "paper",
      xanchor: "center",
      y: 1,
      yref: "paper",
      yanchor: "top",
      yshift: -1 - row * CAPTION_ROW,
      showarrow: false,
      bgcolor: summary.look.paper,
      borderpad: 0,
      font: { color, size: CAPTION_SIZE, weight: bold ? "bold" : "normal" },
    })),
  );
}

// Centre each caption on the part of its range that is in view. Drop any that would touch an earlier one.
function placeApart(marks, [low, high], pixels) {
  const placed = [];
  for (const mark of marks) {
    const [start, end] = mark.range.map((x) => (x - low) / (high - low)).sort((a, b) => a - b);
    if (end < 0 || start > 1) continue;
    const half = Math.min(((mark.caption.length + 1) * CHARACTER_WIDTH) / pixels, 1) / 2;
    const middle = clamp((Math.max(start, 0) + Math.min(end, 1)) / 2, half, 1 - half);
    if (placed.every((other) => Math.abs(other.middle - middle) >= other.half + half)) {
      placed.push({ ...mark, middle, half });
    }
  }
  return placed;
}
