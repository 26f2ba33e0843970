// Sorting, filtering and paging. The charts under a table follow the rows that it shows.
const MOST_PLOTS = 6;
const MOST_BARS = 12;
const LONG_TEXT = 32;
const MOST_NEW_ROWS = 1000;  // for one click, so that the page stays quick
const FROM_ZERO = 1e300;  // stands for an infinite percentage

function linkTo(anchor, text) {
  const link = html("a", { href: `#${anchor}` }, text);
  link.onclick = () => Object.assign(document.getElementById(anchor), { open: true, hidden: false });
  return link;
}

class TableView {
  constructor(section) {
    Object.assign(this, JSON.parse(section.querySelector("script").textContent));
    this.section = section;
    this.headers = [...section.querySelectorAll(".titles th")];
    this.order = [...this.columns[0].texts.keys()];
    this.words = [];
    this.chosen = null;
    this.limit = Math.min(this.lead, this.pageRows);
    this.headers.forEach((header, index) => (header.onclick = () => this.sort(index)));
    section.querySelector(".paging button").onclick = () => {
      this.limit += this.nextRows;
      this.draw();
    };
  }

  name(row) {
    return this.columns.slice(0, this.keys).map((column) => column.texts[row]).join(" ");
  }

  filter(words) {
    // A row is of each build in whose column it has a figure.
    const text = (column, row) => (column.values ? (column.values[row] !== null && column.build) || "" : column.texts[row]);
    this.haystacks ??= this.columns[0].texts.map((_, row) =>
      this.columns.map((column) => text(column, row)).join(" ").toLowerCase());
    this.words = words;
    this.chosen = null;
    this.limit = this.words.length ? this.pageRows : Math.min(this.lead, this.pageRows);
    this.draw();
  }

