// Pages work without this script. It adds live updates, drafts, local times, keys and marks on words that differ.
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
  if (!response.ok) throw new Error(response.statusText, { cause: response.status });
  return response.text();
}

async function showWaiting() {
  const count = Number(await fetchText("/waiting"));
  Object.assign(document.getElementById("waiting-count"), { textContent: count, hidden: !count });
  document.title = count ? `(${count}) ${title}` : title;
}

const FIELDS = "form :is(input, textarea, select)[name], [form][name]:not(button)";
const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const keyOf = (field) => (field.type === "radio" ? `${field.name}=${field.value}` : field.name);
const DRAFT = `draft:${location.pathname}`;
let isComposing = false;

// What a person has changed in these fields.
function typedIn(fields) {
  const isChanged = (field) => (isTick(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue);
  const changed = fields.filter((field) => !["hidden", "password"].includes(field.type) && (isChanged(field) || "changed" in field.dataset));
  return Object.fromEntries(changed.map((field) => [keyOf(field), isTick(field) ? field.checked : field.value]));
}

// Text whose field is gone, as when someone else has answered the ticket, is shown so that it can be copied.
function putBack(typed) {
  const fields = all(FIELDS), homeless = [];
  for (const [key, value] of Object.entries(typed)) {
    const field = fields.find((each) => keyOf(each) === key);
    if (field) field[isTick(field) ? "checked" : "value"] = value;
    else if (typeof value === "string" && value.trim()) homeless.push(value);
    field?.closest("details")?.toggleAttribute("open", true);
  }
  const unsent = document.getElementById("unsent");
  if (homeless.length) Object.assign(unsent, { hidden: false }).querySelector("pre").textContent = homeless.join("\n\n");
  showWhetherEdited();
}

// A draft lasts until the server has taken its form, through a reload or a sign-in. It stays in this tab.
function keepDraft(isSent = false) {
  const typed = typedIn(all(FIELDS).filter((field) => field.form?.method === "post"));
  if (Object.keys(typed).length) sessionStorage.setItem(DRAFT, JSON.stringify(typed));
  else sessionStorage.removeItem(DRAFT);
  if (isSent) sessionStorage.setItem("sent", DRAFT);
}

function takeUpDraft() {
  if (!("refusal" in document.body.dataset)) sessionStorage.removeItem(sessionStorage.getItem("sent"));
  sessionStorage.removeItem("sent");
  if (!document.body.classList.contains("app")) return;
  putBack(JSON.parse(sessionStorage.getItem(DRAFT) ?? "{}"));
  keepDraft();
}

function showWhetherEdited() {
  const button = document.querySelector("[data-if-edited]");
  if (!button) return;
  button.dataset.plain ||= button.lastChild.textContent;
  const isEdited = Object.keys(typedIn(all("[data-edit]"))).length > 0;
  button.lastChild.textContent = isEdited ? button.dataset.ifEdited : button.dataset.plain;
}

const linksLike = (link) => all("a[href]").filter((each) => each.href === link.href);

// A live region is replaced only when its state has changed, and never in the middle of a Korean syllable.
async function refresh(region) {
  const page = new DOMParser().parseFromString(await fetchText(location.href), "text/html");
  const fresh = page.getElementById(region.id);
  if (!fresh || fresh.dataset.live === region.dataset.live || isComposing) return;
  const focused = document.activeElement, typed = typedIn(all(FIELDS, region));
  const { selectionStart, selectionEnd } = focused, place = linksLike(focused).indexOf(focused);
  for (const details of all("details[id]", region)) page.getElementById(details.id)?.toggleAttribute("open", details.open);
  region.replaceWith(fresh);
  putBack(typed);
  const twin = focused.name ? all(FIELDS).find((field) => keyOf(field) === keyOf(focused)) : document.getElementById(focused.id);
  (twin ?? linksLike(focused)[place])?.focus({ preventScroll: true });
  if (typeof selectionStart === "number") twin?.setSelectionRange(selectionStart, selectionEnd);
  showTimes();
  markDifferences();
}

function showStale(reason) {
  for (const notice of all("[data-stale]")) notice.hidden = notice.dataset.stale !== reason;
}

async function poll(isFirst) {
  try {
    // A hidden tab keeps only its count current, which its title shows.
    const regions = isFirst || document.hidden ? [] : all("[data-polls]");
    await Promise.all([showWaiting(), ...regions.map(refresh)]);
    showStale(null);
  } catch (error) {
    showStale({ 401: "signed-out", 404: "removed" }[error.cause] ?? "offline");
  }
  setTimeout(poll, POLL_MILLISECONDS, false);
}

// Marks what lies between the words with which both texts begin and end.
function markPair(elements, skipped = 0) {
  if (elements.length !== 2 || elements.some((each) => each.children.length || !each.firstChild)) return;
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
  for (const pair of all("[data-pair]")) {
    for (const part of ["detail", "result", "value"]) markPair(all(`[data-compared=${part}]`, pair));
  }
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

document.addEventListener("compositionstart", () => (isComposing = true));
document.addEventListener("compositionend", () => (isComposing = false));

document.addEventListener("input", () => {
  if (!document.body.classList.contains("app")) return;
  showWhetherEdited();
  keepDraft();
});

document.addEventListener("submit", (event) => {
  if (event.target.matches(".person")) sessionStorage.clear();
  else if (event.target.method === "post" && document.body.classList.contains("app")) keepDraft(true);
});

// The answer to a form is in the history as a POST, which Back cannot show and a reload would send again.
if ("posted" in document.body.dataset) history.replaceState(null, "", document.body.dataset.posted || location.href);
takeUpDraft();
showTimes();
markDifferences();
setInterval(showTimes, 1000);
if (document.getElementById("waiting-count")) poll(true);
