// What the reader has chosen to see. The page's address holds it, so that a view can be shared and
// reloaded, and Back returns to the one before. It goes by names, as places change on a live page.
"use strict";

let view = null; // What unpack.js returned.
let choice = readAddress();

function readAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function addressOf(wanted) {
  const given = Object.entries(wanted).filter(([, value]) => value !== null && value !== undefined);
  return `#${String(new URLSearchParams(given)).replaceAll("%3A", ":")}`;
}

// A change to null gives that part of the choice back to its default.
// Setting `location.hash` would scroll to the top whenever the address became empty.
function choose(changes) {
  const address = addressOf({ ...choice, ...changes });
  if (address !== location.hash) history.pushState(null, "", address);
  dispatchEvent(new Event("hashchange"));
}

// Names the window at a position, and a feature, a segment and a finding by their numbers.
const named = (position, feature = null, segment = null, finding = null) => ({
  window: view.windows[position].key,
  feature: view.names[feature] ?? null,
  segment: view.segments[segment] ?? null,
  finding,
});

const best = (items, score) => items.reduce((a, b) => (score(b) > score(a) ? b : a));
const gravity = ({ flagged, distance, missing }) => flagged + Math.max(distance ?? 0, flagged * missing);
const placeIn = (names, name) => (names.includes(name) ? names.indexOf(name) : null);

// Returns the choice as numbers, with a default for whatever it leaves open.
function chosen() {
  const wanted = view.windows.findIndex((each) => each.key === choice.window);
  const position = wanted < 0 ? view.focus : wanted;
  const { findings, segments } = view.windows[position];
  let segment = placeIn(view.segments, choice.segment);
  let feature = placeIn(view.names, choice.feature ?? (choice.window ? null : view.struck));
  if (feature === null) {
    const leading = findings.find((each) => each.feature !== null && (segment === null || each.segment === segment));
    const own = Object.keys(segments?.[segment]?.features ?? {}).map(Number);
    feature = leading?.feature ?? own[0] ?? best(view.ranking, (each) => gravity(view.cell(each, position)));
    segment ??= leading?.segment ?? null;
  }
  const finding = findings[choice.finding] ?? findings.find((each) => each.feature === feature && each.segment === segment);
  return { position, feature, segment, finding, absent: wanted < 0 && "window" in choice };
}
