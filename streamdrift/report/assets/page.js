// Draws all the figures, and keeps them in step with the address.
"use strict";

let drawnZoom = null;
const zoomInAddress = () => `${choice.from} ${choice.to}`;

async function show(packed) {
  const first = view === null;
  view = await unpack(packed);
  for (const section of document.querySelectorAll("[data-figure]")) {
    section.hidden = !(section.dataset.figure in view.figures);
  }
  $("closeup").hidden = !view.windows.length;
  listChoices();
  await drawTrends();
  if (view.windows.length) await drawCloseup();
  if (first && (choice.window || choice.feature)) revealCloseup();
  document.body.dataset.ready = "true";
}

function drawTrends() {
  drawnZoom = zoomInAddress();
  $("zoom-out").hidden = !choice.from;
  return Promise.all(Object.keys(view.figures).map(drawTrend));
}

addEventListener("hashchange", async () => {
  choice = readAddress();
  if (!view?.windows.length) return;
  await drawCloseup();
  if (drawnZoom !== zoomInAddress()) drawTrends();
  else for (const name in view.figures) Plotly.relayout(name, { shapes: shapes(name) });
});

// A link to a window keeps the zoom, and brings the close-up into view.
document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#window=']");
  if (!target || !view || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const wanted = Object.fromEntries(new URLSearchParams(target.hash.slice(1)));
  choose({ window: null, feature: null, segment: null, finding: null, ...wanted });
  if (!$("closeup").contains(target)) revealCloseup();
});
$("zoom-out").onclick = () => choose({ from: null, to: null });

if ($("data")) show(JSON.parse($("data").textContent));
