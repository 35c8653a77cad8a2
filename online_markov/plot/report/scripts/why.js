// Fills in the section about the chosen incident: its story, its channels, and what made it odd.

const contributionTable = new Table("contributions");

// `incident` is undefined when none is chosen.
function showWhy(incident) {
  byId("why").hidden = !incident;
  if (incident) {
    byId("why-title").textContent = `Incident ${incident.number}: ${incident.reason}.`;
    byId("story").textContent = incident.story;
    byId("why-note").textContent = incident.why.note;
    contributionTable.fill(incident.contributions.map((cells) => ({ cells })));
  }
  showFigure("density", incident?.why.powers && (() => densityFigure(incident.why)));
}

// The empty figure of density.py, filled with one incident's numbers.
function densityFigure({ powers, range, ticks, title, place, label }) {
  const { data, layout } = structuredClone(summary.densityFigure);
  for (const trace of data) trace.y = powers[trace.meta].map((power) => 10 ** power);
  Object.assign(layout.xaxis, { range, ...ticks });
  layout.xaxis.title.text = title;
  Object.assign(layout.shapes[0], { x0: place, x1: place });
  Object.assign(layout.annotations[0], { x: place, text: label, xanchor: 2 * place > range[1] ? "right" : "left" });
  return { data, layout };
}
