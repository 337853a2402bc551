// Building elements, and wording numbers. Strings only ever become text nodes: nothing here parses markup.

const byId = (id) => document.getElementById(id);

/** `element("td.figure", "text", child)`. Arrays are flattened; null, false and "" are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

function link(href, ...children) {
  return Object.assign(element("a", children), { href });
}

function button(text, onclick, properties = {}) {
  return Object.assign(element("button", text), { type: "button", onclick }, properties);
}

function table(rows) {
  return element("table", element("tbody", rows.map((cells) => element("tr", cells.map((cell) => element("td", cell))))));
}

function folded(title, open, ...children) {
  return Object.assign(element("details", element("summary", title), children), { open });
}

function badge(run, mark) {
  const sign = element("span.sign", run.marks[mark].sign);
  sign.setAttribute("aria-hidden", "true");
  return element(`span.badge.${mark}`, sign, run.marks[mark].word);
}

const joined = (...parts) => parts.filter(Boolean).join(" · ");
const showCount = (count) => count.toLocaleString("en");
const showShare = (share) => `${Math.round(share * 100)}%`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function showSize(bytes) {
  const mebibytes = bytes / 2 ** 20;
  return Math.abs(mebibytes) < 1024 ? `${+mebibytes.toFixed(1)}M` : `${+(mebibytes / 1024).toFixed(1)}G`;
}

function showDuration(seconds) {
  if (seconds >= 60) return showMoment(seconds, 0);
  if (seconds >= 0.9995) return `${seconds.toPrecision(3)}s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)}ms`;
}

/** Seconds since the run began, as 4.25s, 2m04.25s or 1h02m04.25s. */
function showMoment(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals);
  if (rounded < 60) return `${rest}s`;
  const minutes = Math.floor(rounded / 60);
  const large = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}`;
  return `${large}m${rounded % 60 < 10 ? "0" : ""}${rest}s`;
}
