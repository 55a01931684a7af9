// Changes to the document. Users' text reaches it only as text, or through a template that escapes.
"use strict";

const $ = (id) => document.getElementById(id);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const filledWith = new WeakMap();

// Replaces a container's content, but keeps the reader's focus and what they have unfolded. Content
// that has not changed is left alone, so that text in it stays selected.
function refill(container, content) {
  const fresh = document.createElement("div");
  if (typeof content === "string") fresh.innerHTML = content;
  else fresh.append(...content);
  if (filledWith.get(container) === fresh.innerHTML) return;
  filledWith.set(container, fresh.innerHTML);

  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  const unfolded = container.querySelector("details")?.open;
  container.replaceChildren(...fresh.childNodes);
  if (unfolded) container.querySelector("details")?.setAttribute("open", "");
  if (focused) container.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

const listItems = (texts) => texts.map((text) => element("li", text));
const definitions = (facts) => facts.map(([name, value]) => element("div", element("dt", name), element("dd", value)));
