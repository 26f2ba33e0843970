// Charts as SVG. Text only ever goes in as a text node, so a case's name cannot become markup.
"use strict";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const spell = (value) => value.toLocaleString("en", { maximumSignificantDigits: 5 });
const colour = (index) => `var(--series-${index % 8})`;

function roundTicks(low, high) {
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: count + 1 }, (_, index) => (first + index) * step + 0);
}

// A sample holds until the next, so lines are drawn as steps. A null leaves a gap.
function stepPath(points, x, y) {
  const moves = points.map(([at, value], index) => {
    if (value === null) return "";
    const joined = index > 0 && points[index - 1][1] !== null;
    return joined ? `H${x(at)}V${y(value)}` : `M${x(at)} ${y(value)}h0.1`;
  });
  return moves.join("");
}

// Each band lies between the sum of those below it and that sum with its own values.
function stackedPaths(lines, x, y) {
  let floor = lines[0].map(([at]) => [at, 0]);
  return lines.map((line, index) => {
    const ceiling = line.map(([at, value], point) => [at, floor[point][1] + value]);
    const outline = [...ceiling, ...floor.reverse()].map(([at, value]) => `${x(at)} ${y(value)}`);
    floor = ceiling;
    return svg("path", { d: `M${outline.join("L")}Z`, style: `fill: ${colour(index)}; fill-opacity: 0.85` });
  });
}

function lineChart(title, plot, xLabel, xNames) {
  const [left, right, top, bottom] = [52, 408, 20, 172];
  const lines = plot.lines.map((line) => line.ys.map((value, index) => [line.xs ? line.xs[index] : index, value]));
  const points = lines.flat();
  const totals = () => lines[0].map((_, point) => lines.reduce((sum, line) => sum + line[point][1], 0));
  const values = plot.stacked ? totals() : points.map(([, value]) => value ?? 0);
  const yTicks = roundTicks(Math.min(0, ...values), Math.max(0, ...values));
  const end = (xNames.length ? xNames.length - 1 : Math.max(...points.map(([at]) => at))) || 1;
  const x = (at) => (left + ((right - left) * at) / end).toFixed(1);
  const y = (value) => (bottom - ((bottom - top) * (value - yTicks[0])) / (yTicks.at(-1) - yTicks[0])).toFixed(1);

  const chart = svg("svg", { viewBox: "0 0 420 206", role: "img", "aria-label": `${title}: ${plot.y_label}` });
  const label = (text, atX, atY, anchor) => chart.append(svg("text", { x: atX, y: atY, "text-anchor": anchor }, text));
  for (const tick of yTicks) {
    chart.append(svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
    label(spell(tick), left - 6, +y(tick) + 4, "end");
  }
  if (xNames.length) {
    label(xNames[0], left, bottom + 15, "start");
    label(xNames.at(-1), right, bottom + 15, "end");
  } else {
    for (const tick of roundTicks(0, end)) if (tick <= end) label(spell(tick), x(tick), bottom + 15, "middle");
  }
  label(plot.y_label, 0, 10, "start");
  label(xLabel, (left + right) / 2, bottom + 30, "middle");
  if (plot.stacked) {
    chart.append(...stackedPaths(lines, x, y));
  } else {
    // Later lines are thinner, so that equal ones all show.
    lines.forEach((line, index) => {
      const style = `stroke: ${colour(index)}; stroke-width: ${Math.max(1, 2.6 - index)}`;
      chart.append(svg("path", { d: stepPath(line, x, y), style }));
    });
  }
  for (const at of plot.marks) chart.append(svg("line", { class: "mark", x1: x(at), x2: x(at), y1: top, y2: bottom }));

  const legend = html("div", { class: "legend" });
  const readOut = (at) => {
    const entries = plot.lines.map((line, index) => {
      const value = at === null || at > lines[index].at(-1)[0] ? null : lines[index].findLast(([from]) => from <= at)?.[1];
      const text = `\u25A0 ${line.name}${value == null ? "" : " " + spell(value)}`;
      return html("span", { style: `color: ${colour(index)}` }, text);
    });
    legend.replaceChildren(...entries, at === null ? "" : (xNames[at] ?? `at ${spell(at)} ${xLabel}`));
  };
  chart.onpointermove = (event) => {
    const share = ((event.offsetX * 420) / chart.clientWidth - left) / (right - left);
    const at = end * Math.min(1, Math.max(0, share));
    readOut(xNames.length || plot.stacked ? Math.round(at) : at);
  };
  chart.onpointerleave = () => readOut(null);
  readOut(null);
  const caption = html("figcaption", { title }, title);
  // A stack's long legend goes beside it, where a read-out that wraps does not move the chart.
  return plot.stacked ? html("figure", { class: "stacked" }, caption, chart, legend) : html("figure", {}, caption, legend, chart);
}

// Each bar is [name, value, the value as text].
function barChart(title, bars) {
  const longest = Math.max(...bars.map(([name]) => name.length));
  const widest = Math.max(...bars.map(([, , text]) => text.length));
  const [left, right, pitch] = [Math.min(290, 16 + 6.5 * longest), 590 - 8 * widest, 19];
  const values = bars.map(([, value]) => value);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const x = (value) => left + ((right - left) * (value - low)) / (high - low || 1);
  const height = bars.length * pitch + 6;
  const chart = svg("svg", { viewBox: `0 0 600 ${height}`, role: "img", "aria-label": title });
  bars.forEach(([name, value, text], index) => {
    const y = 4 + index * pitch;
    const short = name.length > 46 ? `${name.slice(0, 22)}\u2026${name.slice(-23)}` : name;
    const box = { x: x(Math.min(0, value)), y, width: Math.abs(x(value) - x(0)), height: pitch - 6 };
    chart.append(
      svg("text", { x: left - 8, y: y + 10, "text-anchor": "end" }, short, svg("title", {}, name)),
      svg("rect", { ...box, style: `fill: ${colour(value > 0 ? 1 : 0)}` }),
      svg("text", { x: x(Math.max(0, value)) + 5, y: y + 10 }, text),
    );
  });
  chart.append(svg("line", { class: "grid", x1: x(0), x2: x(0), y1: 0, y2: height }));
  return html("figure", { class: "bars" }, html("figcaption", {}, title), chart);
}
