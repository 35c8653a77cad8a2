// Reads the blocks of JSON that packing.py writes: a summary, then one for each sensor that has a chart.

const [summaryBlock, ...sensorBlocks] = document.querySelectorAll('script[type="application/json"]');
const summary = JSON.parse(summaryBlock.textContent);

async function loadSensor(key) {
  const block = sensorBlocks[summary.charted.indexOf(key)];
  return { key, ...(await unpack(JSON.parse(block.textContent))) };
}

async function unpack(data) {
  if (data?.deflatedJson) return unpack(await inflate(data.deflatedJson).json());
  if (data?.deflatedNumbers) return unpackNumbers(data);
  for (const [key, part] of Object.entries(data)) {
    if (part !== null && typeof part === "object") data[key] = await unpack(part);
  }
  return data;
}

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// The first bytes of all the numbers come first, then all their second bytes, and so on.
async function unpackNumbers({ deflatedNumbers, divisor, shape: [height, width] }) {
  const planes = new Uint8Array(await inflate(deflatedNumbers).arrayBuffer());
  const size = Float64Array.BYTES_PER_ELEMENT;
  const numbers = new Float64Array(planes.length / size);
  const bytes = new Uint8Array(numbers.buffer);
  for (let plane = 0; plane < size; plane++) {
    for (let i = 0; i < numbers.length; i++) bytes[size * i + plane] = planes[plane * numbers.length + i];
  }
  for (let i = 0; i < numbers.length; i++) numbers[i] /= divisor;
  if (!width) return numbers;
  return Array.from({ length: height }, (_, row) => numbers.slice(row * width, (row + 1) * width));
}

// The scripts hold x as milliseconds, or as a reading's number. Plotly would shift numbers on a date axis
// to the viewer's zone, so times go to it as text.
function toAxis(x) {
  return summary.timed ? new Date(x).toISOString().slice(0, -1) : x;
}

function fromAxis(place) {
  if (!summary.timed) return Number(place);
  const [year, month = 1, day = 1, hour = 0, minute = 0, second = 0] = place.split(/[-T :]/).map(Number);
  return Date.UTC(year, month - 1, day, hour, minute) + 1000 * second; // Plotly leaves out trailing zeros
}
