// Keeps a live page up to date, and says so at once when it cannot.
"use strict";

const REFRESH_MS = 2000;
// The worker answers within two seconds even while Kafka does not, so one this late is frozen.
const OVERDUE_MS = 8000;
const ABANDON_MS = 60000;
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

const { monitor } = document.body.dataset;
let version = "";
let answeredAt = Date.now();

function duration(seconds) {
  const at = UNITS.findIndex(([, size]) => seconds >= size);
  if (at < 0) return "0 s";
  const [[unit, size], [smaller, part] = []] = UNITS.slice(at);
  const rest = Math.floor((seconds % size) / part);
  return `${Math.floor(seconds / size).toLocaleString("en")} ${unit}${rest ? ` ${rest} ${smaller}` : ""}`;
}

// The worker gives ages in seconds, so they are right whatever this computer's clock says.
function showAges() {
  for (const each of document.querySelectorAll("[data-age]")) {
    const age = Number(each.dataset.age) + (Date.now() - answeredAt) / 1000;
    each.textContent = age < 0 ? `${duration(-age)} from now` : `${duration(age)} ago`;
  }
}

function aged(seconds) {
  const made = element("span");
  made.dataset.age = seconds;
  return made;
}

function setPulse(live) {
  const text = live ? "Live" : "Not live";
  if ($("pulse").textContent !== text) $("pulse").textContent = text;
  $("pulse").classList.toggle("stale", !live);
  document.body.classList.toggle("stale", !live);
}

function cannotSee(why) {
  const headline = "Cannot see: the worker does not answer";
  const lede = element("p", `${why} What follows is from `, aged(0), ".");
  lede.className = "lede";
  const verdict = Object.assign(element("section", element("h1", headline), lede), { className: "verdict blind" });
  refill($("verdict"), [verdict]);
  document.title = `⚠ ${headline} · ${monitor ?? "All monitors"}`;
  setPulse(false);
  showAges();
}

async function ask() {
  const overdue = setTimeout(cannotSee, OVERDUE_MS, "It may be frozen or overloaded.");
  // A hidden tab needs only its title, for which the worker reads no topic.
  const query = { version, ...(monitor && { monitor }), ...(document.hidden && { brief: 1 }) };
  try {
    const response = await fetch(`live/data?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(ABANDON_MS) });
    if (response.ok) return await response.json();
    cannotSee(`Its address gives the status ${response.status}.`);
  } catch {
    cannotSee("It may have stopped, or the network may be down.");
  } finally {
    clearTimeout(overdue);
  }
}

async function update(reply) {
  answeredAt = Date.now();
  document.title = reply.title;
  setPulse(reply.live);
  refill($("verdict"), reply.verdict);
  if (monitor) refill($("age"), reply.age === null ? [" · no window yet"] : [` · ${reply.aged} `, aged(reply.age)]);
  if (reply.story) refill($("story"), reply.story);
  showAges();
  if (reply.data) {
    await show(reply.data);
    ({ version } = reply);
  }
  if (!monitor || !reply.live) document.body.dataset.ready = "true";
}

async function refresh() {
  try {
    const reply = await ask();
    if (reply) await update(reply);
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}

setInterval(showAges, 1000);
refresh();
