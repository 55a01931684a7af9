// The figures over time, which Python described. They zoom together, and a click chooses a window.
"use strict";

const LEADING_ROWS = 12;
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
// On a touch screen, a drag across a figure has to scroll the page.
const DRAG = matchMedia("(pointer: coarse)").matches ? false : "zoom";

const unfolded = new Set(); // The heat maps that show all their rows.

const toAxis = (x) => (view.timed ? new Date(x).toISOString().slice(0, -1) : x);
const fromAxis = (x) => (view.timed ? Date.parse(`${x}Z`) : x);
const isHeatMap = (name) => "meta" in view.figures[name].layout;

// The chosen window, an injected fault, and the changes of baseline.
function shapes(name) {
  const upright = { xref: "x", yref: "paper", y0: 0, y1: 1 };
  const rule = (x, line) => ({ ...upright, type: "line", x0: toAxis(x), x1: toAxis(x), line });
  const early = view.x[0] + (view.x.at(-1) - view.x[0]) / 3;
  // A label lies before its mark, where the lines are still calm, if there is room.
  const label = (text, color, x, textposition) => ({
    text,
    textangle: 0,
    font: { size: 11, color },
    padding: 2,
    textposition,
    xanchor: x < early ? "left" : "right",
    yanchor: isHeatMap(name) ? "bottom" : "top",
  });
  const drawn = [rule(view.x[chosen().position], { color: "#1c2530", width: 1, dash: "dot" })];
  for (const x of view.baselines) {
    const color = "#1f7a5c";
    drawn.push({ ...rule(x, { color, width: 1 }), label: label("New baseline", color, x, "end") });
  }
  if (view.fault) {
    const [x0, x1] = view.fault.map(toAxis);
    const fill = { fillcolor: "rgba(122, 87, 168, 0.1)", line: { width: 0 } };
    const text = label("Injected fault", "#7a57a8", view.fault[0], "top left");
    drawn.push({ ...upright, type: "rect", x0, x1, ...fill, label: text });
  }
  return drawn;
}

async function drawTrend(name) {
  const plot = $(name);
  const fresh = !plot.data;
  const layout = { ...structuredClone(view.figures[name].layout), shapes: shapes(name), dragmode: DRAG };
  let { data } = view.figures[name];
  layout.legend.uirevision = name;
  if (choice.from && choice.to) layout.xaxis.range = [choice.from, choice.to];
  if (isHeatMap(name)) data = prepareHeatMap(name, data, layout);
  plot.style.height = `${layout.height}px`;
  await Plotly.react(plot, data, layout, { ...CONFIG, doubleClick: false });
  if (!fresh) return;
  plot.on("plotly_click", ({ points }) => chooseFromFigure(name, points[0]));
  plot.on("plotly_relayout", (change) => {
    const [from, to] = plot.layout.xaxis.range;
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) choose({ from, to });
  });
  if (!isHeatMap(name)) return;
  plot.on("plotly_afterplot", () => titleRows(plot));
  titleRows(plot);
  $(`all-${name}`).onclick = () => {
    if (!unfolded.delete(name)) unfolded.add(name);
    drawTrend(name);
  };
}

// Folds a long heat map, and gives each cell its row's whole name.
function prepareHeatMap(name, data, layout) {
  const { tooltips } = layout.meta;
  const all = tooltips.length;
  const foldable = all > 1.5 * LEADING_ROWS;
  const rows = foldable && !unfolded.has(name) ? LEADING_ROWS : all;
  layout.yaxis.range = [rows - 0.5, -0.5];
  layout.height -= (all - rows) * view.rowHeight;
  $(`all-${name}`).hidden = !foldable;
  $(`all-${name}`).textContent = rows < all ? `Show all ${all} ${name}` : `Show fewer ${name}`;
  return data.map((trace) => ({
    ...trace,
    z: trace.z.slice(0, rows),
    text: trace.z.slice(0, rows).map((cells, row) => cells.map(() => tooltips[row])),
    hovertemplate: trace.hovertemplate.replace("%{y}", "%{text}"),
  }));
}

// A label may be cut short, so hovering over it gives the whole name.
function titleRows(plot) {
  plot.querySelectorAll(".ytick").forEach((tick, row) => {
    const title = tick.querySelector("title") ?? document.createElementNS(tick.namespaceURI, "title");
    title.textContent = plot.layout.meta.names[row];
    tick.append(title);
  });
}

function chooseFromFigure(name, point) {
  if (point.data.xaxis === "x2") return; // A window of the reference.
  const positions = [...view.x.keys()];
  if (!isHeatMap(name)) {
    const x = fromAxis(point.data.x[point.pointIndex]);
    return openCloseup(named(best(positions, (position) => -Math.abs(view.x[position] - x))));
  }
  const [row, column] = point.pointIndex;
  const [from, to] = point.data.x.slice(column, column + 2).map(fromAxis);
  const covered = positions.filter((position) => from <= view.x[position] && view.x[position] < to);
  if (!covered.length) return;
  if (name === "segments") {
    const drifts = (position) => view.windows[position].segments?.[row]?.status === "drift";
    return openCloseup(named(best(covered, drifts), null, row));
  }
  const feature = view.ranking[row];
  openCloseup(named(best(covered, (position) => gravity(view.cell(feature, position))), feature));
}
