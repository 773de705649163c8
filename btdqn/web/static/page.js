// What every part of the page uses: making elements, keeping lists up to date, and asking the app.
export const byId = id => document.getElementById(id);
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const listed = (names, noun) => names.length <= 4 ? names.join(", ") : `${counted(names.length, noun)} (${names.slice(0, 3).join(", ")} and others)`;
export const percent = (value, options) => value?.toLocaleString("en", { style: "percent", ...options }) ?? "-";

// Children that are strings stay text, so no name is ever read as HTML.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = new WeakMap();

// One child for each item. Only those whose `version` changed are made anew, so the others keep their focus, ticks
// and selected text. The focus of one that is replaced or gone stays in its place.
export function showList(parent, items, key, make, version = JSON.stringify) {
  const old = shown.get(parent) ?? new Map(), now = new Map();
  for (const item of items) {
    const was = old.get(key(item)), state = version(item);
    now.set(key(item), was?.state === state ? was : { state, node: make(item) });
  }
  let heir;
  for (const [name, { node }] of old) {
    if (now.get(name)?.node === node) continue;
    if (node.contains(document.activeElement)) heir = now.get(name)?.node ?? parent;
    node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of now.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  shown.set(parent, now);
  if (heir) Object.assign(heir, { tabIndex: -1 }).focus({ preventScroll: true });
}

export async function api(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => { throw new Error("The app does not answer."); });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.shown ?? `The app failed with status ${response.status}. Its terminal says why.`);
  return answer;
}

export const post = (path, body) => api(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
