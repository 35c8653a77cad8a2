// Starts the page. Every control only changes the address, and `showAddress` then shows what it names.

const ZOOM_STEP = 3; // each press of a zoom button changes the width by this factor
const NAME_COLUMN = 1; // of the ranking

const chart = byId("readings");
const sensorTable = new Table("sensors");
let view; // what is on show: { sensor, incident, channel, range, zoomed }

function showSummary() {
  byId("period").textContent = summary.period;
  for (const [number, noun, detail] of summary.tiles) {
    byId("tiles").append(element("div", element("b", number), noun, element("small", detail)));
  }
  document.body.classList.toggle("above-chance", summary.aboveChance);
  byId("finding").textContent = summary.finding;
  byId("outage-finding").textContent = summary.outageFinding;
  byId("notes").append(...summary.notes.map((note) => element("li", note)));

  document.body.classList.toggle("machines", summary.noun === "machine");
  byId("fleet-title").textContent = summary.noun === "machine" ? "Machines" : "Sensors";
  byId("fleet").hidden = summary.ranking.length < 2;
  byId("fleet-note").textContent = summary.rankingNote;
  const addressIfCharted = (key) => summary.charted.includes(key) && addressOf({ key });
  sensorTable.fill(summary.ranking.map((row) => ({ ...row, id: row.key, address: addressIfCharted(row.key) })));
  byId("find").oninput = ({ target }) => {
    const found = sensorTable.filter(NAME_COLUMN, target.value);
    byId("none-found").textContent = found ? "" : `No listed ${summary.noun} has that name.`;
  };
}

async function showAddress() {
  document.body.ariaBusy = "true";
  const address = location.hash;
  const wanted = readAddress();
  const key = summary.charted.includes(wanted.key) ? wanted.key : summary.charted[0];
  const sensor = view?.sensor.key === key ? view.sensor : await loadSensor(key);
  if (location.hash !== address) return; // a later choice has overtaken this one

  const isKeyKnown = (wanted.key ?? key) === key;
  const incident = isKeyKnown ? sensor.incidents.find(({ number }) => number === wanted.incident) : undefined;
  const channel = sensor.channels.find(({ name }) => name === wanted.channel);
  byId("bad-address").hidden = isKeyKnown && wanted.incident === incident?.number && wanted.channel === channel?.name;
  const zoom = wanted.range ? confine(wanted.range, sensor) : incident && rangeAround(incident.range, sensor);
  const before = view;
  view = { sensor, incident, channel, range: zoom ?? firstRange(sensor), zoomed: Boolean(zoom) };

  if (sensor !== before?.sensor) showSensor(sensor);
  sensorTable.choose(key);
  incidentTable.choose(incident?.number);
  if (!before || incident !== before.incident) showWhy(incident);
  showControls();
  document.title = namesOf(view).join(" · ");
  await showFigure("readings", (width) => chartFigure(view, width));
  if (before ? address !== "" : view.zoomed) chart.scrollIntoView({ block: "nearest" });
  document.body.ariaBusy = "false";
}

// What a view shows, for titles and file names.
function namesOf({ sensor, incident }) {
  return [summary.title, sensor.name, ...(incident ? [`incident ${incident.number}`] : [])];
}

// A button with nothing to do is only marked as disabled, since a truly disabled one would lose the focus.
function showControls() {
  const [first, last] = extentOf(view.sensor);
  const [low, high] = view.range;
  byId("earlier").ariaDisabled = String(low <= first);
  byId("later").ariaDisabled = String(high >= last);
  byId("wider").ariaDisabled = String(low <= first && high >= last);
  byId("closer").ariaDisabled = String(high - low <= NARROWEST);
  byId("channel").value = view.channel?.name ?? "";
}

function changeView(changes) {
  const { sensor, incident, channel } = view;
  const { range } = readAddress();
  goTo(addressOf({ key: sensor.key, incident: incident?.number, channel: channel?.name, range, ...changes }));
}

function showAll() {
  changeView({ incident: undefined, range: undefined });
}

// Scale the range in view about its middle, and move it by `shift` of its widths.
function moveView(scale, shift) {
  const [low, high] = view.range;
  const middle = (low + high) / 2 + shift * (high - low);
  const half = (scale * (high - low)) / 2;
  changeView({ range: confine([middle - half, middle + half], view.sensor) });
}

function connectControls() {
  const actions = {
    earlier: () => moveView(1, -0.5),
    later: () => moveView(1, 0.5),
    closer: () => moveView(1 / ZOOM_STEP, 0),
    wider: () => moveView(ZOOM_STEP, 0),
    whole: showAll,
  };
  for (const [id, act] of Object.entries(actions)) {
    byId(id).onclick = () => {
      if (byId(id).ariaDisabled !== "true") act();
    };
  }
  byId("channel").onchange = ({ target }) => changeView({ channel: target.value || undefined });
  for (const button of document.querySelectorAll("[data-saves]")) {
    const { saves, topic } = button.dataset;
    button.onclick = () => {
      const names = namesOf(byId("sensor").contains(button) ? view : { sensor: view.sensor });
      saveFigure(saves, topic ? [...names, topic] : names);
    };
  }

  chart.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) changeView({ range: confine(chart.layout.xaxis.range.map(fromAxis), view.sensor) });
  });
  chart.on("plotly_doubleclick", showAll);
  chart.on("plotly_click", ({ points }) => {
    const number = points.find((point) => point.customdata)?.customdata;
    if (number) changeView({ incident: number, range: undefined });
  });
}

async function start() {
  showSummary();
  watchFigures();
  addEventListener("hashchange", showAddress);
  while (!view) await showAddress(); // the first may be overtaken, and the controls need a chart
  connectControls();
}

start();