  sort(index) {
    const { values, texts } = this.columns[index];
    const was = this.headers[index].getAttribute("aria-sort");
    const descending = was ? was === "ascending" : Boolean(values);
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[index].setAttribute("aria-sort", descending ? "descending" : "ascending");
    const keys = values ?? texts;
    const sign = descending ? -1 : 1;
    // What was not measured goes last either way.
    this.order.sort((a, b) => (keys[a] === null) - (keys[b] === null) || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    this.sorted = true;
    this.limit = Math.max(this.limit, this.pageRows);
    this.draw();
  }

  draw() {
    const matching = this.order.filter((row) => this.words.every((word) => this.haystacks[row].includes(word)));
    const rows = matching.slice(0, this.limit);
    this.section.querySelector("tbody").replaceChildren(...rows.map((row) => this.drawRow(row)));
    this.section.querySelector(".scroll").hidden = rows.length === 0;
    const hidden = matching.length - rows.length;
    const atFold = rows.length === this.lead && !this.words.length && !this.sorted;
    const [count, more] = this.section.querySelector(".paging").children;
    const partial = this.words.length || (hidden && rows.length);
    count.textContent = partial ? `${spell(rows.length)} of ${matching.length.toLocaleString("en")} rows` : "";
    more.hidden = hidden === 0;
    const beforeFold = rows.length < this.lead && !this.words.length && !this.sorted;
    this.nextRows = Math.min(MOST_NEW_ROWS, beforeFold ? this.lead - rows.length : hidden);
    const amount = this.nextRows.toLocaleString("en");
    const ofAll = atFold && this.nextRows < hidden ? ` of ${hidden.toLocaleString("en")}` : "";
    more.textContent = `Show ${amount}${ofAll} ${atFold ? this.rest : "more"}`;
    this.drawCharts(rows);
    this.fit();
  }

  // Headings can stay in view only if the table does not scroll sideways.
  fit() {
    const frame = this.section.querySelector(".scroll");
    const fits = frame.firstElementChild.offsetWidth <= frame.clientWidth;
    frame.classList.toggle("fits", fits);
    frame.tabIndex = fits ? -1 : 0;
  }

  drawRow(row) {
    const cells = this.columns.map((column, index) => {
      const text = column.texts[row];
      const classes = [this.headers[index].className, column.tones[row] ?? "", text.length > LONG_TEXT ? "long" : ""];
      return html("td", { class: classes.join(" ") }, column.links ? linkTo(column.links[row], text) : text);
    });
    const line = html("tr", { "data-row": row }, ...cells);
    const charted = this.plots[row]?.length ? [this, row] : this.chartedElsewhere(row);
    if (charted) {
      line.className = row === this.chosen ? "plotted chosen" : "plotted";
      line.title = "Click or press Enter to chart this row";
      line.tabIndex = 0;
      line.onkeydown = (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        line.click();
      };
      line.onclick = () => charted[0].choose(charted[1], charted[0] === this);
    }
    return line;
  }

  // Returns the table and the row that have a chart for a case which has none here.
  chartedElsewhere(row) {
    for (const view of views) {
      view.chartedRows ??= new Map(view.plots.flatMap((plots, at) => (plots.length ? [[view.name(at), at]] : [])));
      if (view.chartedRows.has(this.name(row))) return [view, view.chartedRows.get(this.name(row))];
    }
    return null;
  }

  choose(row, isOwnClick) {
    this.chosen = isOwnClick && row === this.chosen ? null : row;
    this.draw();
    if (isOwnClick) this.section.querySelector(`[data-row="${row}"]`).focus({ preventScroll: true });
    if (this.chosen !== null) this.section.querySelector(".charts").scrollIntoView({ block: "nearest" });
  }

  drawCharts(rows) {
    const plotted = this.chosen === null ? rows : [this.chosen];
    const plots = plotted.flatMap((row) => (this.plots[row] ?? []).map((plot) => [this.name(row), plot]));
    const charts = plots.slice(0, MOST_PLOTS).map(([name, plot]) => lineChart(name, plot, this.xLabel, this.xNames));
    this.section.querySelector(".charts").replaceChildren(...charts, ...this.barCharts(rows));
  }

  // A table's bars are all of memory or all percentages, so they share one scale.
  barCharts(rows) {
    const columns = this.columns.filter((column) => column.bars);
    const charts = columns.map(({ bars, values, texts }) => {
      const measured = rows.filter((row) => values[row] !== null && Math.abs(values[row]) < FROM_ZERO);
      const [size, unit] = bars.unit === "MiB" ? [2 ** 20, " MiB"] : [1, ""];
      return [bars.title, measured.slice(0, MOST_BARS).map((row) => [this.name(row), values[row] * size, texts[row] + unit])];
    });
    const drawn = charts.filter(([, bars]) => bars.some(([, value]) => value));
    const scale = drawn.length && barScale(drawn.flatMap(([, bars]) => bars), columns[0].bars.unit === "%");
    return drawn.map(([title, bars]) => barChart(title, bars, scale));
  }
}

const views = [...document.querySelectorAll("section:has(table)")].map((section) => new TableView(section));
for (const view of views) view.draw();
const filterBox = document.getElementById("filter");
filterBox.oninput = () => {
  const words = filterBox.value.toLowerCase().split(/\s+/).filter(Boolean);
  // A page that got shorter would scroll.
  document.body.style.minHeight = words.length ? `${window.scrollY + window.innerHeight}px` : "";
  for (const view of views) view.filter(words);
  for (const finding of document.querySelectorAll(".finding")) {
    finding.hidden = !words.every((word) => finding.textContent.toLowerCase().includes(word));
  }
};
// After Back, the browser puts the box's text back without an input event, and only once the page has shown.
window.onpageshow = () => setTimeout(() => filterBox.value && filterBox.oninput());
window.onresize = () => {
  document.documentElement.style.setProperty("--nav-height", `${document.querySelector("nav").offsetHeight}px`);
  for (const view of views) view.fit();
};
window.onresize();
