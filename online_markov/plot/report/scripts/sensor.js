// Fills in the sections about one sensor, and about its chosen incident.

const incidentTable = new Table("incidents");
const stretchTable = new Table("stretches");

function showSensor(sensor) {
  const { key } = sensor;
  byId("name").textContent = sensor.name;
  byId("chart-note").textContent = sensor.chartNote;

  byId("incident-note").textContent = sensor.incidentNote;
  incidentTable.fill(
    sensor.incidents.map(({ number, cells }) => ({ id: number, cells, address: addressOf({ key, incident: number }) })),
  );
  const meanings = Object.entries(sensor.meanings);
  byId("meanings").replaceChildren(...meanings.flatMap(([reason, text]) => [element("dt", reason), element("dd", text)]));
  byId("revised").hidden = !sensor.revised;

  const stretches = sensor.stretches.filter((stretch) => stretch.listed);
  byId("outages").hidden = !stretches.length;
  stretchTable.fill(
    stretches.map(({ cells, range }) => ({ cells, address: addressOf({ key, range: rangeAround(range, sensor) }) })),
  );

  byId("heat-note").hidden = !sensor.heat;
  byId("no-heat").hidden = Boolean(sensor.heat);
  byId("rate-note").textContent = sensor.rateNote;
  showFigure("heat", sensor.heat && (() => sensor.heat));
  showFigure("calibration", sensor.calibration && (() => sensor.calibration));
}

// `incident` is undefined when none is chosen.
function showIncident(incident) {
  incidentTable.choose(incident?.number);
  byId("why").hidden = !incident;
  if (!incident) return;
  byId("why-title").textContent = `Incident ${incident.number}: ${incident.reason}.`;
  byId("story").textContent = incident.story;
}
