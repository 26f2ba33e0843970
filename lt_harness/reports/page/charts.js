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
const oneDecimal = (value) => value.toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const colour = (index) => `var(--series-${index % 8})`;

function roundTicks(low, high) {
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: count + 1 }, (_, index) => (first + index) * step + 0);
}

// A run that is named after its time, as 20270101-031700, is labelled with its month and day.
function shortNames(names) {
  const days = names.map((name) => name.replace(/^\d{4}(\d\d)(\d\d)-\d{6}.*/, "$1-$2"));
  return days.map((name) => (name.length > 24 ? `\u2026${name.slice(-23)}` : name));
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
  const maxima = plot.lines.map((line) => line.maximum ?? 0);
  const values = plot.stacked ? totals() : [...points.map(([, value]) => value ?? 0), ...maxima];
  const yTicks = roundTicks(Math.min(0, ...values), Math.max(plot.limit ?? 0, ...values));
  const end = (xNames.length ? xNames.length - 1 : Math.max(...points.map(([at]) => at))) || 1;
  const x = (at) => (left + ((right - left) * at) / end).toFixed(1);
  const y = (value) => (bottom - ((bottom - top) * (value - yTicks[0])) / (yTicks.at(-1) - yTicks[0])).toFixed(1);

  const chart = svg("svg", { viewBox: "0 0 420 206", role: "img", tabindex: 0 });
  chart.setAttribute("aria-label", `${title}: ${plot.y_label}. The arrow keys read out its values.`);
  const label = (text, atX, atY, anchor) => chart.append(svg("text", { x: atX, y: atY, "text-anchor": anchor }, text));
  for (const tick of yTicks) {
    chart.append(svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }));
    label(spell(tick), left - 6, +y(tick) + 4, "end");
  }
  if (xNames.length) {
    const names = shortNames(xNames);
    const room = Math.floor((right - left) / (14 + 6.5 * Math.max(...names.map((name) => name.length))));
    const stride = Math.ceil(names.length / Math.max(2, room));
    for (let at = names.length - 1; at >= 0; at -= stride) {
      chart.append(svg("line", { class: "axis", x1: x(at), x2: x(at), y1: bottom, y2: bottom + 4 }));
      label(names[at], Math.min(x(at), 418 - 3.2 * names[at].length), bottom + 15, "middle");
    }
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
      const { maximum } = plot.lines[index];
      if (maximum == null) return;
      const level = { x1: left, x2: right, y1: y(maximum), y2: y(maximum) };
      chart.append(svg("line", { class: "maximum", ...level, style: `stroke: ${colour(index)}` }));
    });
  }
  if (plot.limit) {
    chart.append(svg("line", { class: "mark broke limit", x1: left, x2: right, y1: y(plot.limit), y2: y(plot.limit) }));
    chart.append(svg("text", { class: "broke halo", x: right, y: y(plot.limit) - 4, "text-anchor": "end" }, "the card's memory"));
  }
  plot.marks.forEach(([at, kind], index) => {
    const side = at > end / 2 ? { x: x(at) - 4, "text-anchor": "end" } : { x: +x(at) + 4 };
    chart.append(
      svg("line", { class: `mark ${kind}`, x1: x(at), x2: x(at), y1: top, y2: bottom }),
      svg("text", { class: kind, y: plot.stacked ? top + 9 : bottom - 6 - 13 * (index % 4), ...side }, kind),
    );
  });

  const legend = html("div", { class: "legend", "aria-live": "polite" });
  let position = null;
  const unit = plot.y_label.match(/^[KMG]iB/)?.[0].replace(/^/, " ") ?? "";
  const valueAt = (index, at) =>
    at === null || at > lines[index].at(-1)[0] ? null : lines[index].findLast(([from]) => from <= at)?.[1];
  const readOut = (at) => {
    position = at;
    const entries = plot.lines.map((line, index) => {
      const value = valueAt(index, at);
      const atRest = at === null && line.maximum != null ? ` maximum ${oneDecimal(line.maximum)}` : "";
      const text = `\u25A0 ${line.name}${value == null ? atRest : " " + spell(value) + unit}`;
      return html("span", { style: `color: ${colour(index)}` }, text);
    });
    if (plot.stacked && at !== null) {
      const total = lines.reduce((sum, _, index) => sum + (valueAt(index, at) ?? 0), 0);
      entries.push(html("span", {}, `in all ${spell(total)}${unit}`));
    }
    legend.replaceChildren(...entries, at === null ? "" : (xNames[at] ?? `at ${spell(at)} ${xLabel}`));
  };
  chart.onpointermove = (event) => {
    const share = ((event.offsetX * 420) / chart.clientWidth - left) / (right - left);
    const at = end * Math.min(1, Math.max(0, share));
    readOut(xNames.length || plot.stacked ? Math.round(at) : at);
  };
  chart.onkeydown = (event) => {
    const step = xNames.length ? 1 : plot.stacked ? Math.ceil(end / 50) : end / 50;
    const from = position ?? -step;
    const at = { ArrowLeft: from - step, ArrowRight: from + step, Home: 0, End: end }[event.key];
    if (at === undefined) return;
    event.preventDefault();
    readOut(Math.min(xNames.length ? xNames.length - 1 : end, Math.max(0, at)));
  };
  chart.onpointerleave = chart.onblur = () => readOut(null);
  readOut(null);
  const caption = html("figcaption", { title }, title);
  // A stack's long legend goes beside it, where a read-out that wraps does not move the chart.
  return plot.stacked ? html("figure", { class: "stacked" }, caption, chart, legend) : html("figure", {}, caption, legend, chart);
}

