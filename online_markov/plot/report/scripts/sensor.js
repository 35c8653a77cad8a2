// Fills in the sections about one sensor or machine.

const incidentTable = new Table("incidents");
const stretchTable = new Table("stretches");

function showSensor(sensor) {
  const { key } = sensor;
  byId("name").textContent = sensor.name;
  byId("chart-note").textContent = sensor.chartNote;
  const choices = sensor.channels.map(({ name }) => new Option(name, name));
  byId("channel").replaceChildren(new Option("Add a channel", ""), ...choices);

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
    stretches.map(({ cells, channel, range }) => ({
      cells,
      address: addressOf({ key, channel: sensor.channels[channel]?.name, range: rangeAround(range, sensor) }),
    })),
  );

  byId("heat-note").hidden = !sensor.heat;
  byId("no-heat").textContent = sensor.noHeat;
  byId("no-heat").hidden = Boolean(sensor.heat);
  byId("rate-note").textContent = sensor.rateNote;
  showFigure("heat", sensor.heat && (() => sensor.heat));
  showFigure("calibration", sensor.calibration && (() => sensor.calibration));
}
