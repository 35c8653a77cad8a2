// Tables that sort, and whose rows lead to views. A cell is its text, or [text, a number to sort by].
// Headings are buttons and rows hold links, so the keyboard works on them without any handler of ours.

const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });
const STRIP_STEPS = 1000; // as in overview.py
// Letters that Unicode does not split into a plain letter and an accent.
const PLAIN_LETTERS = { Æ: "AE", Đ: "D", Ł: "L", Ø: "O", Œ: "OE" };

class Table {
  constructor(id) {
    this.element = byId(id);
    this.headings = [...this.element.tHead.rows[0].cells];
    this.rows = [];
    this.headings.forEach((heading, column) => {
      if (heading.matches(".strip")) return;
      heading.replaceChildren(element("button", heading.textContent));
      heading.onclick = () => this.sortBy(column);
    });
  }

  // Each row is { cells }, and may have an `id` to be chosen by, an `address` to lead to, and a `strip`.
  fill(rows) {
    this.rows = rows.map((row) => ({ ...row, line: this.makeLine(row) }));
    for (const heading of this.headings) heading.ariaSort = null;
    this.element.tBodies[0].replaceChildren(...this.rows.map((row) => row.line));
    this.element.hidden = !rows.length;
    this.element.parentElement.scrollTo(0, 0);
  }

  makeLine({ cells, address, strip }) {
    const line = element("tr");
    this.headings.forEach((heading, column) => {
      let content = heading.matches(".strip") ? drawStrip(strip) : textOf(cells[column]);
      if (address && heading.matches(".link")) content = Object.assign(element("a", content), { href: address });
      const cell = line.appendChild(element("td", content));
      cell.className = heading.className;
      cell.dataset.heading = heading.textContent;
    });
    if (address) {
      line.className = "linked";
      line.onclick = (event) => follow(address, event);
    }
    return line;
  }

  sortBy(column) {
    const sign = this.headings[column].ariaSort === "ascending" ? -1 : 1;
    for (const heading of this.headings) heading.ariaSort = null;
    this.headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
    const sorted = [...this.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], sign));
    this.element.tBodies[0].append(...sorted.map((row) => row.line));
    this.element.parentElement.scrollTo(0, 0);
  }

  // Highlight the row with this id, if there is one, and scroll the table, but not the page, to it.
  choose(id) {
    for (const row of this.rows) {
      const chosen = id !== undefined && row.id === id;
      if (chosen && !row.line.matches(".chosen")) scrollWithin(this.element.parentElement, row.line);
      row.line.classList.toggle("chosen", chosen);
      row.line.ariaCurrent = chosen ? "true" : null;
    }
  }

  // Show only the rows whose `column` has every word of the query. Returns how many there are.
  filter(column, query) {
    const words = plain(query).split(/\s+/);
    for (const row of this.rows) {
      const text = plain(textOf(row.cells[column]));
      row.line.hidden = !words.every((word) => text.includes(word));
    }
    return this.rows.filter((row) => !row.line.hidden).length;
  }
}

const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const orderOf = (cell) => (Array.isArray(cell) ? cell[1] : cell || null);

// Blank cells come last in either direction.
function compareCells(first, second, sign) {
  const [a, b] = [orderOf(first), orderOf(second)];
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : NATURAL_ORDER.compare(a, b));
}

// Text without case or accents.
function plain(text) {
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase();
  return [...unaccented].map((letter) => PLAIN_LETTERS[letter] ?? letter).join("");
}

// A click anywhere on a row follows its link, unless it asks for a new tab or ends a selection of text.
function follow(address, event) {
  const endsSelection = !getSelection().isCollapsed && event.target.contains(getSelection().anchorNode);
  if (event.ctrlKey || event.metaKey || event.shiftKey || endsSelection) return;
  event.preventDefault();
  goTo(address);
}

function scrollWithin(box, line) {
  const { top, bottom } = line.getBoundingClientRect();
  const frame = box.getBoundingClientRect();
  if (top < frame.top || bottom > frame.bottom) box.scrollTop += top - frame.top - frame.height / 3;
}

// A small timeline of the whole log. `strip` has a list of ranges for each class of mark.
function drawStrip(strip) {
  const picture = svgElement("svg", { viewBox: `0 0 ${STRIP_STEPS} 1`, preserveAspectRatio: "none" });
  picture.ariaHidden = "true";
  for (const [kind, ranges] of Object.entries(strip)) {
    const outline = ranges.map(([start, end]) => `M${start} 0V1H${end}V0Z`).join("");
    if (outline) picture.append(svgElement("path", { class: kind, d: outline }));
  }
  return picture;
}
