// Sorting, filtering and paging. The charts under a table follow the rows that it shows.
const MOST_PLOTS = 6;
const MOST_BARS = 12;
const LONG_TEXT = 44;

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
      this.limit += Math.max(4 * this.pageRows, this.limit);
      this.draw();
    };
    this.draw();
  }

  name(row) {
    return this.columns.slice(0, this.keys).map((column) => column.texts[row]).join(" ");
  }

  filter(words) {
    this.haystacks ??= this.columns[0].texts.map((_, row) =>
      this.columns.map((column) => (column.values ? "" : column.texts[row])).join(" ").toLowerCase());
    this.words = words;
    this.limit = words.length ? this.pageRows : Math.min(this.lead, this.pageRows);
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
    more.textContent = atFold ? `Show ${hidden.toLocaleString("en")} ${this.rest}` : "Show more";
    this.drawCharts(rows);
  }

  drawRow(row) {
    const cells = this.columns.map((column, index) => {
      const text = column.texts[row];
      const classes = [this.headers[index].className, column.tones[row] ?? "", text.length > LONG_TEXT ? "long" : ""];
      return html("td", { class: classes.join(" ") }, text);
    });
    const line = html("tr", {}, ...cells);
    if (this.plots[row]?.length) {
      line.className = row === this.chosen ? "plotted chosen" : "plotted";
      line.title = "Click to chart this row";
      line.onclick = () => {
        this.chosen = row === this.chosen ? null : row;
        this.draw();
        if (this.chosen !== null) this.section.querySelector(".charts").scrollIntoView({ block: "nearest" });
      };
    }
    return line;
  }

  drawCharts(rows) {
    const plotted = rows.includes(this.chosen) ? [this.chosen] : rows;
    const plots = plotted.flatMap((row) => (this.plots[row] ?? []).map((plot) => [this.name(row), plot]));
    const charts = plots.slice(0, MOST_PLOTS).map(([name, plot]) => lineChart(name, plot, this.xLabel, this.xNames));
    for (const { bars, values, texts } of this.columns.filter((column) => column.bars)) {
      const measured = rows.filter((row) => values[row] !== null).slice(0, MOST_BARS);
      if (measured.some((row) => values[row])) {
        charts.push(barChart(bars, measured.map((row) => [this.name(row), values[row], texts[row]])));
      }
    }
    this.section.querySelector(".charts").replaceChildren(...charts);
  }
}

const views = [...document.querySelectorAll("section:has(table)")].map((section) => new TableView(section));
document.getElementById("filter").oninput = (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const view of views) view.filter(words);
  for (const finding of document.querySelectorAll(".finding")) {
    finding.hidden = !words.every((word) => finding.textContent.toLowerCase().includes(word));
  }
};
