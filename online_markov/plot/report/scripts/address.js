// The view lives in the address, so that reloading, Back and a copied link all work.
// A view is { key, incident, channel, range }, and any of those may be undefined.

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [from, to] = ["from", "to"].map((name) => (fields.get(name) ? fromAxis(fields.get(name)) : NaN));
  return {
    key: fields.get("sensor") ?? undefined,
    incident: fields.has("incident") ? Number(fields.get("incident")) : undefined,
    channel: fields.get("channel") ?? undefined,
    range: from < to ? [from, to] : undefined,
  };
}

function addressOf({ key, incident, channel, range }) {
  const fields = {
    sensor: summary.ranking.length > 1 ? key : undefined,
    incident,
    channel,
    from: range && toAxis(range[0]),
    to: range && toAxis(range[1]),
  };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return "#" + new URLSearchParams(given).toString().replaceAll("%3A", ":");
}

// An empty address would scroll the page to its top, so the whole view has a name of its own.
function goTo(address) {
  const before = location.hash;
  location.hash = address === "#" ? "#all" : address;
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
  else document.body.ariaBusy = "true";
}
