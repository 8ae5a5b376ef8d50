// Keeps the page current: fetches it again, and changes only the nodes that differ, so that what
// the reader has unfolded, typed, scrolled or focused stays as it is.
"use strict";

const PAUSE_MS = 3000;
const DEADLINE_MS = 15000;
const STATES = { live: "live", paused: "paused while text is selected", offline: "offline" };
const badge = document.getElementById("live");
const main = document.querySelector("main");
const foldsClicked = new WeakSet();
let shown = main.innerHTML;
let reached = true;

const selecting = () => !getSelection().isCollapsed;

function showState() {
  const state = !reached ? "offline" : selecting() ? "paused" : "live";
  if (badge.className !== state) [badge.className, badge.textContent] = [state, STATES[state]];
}

const keyOf = (node) => node.dataset?.key;
const within = (node, selector) => [...(node.querySelectorAll?.(selector) ?? [])];
const unfoldedIn = (node) =>
  within(node, "details[open]").filter((fold) => foldsClicked.has(fold));

// What shows an old node and a fresh one to be the same, the surest first. A node with a
// `data-key` matches by that alone.
const LIKENESSES = [
  (node) => (keyOf(node) === undefined ? [] : [keyOf(node)]),
  (node) => (keyOf(node) === undefined ? within(node, ":scope > h2").map((h) => h.textContent) : []),
  (node) => (keyOf(node) === undefined ? within(node, "[data-key]").map(keyOf) : []),
  (node) => (keyOf(node) === undefined ? [node.getAttribute?.("class") ?? ""] : []),
];

// Returns, for each fresh node that has one, its old counterpart.
function pair(olds, freshes) {
  const pairs = new Map();
  const free = new Set(olds);
  for (const likeness of LIKENESSES) {
    const marks = (node) => likeness(node).map((mark) => `${node.nodeName} ${mark}`);
    const marked = new Map();
    for (const old of free) {
      for (const mark of marks(old)) (marked.get(mark) ?? marked.set(mark, []).get(mark)).push(old);
    }
    for (const fresh of freshes.filter((node) => !pairs.has(node))) {
      const old = marks(fresh).flatMap((mark) => marked.get(mark) ?? []).find((n) => free.has(n));
      if (old && free.delete(old)) pairs.set(fresh, old);
    }
  }
  return pairs;
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  patchAttributes(old, fresh);
  const pairs = pair([...old.children], [...fresh.children]);
  const paired = new Set(pairs.values());
  for (const child of [...old.childNodes].filter((node) => !paired.has(node))) {
    // A row that has left the list stays for as long as the reader has it unfolded.
    if (keyOf(child) !== undefined && unfoldedIn(child).length) child.classList.add("kept");
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const node = pairs.get(child) ?? child;
    if (node !== child) {
      patch(node, child);
      while (next && !paired.has(next)) next = next.nextSibling;
    }
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function inView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Patches `main`, and scrolls so that what is being read does not move on the screen.
function update(fresh) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const read = [focused, ...unfoldedIn(main)].find((node) => node && inView(node));
  const top = read?.getBoundingClientRect().top;
  patch(main, fresh);
  if (focused?.isConnected) focused.focus({ preventScroll: true });
  document.body.style.minHeight = "";
  if (read?.isConnected) {
    const to = read.getBoundingClientRect().top + scrollY - top;
    document.body.style.minHeight = `${to + innerHeight}px`;
    scrollTo(scrollX, to);
  }
}

async function refresh() {
  // Unlike `location.href`, this never holds a login, which `fetch` would refuse.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, {
    headers: { Accept: "text/html" },
    signal: AbortSignal.timeout(DEADLINE_MS),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh || response.status >= 500) throw new Error(`HTTP ${response.status}`);
  if (!selecting() && (fresh.innerHTML !== shown || main.querySelector(".kept"))) {
    shown = fresh.innerHTML;
    document.title = page.title;
    update(fresh);
  }
}

async function keepCurrent() {
  if (!document.hidden) reached = await refresh().then(() => true, () => false);
  showState();
  setTimeout(keepCurrent, PAUSE_MS);
}

main.addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  if (summary) foldsClicked.add(summary.parentElement);
});
document.addEventListener("selectionchange", showState);
showState();
setTimeout(keepCurrent, PAUSE_MS);
