// Pages work without this script. It adds live updates, local times, keys and marks on words that differ.
"use strict";

const POLL_MILLISECONDS = 2000;
const title = document.title;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function span(seconds) {
  const [size, unit] = seconds >= 172800 ? [86400, "days"] : seconds >= 7200 ? [3600, "h"] : seconds >= 60 ? [60, "min"] : [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function showTimes() {
  for (const time of all("time[data-as]")) {
    const moment = new Date(time.dateTime);
    const ahead = (moment - Date.now()) / 1000;
    time.title ||= moment.toLocaleString("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
    const text = {
      date: time.title,
      left: ahead > 0 ? `${span(ahead)} left` : "expired",
      ago: ahead > -60 ? "just now" : `${span(-ahead)} ago`,
    }[time.dataset.as];
    if (time.textContent !== text) time.textContent = text;
  }
}

async function fetchText(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function showWaiting() {
  const count = Number(await fetchText("/waiting"));
  Object.assign(document.getElementById("waiting-count"), { textContent: count, hidden: !count });
  document.title = count ? `(${count}) ${title}` : title;
}

// A live region is replaced only when its state has changed, so that what a person is typing stays.
async function refresh(region) {
  const page = new DOMParser().parseFromString(await fetchText(location.href), "text/html");
  const fresh = page.getElementById(region.id);
  if (!fresh || fresh.dataset.live === region.dataset.live) return;
  const focused = document.activeElement.id;
  for (const details of all("details[id]", region)) page.getElementById(details.id)?.toggleAttribute("open", details.open);
  region.replaceWith(fresh);
  document.getElementById(focused)?.focus({ preventScroll: true });
  showTimes();
  markDifferences();
}

async function poll(isFirst) {
  try {
    // A hidden tab keeps only its count current, which its title shows.
    const regions = isFirst || document.hidden ? [] : all("[data-polls]");
    await Promise.all([showWaiting(), ...regions.map(refresh)]);
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(poll, POLL_MILLISECONDS, false);
}

// Marks what lies between the words with which both texts begin and end.
function markPair(elements, skipped = 0) {
  if (elements.length !== 2 || elements.some((each) => each.children.length)) return;
  const [a, b] = elements.map((each) => each.textContent.slice(skipped).match(/[\p{L}\p{M}\p{N}]+|[^]/gu) ?? []);
  const most = Math.min(a.length, b.length);
  let head = 0, tail = 0;
  while (head < most && a[head] === b[head]) head++;
  while (head + tail < most && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  if (head + tail < 2) return;
  [a, b].forEach((words, side) => {
    const range = new Range();
    range.setStart(elements[side].firstChild, skipped + words.slice(0, head).join("").length);
    range.setEnd(elements[side].firstChild, skipped + words.slice(0, words.length - tail).join("").length);
    if (!range.collapsed) range.surroundContents(document.createElement("mark"));
  });
}

function markDifferences() {
  for (const added of all(".diff :not(.removed) + .removed + .added")) markPair([added.previousSibling, added], 1);
  for (const part of ["detail", "result"]) markPair(all(`.parts [data-compared=${part}]`));
}

// By position and not by letter, so that the keys also work while a Korean input method is on.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const control = all("[data-key]").find((each) => each.dataset.key === event.code);
  const step = { KeyJ: 1, KeyK: -1 }[event.code];
  if (control) {
    if (!event.repeat) control.click();
  } else if (step) {
    const rows = all("[data-row]");
    rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
  }
});

document.addEventListener("change", (event) => event.target.closest("[data-submit-on-change]")?.requestSubmit());

document.addEventListener("input", (event) => {
  const button = document.querySelector("[data-if-edited]");
  if (!button || !event.target.matches("[data-edit]")) return;
  button.dataset.plain ||= button.lastChild.textContent;
  const isEdited = all("[data-edit]").some((field) => field.value !== field.defaultValue);
  button.lastChild.textContent = isEdited ? button.dataset.ifEdited : button.dataset.plain;
});

showTimes();
markDifferences();
setInterval(showTimes, 1000);
if (document.getElementById("waiting-count")) poll(true);