// Each bar is [name, value, the value as text]. Charts that stand side by side are given one `scale`.
function barChart(title, bars, scale) {
  const [left, right, pitch] = [scale.left, 520, 19];
  const ticks = roundTicks(scale.low / scale.size, scale.high / scale.size);
  const x = (value) => left + ((right - left) * (value / scale.size - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const bottom = bars.length * pitch + 4;
  const caption = `${title}, ${scale.unit}`;
  const chart = svg("svg", { viewBox: `0 0 600 ${bottom + 18}`, role: "img", tabindex: 0 });
  chart.setAttribute("aria-label", `${caption}: ${bars.map(([name, , text]) => `${name} ${text}`).join("; ")}`);
  for (const tick of ticks) {
    const at = x(tick * scale.size);
    chart.append(
      svg("line", { class: tick ? "grid" : "axis", x1: at, x2: at, y1: 0, y2: bottom }),
      svg("text", { class: "tick", x: at, y: bottom + 13, "text-anchor": "middle" }, spell(tick)),
    );
  }
  bars.forEach(([name, value, text], index) => {
    const y = 4 + index * pitch;
    const short = name.length > 40 ? `${name.slice(0, 16)}\u2026${name.slice(-23)}` : name;
    const label = text.endsWith(" MiB") && scale.size < 2 ** 20 ? `${oneDecimal(value / scale.size)} ${scale.unit}` : text;
    const box = { x: x(Math.min(0, value)), y, width: Math.abs(x(value) - x(0)), height: pitch - 6 };
    chart.append(
      svg("text", { x: left - 8, y: y + 10, "text-anchor": "end" }, short, svg("title", {}, name)),
      svg("rect", { ...box, style: `fill: ${colour(value > 0 ? 1 : 0)}` }),
      svg("text", { x: x(Math.max(0, value)) + 5, y: y + 10 }, label),
    );
  });
  return html("figure", { class: "bars" }, html("figcaption", {}, caption), chart);
}

// `bars` are those of all the charts that share the scale. Their values are bytes or percentages.
function barScale(bars, isPercent) {
  const values = bars.map(([, value]) => value);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const left = 16 + 6.5 * Math.min(40, Math.max(...bars.map(([name]) => name.length)));
  const power = isPercent ? 0 : Math.min(4, Math.floor(Math.log2(Math.max(1, high, -low)) / 10));
  return { low, high, left, size: 1024 ** power, unit: isPercent ? "%" : ["bytes", "KiB", "MiB", "GiB", "TiB"][power] };
}
