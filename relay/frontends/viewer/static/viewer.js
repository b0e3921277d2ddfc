// Every page is whole without this. It only fetches the same page again, and swaps its marked parts in.
// It polls, since a browser gives a site six connections, and each open stream would keep one.
const slider = document.querySelector("#at");
const summary = () => document.querySelector("#summary").dataset;
let wanted = null;
let busy = false;
let stale = false;

async function ask(url, seconds) {
  try {
    const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(seconds * 1000) });
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok) location.reload(); // the server's own page says what is wrong
    const text = await response.text();
    stale = false;
    return response.ok ? text : null;
  } catch {
    stale = true;
    return null;
  } finally {
    document.querySelector("#lost").hidden = !stale;
  }
}

async function show(url) {
  wanted = url;
  if (busy) return;
  busy = true;
  while (wanted) {
    const next = wanted;
    wanted = null;
    const page = new DOMParser().parseFromString((await ask(next, 60)) ?? "", "text/html");
    for (const old of document.querySelectorAll("[data-swap]")) swap(old, page.getElementById(old.id));
    if (slider && !wanted) {
      slider.max = summary().events;
      if (!new URL(next).searchParams.has("at")) slider.value = slider.max;
    }
  }
  busy = false;
}

function swap(old, fresh) {
  if (!fresh) return;
  for (const details of fresh.querySelectorAll("details[id]")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  if (fresh.isEqualNode(old)) return;
  const focused = old.contains(document.activeElement) && nameOf(document.activeElement);
  old.replaceWith(fresh);
  [...fresh.querySelectorAll("a, summary")].find((each) => nameOf(each) === focused)?.focus({ preventScroll: true });
}

function nameOf(element) {
  return element.getAttribute("href") ?? element.parentElement.id;
}

function scrub() {
  const url = new URL(location);
  // At the end, the page follows the run again.
  if (slider.value === slider.max) url.searchParams.delete("at");
  else url.searchParams.set("at", slider.value);
  history.replaceState(null, "", url);
  show(url.href);
}

async function hasMoved() {
  const pulse = JSON.parse(await ask(`/api/runs/${summary().run}/pulse`, 15));
  return pulse && (String(pulse.events) !== summary().events || pulse.status !== summary().status);
}

async function follow() {
  if (!document.hidden && (stale || !slider || (await hasMoved()))) await show(location.href);
  // A run that has ended is still watched, since an answer or an approval can wake it.
  const isLive = slider && ["running", "stopped", "queued"].includes(summary().status);
  setTimeout(follow, isLive ? 700 : 2000);
}

if (slider) {
  slider.addEventListener("input", scrub);
  addEventListener("keydown", (event) => {
    const step = { "[": -1, "]": 1 }[event.key];
    // Many keyboards need AltGr for these, which Windows reports as Ctrl and Alt.
    const isAltGr = event.getModifierState("AltGraph") || event.altKey;
    if (!step || event.metaKey || (event.ctrlKey && !isAltGr)) return;
    slider.stepUp(step);
    scrub();
  });
  document.querySelector(".keys").hidden = false;
}

if (slider || document.querySelector("#runs")) setTimeout(follow, 700);

addEventListener("pageshow", (event) => {
  // After Back, the filters must be those that gave the results, and not what was chosen next.
  document.querySelector("form.filters")?.reset();
  const isFresh = !event.persisted && performance.getEntriesByType("navigation")[0].type === "navigate";
  if (isFresh) document.querySelector(".hit[id] mark")?.scrollIntoView({ block: "center" });
});
