// Keeps the page current by fetching it again. The server does all the rendering, filtering and escaping.
"use strict";

const REFRESH_MS = 5000;
const TYPING_MS = 120;
const PATIENCE_MS = 10000;

let timer;
let latest = 0;

function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (document.hidden) return;
  const request = ++latest;
  const page = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((reply) => reply.text())
    .then((text) => new DOMParser().parseFromString(text, "text/html"))
    .catch(() => null);
  if (request !== latest) return;
  const ours = Boolean(page?.getElementById("notices")); // a proxy's error page is no answer
  document.getElementById("offline").hidden = ours;
  if (ours) {
    document.title = page.title;
    for (const part of document.querySelectorAll("[data-live]")) replace(part, page.getElementById(part.id));
  }
  refreshIn(REFRESH_MS);
}

// Whoever is copying text, tabbing through links or scrolling sideways keeps their place.
function replace(part, fresh) {
  const selection = getSelection();
  if (part.isEqualNode(fresh) || (!selection.isCollapsed && part.contains(selection.anchorNode))) return;
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const scrollers = () => [part, ...part.querySelectorAll(".scroll")];
  const offsets = scrollers().map((box) => box.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  scrollers().forEach((box, index) => offsets[index] && (box.scrollLeft = offsets[index]));
  if (focused) part.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

document.getElementById("filter")?.addEventListener("input", (event) => {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(event.currentTarget))}`);
  refreshIn(TYPING_MS);
});
document.addEventListener("visibilitychange", refresh);
refreshIn(REFRESH_MS);
