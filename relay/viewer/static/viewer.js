// Every page is whole without this. It only fetches the same page again, and swaps its marked parts in.
const slider = document.querySelector("#at");
let wanted = null;
let busy = false;

async function show(url) {
  wanted = url;
  if (busy) return;
  busy = true;
  while (wanted) {
    const next = wanted;
    wanted = null;
    const text = await fetch(next).then((response) => response.text(), () => "");
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const old of document.querySelectorAll("[data-swap]")) swap(old, page.getElementById(old.id));
    if (slider && !wanted) {
      slider.max = document.querySelector("#summary").dataset.seq;
      if (!new URL(next).searchParams.has("at")) slider.value = slider.max;
    }
  }
  busy = false;
}

function swap(old, fresh) {
  if (!fresh || fresh.outerHTML === old.outerHTML) return;
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  old.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

function scrub() {
  const url = new URL(location);
  // At the end, the page follows the run again.
  if (slider.value === slider.max) url.searchParams.delete("at");
  else url.searchParams.set("at", slider.value);
  history.replaceState(null, "", url);
  show(url.href);
}

if (slider) {
  slider.addEventListener("input", scrub);
  addEventListener("keydown", (event) => {
    const step = { "[": -1, "]": 1 }[event.key];
    if (!step || event.ctrlKey || event.metaKey) return;
    slider.stepUp(step);
    scrub();
  });
  const run = document.querySelector("[data-run]").dataset.run;
  new EventSource(`/api/runs/${run}/stream?after=${slider.max}`).onmessage = () => show(location.href);
}

if (document.querySelector("[data-poll]")) setInterval(() => document.hidden || show(location.href), 2000);
