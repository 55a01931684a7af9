// The close-up's figures. Each is one of closeups.py, into which this puts a window's values.
"use strict";

// From this share of values beyond the reference's range, the bins no longer tell the effect.
const EXTRAPOLATED = 0.1;

const total = (values) => values.reduce((sum, each) => sum + each, 0);

function drawDistribution({ position, feature, segment }, wholeShares) {
  const { data, layout } = structuredClone(view.distributions[feature]);
  const { status, rebased, segments, tails: wholeTails } = view.windows[position];
  const { widths, concept } = layout.meta;
  const [reference, observed, raises, lowers] = data;
  const fill = (bars, values) =>
    Object.assign(bars, { customdata: values, y: values.map((value, bin) => value / widths[bin]) });

  const notes = [];
  const own = segments?.[segment]?.features[feature];
  const shares = own ? own.counts.map((count) => count / (total(own.counts) || 1)) : wholeShares;
  const tails = own?.tails ?? wholeTails?.[feature] ?? [];
  if (own) {
    const usual = view.segmentShares[segment][feature];
    if (usual) fill(reference, usual);
    rename(reference, usual ? "Reference, this segment" : "Reference, all rows");
    rename(observed, "Window, this segment");
  } else if (segment !== null) {
    notes.push("These are all the window's rows. A segment keeps its own only for what moved when it drifted.");
  }
  if (rebased) {
    rename(reference, reference.name.replace("Reference", "Fitted reference"));
    notes.push("This window was judged against an accepted or rolling baseline, not against the fitted reference in grey.");
  }
  if (!shares.some(Boolean)) notes.push("Every value is missing in this window.");
  refill($("distribution-notes"), listItems(notes));

  const outside = total(tails.map(([, share]) => share));
  const comparable = !own && !rebased && status !== "insufficient_data" && outside < EXTRAPOLATED;
  if (concept && comparable && shares.some(Boolean)) {
    const effect = shares.map((share, bin) => concept[bin] * (share - reference.customdata[bin]));
    fill(raises, effect.map((each) => Math.max(each, 0)));
    fill(lowers, effect.map((each) => Math.min(each, 0)));
  } else if (concept) {
    dropEffects(data, layout);
  }
  fill(observed, moveTails(shares, tails, layout));
  return drawAfresh("distribution", data, layout);
}

function rename(bars, name) {
  Object.assign(bars, { name, hovertemplate: bars.hovertemplate.replace(bars.name, name) });
}

function dropEffects(data, layout) {
  data.length = 2;
  delete layout.yaxis2;
  Object.assign(layout, { annotations: [], height: 320 });
  layout.yaxis.domain = [0, 1];
  layout.xaxis.anchor = "y";
}

// Gives the values beyond the reference's range bars of their own. Returns the shares that are left.
function moveTails(shares, tails, layout) {
  const inside = [...shares];
  for (const [side, share, text] of tails) {
    const { width, edge, bar, note } = layout.meta.tails[side];
    const bin = side * (inside.length - 1);
    inside[bin] = Math.max(0, inside[bin] - share);
    layout.xaxis.domain[side] = edge;
    layout.shapes.push({ ...bar, y1: share / width });
    layout.annotations.push({ ...note, y: share / width, text });
  }
  return inside;
}

function drawPair(finding) {
  $("joint").hidden = !finding?.pair;
  if (!finding?.pair) return null;
  const [number, thousandths] = finding.pair;
  const { data, layout } = structuredClone(view.pairs[number]);
  data[1].z = thousandths.map((row) => row.map((each) => each / 1000));
  return drawAfresh("pair", data, layout);
}

function drawAfresh(name, data, layout) {
  $(name).style.height = `${layout.height}px`;
  return Plotly.newPlot(name, data, { ...layout, dragmode: false }, CONFIG);
}
