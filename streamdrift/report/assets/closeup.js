// One window up close: its findings and numbers, and the controls that step through the windows.
"use strict";

const STATUSES = { ok: "no drift", drift: "drift", insufficient_data: "too few rows" };

function openCloseup(changes) {
  choose(changes);
  revealCloseup();
}

function revealCloseup() {
  $("closeup").querySelector("h2").focus({ preventScroll: true });
  $("closeup").scrollIntoView();
}

async function drawCloseup() {
  const shown = chosen();
  const shares = await view.shares(shown.feature, shown.position);
  const now = chosen();
  if (["position", "feature", "segment"].some((part) => now[part] !== shown[part])) return; // The reader moved on.
  describeWindow(now);
  describeSegment(now);
  describeFeature(now);
  await Promise.all([drawPair(now.finding), drawDistribution(now, shares)]);
}

function link(text, key, wanted) {
  const made = Object.assign(element("a", text), { href: addressOf(wanted) });
  made.dataset.key = key;
  return made;
}

function describeWindow({ position, finding: current, absent }) {
  const { name, status, provisional, facts, findings, message, caveats = [], effects = [] } = view.windows[position];
  Object.assign($("window"), { max: view.windows.length - 1, value: position, ariaValueText: name });
  // A button that is really disabled would drop the keyboard's focus.
  $("previous").ariaDisabled = position === 0;
  $("next").ariaDisabled = position === view.windows.length - 1;
  $("window-name").textContent = name[0].toUpperCase() + name.slice(1);
  $("window-status").textContent = STATUSES[status] + (provisional ? ", not final" : "");
  $("window-status").className = `tag ${status}`;
  $("window-message").textContent = message ?? "";
  const missed = absent ? [`The window in the address, ${choice.window}, is not on this page.`] : [];
  refill($("window-caveats"), listItems([...missed, ...caveats]));

  const item = (finding, number) => {
    if (finding.feature === null && finding.segment === null) return finding.text;
    const made = link(finding.text, number, named(position, finding.feature, finding.segment, number));
    if (finding === current) made.ariaCurrent = "true";
    return made;
  };
  refill($("window-findings"), listItems(findings.map(item)));
  const parts = effects.map(([feature, effect]) => [
    link(`Effect of ${view.names[feature]}`, feature, named(position, feature)),
    effect,
  ]);
  refill($("window-effects"), definitions(parts));
  refill($("window-facts"), definitions(facts));
}

function describeSegment({ position, segment }) {
  const described = view.windows[position].segments?.[segment];
  const verdict = described && STATUSES[described.status] + (described.new ? ", not in the reference" : "");
  const facts = [[`Where ${view.segmentBy} is ${view.segments[segment]}`, verdict ?? "no figures in this window"]];
  $("segment").value = segment ?? "";
  refill($("segment-facts"), segment === null ? [] : definitions([...facts, ...(described?.facts ?? [])]));
}

function describeFeature({ position, feature, segment }) {
  const facts = [];
  if (feature < view.ranking.length && segment === null) {
    const { flagged, distance, missing } = view.cell(feature, position);
    if (flagged) facts.push("flagged");
    if (distance !== null && view.windows[position].status !== "insufficient_data") facts.push(`distance ${distance.toFixed(3)}`);
    if (missing) facts.push(`${(100 * missing).toFixed(1)}% missing`);
  }
  Object.assign($("feature"), { value: feature, title: view.names[feature] });
  $("feature-facts").textContent = facts.join(" · ");
}

// The options are replaced only if they changed, since that closes an open list.
function listChoices() {
  refill($("feature"), view.names.map((name, at) => new Option(name, at)));
  const segments = view.segments.map((name, at) => new Option(`${view.segmentBy}: ${name}`, at));
  refill($("segment"), [new Option("All rows", ""), ...segments]);
  $("segment").hidden = !segments.length;
}

const windowAt = (position) => ({ window: view.windows[position].key, finding: null });

function step(by) {
  const position = chosen().position + by;
  if (position in view.windows) choose(windowAt(position));
}

function chooseFromLists() {
  const { feature, segment } = named(0, $("feature").value, $("segment").value || null);
  choose({ feature, segment, finding: null });
}

$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
// A drag draws every window that it passes, and only the last one enters the browser's history.
$("window").oninput = () => {
  choice = { ...choice, ...windowAt($("window").valueAsNumber) };
  drawCloseup();
};
$("window").onchange = () => choose(windowAt($("window").valueAsNumber));
$("feature").onchange = $("segment").onchange = chooseFromLists;
$("latest")?.addEventListener("click", () => choose({ window: null, finding: null }));
