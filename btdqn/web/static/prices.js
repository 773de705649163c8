// The price files by folder, which of them are ticked, and uploads.
import { declared } from "./controls.js";
import { api, byId, counted, element, listed, post, showList } from "./page.js";

const MOST_UNFOLDED = 8;  // files in a folder; the list has room for about as many
const folderOf = name => name.includes("/") ? name.slice(0, name.lastIndexOf("/")) : ".";
const baseOf = name => name.slice(name.lastIndexOf("/") + 1);
const ticked = new Set();  // files, and folders that stand for all their files
let folders = new Map();

const namesIn = folder => (folders.get(folder) ?? []).map(({ name }) => name);
export const sources = () => [...folders.keys()].flatMap(folder => [folder, ...namesIn(folder)]);
export const tickedSources = () => [...folders.keys()].flatMap(folder => ticked.has(folder) ? [folder] : namesIn(folder).filter(name => ticked.has(name)));

function tickFolder(folder, on) {
  for (const name of [folder, ...namesIn(folder)]) ticked.delete(name);
  if (on) ticked.add(folder);
}

function tickFile(name, on) {
  if (!on && ticked.delete(folderOf(name))) for (const other of namesIn(folderOf(name))) ticked.add(other);
  ticked[on ? "add" : "delete"](name);
}

function row(name, text, note, tick) {
  const onchange = ({ target }) => {
    tick(name, target.checked);
    showTicks();
  };
  return element("label", { className: "tick" }, element("input", { type: "checkbox", value: name, onchange }), element("span", {}, text), note);
}

const fileRow = ({ name, bytes }) => row(name, baseOf(name), element("span", { className: "muted" }, `${Math.ceil(bytes / 1000).toLocaleString("en")} kB`), tickFile);

function folderRow(folder) {
  const files = element("div", { hidden: namesIn(folder).length > MOST_UNFOLDED });
  const onclick = () => { fold.ariaExpanded = !(files.hidden = !files.hidden); };
  const fold = element("button", { type: "button", className: "fold", ariaExpanded: !files.hidden, onclick });
  const head = element("div", {}, row(folder, folder === "." ? "The app's folder" : `${folder}/`, "", tickFolder), fold);
  return element("div", { className: "folder" }, head, files);
}

function showTicks() {
  for (const { firstChild: head, lastChild: files } of byId("files").children) {
    const whole = head.querySelector("input"), ticks = [...files.querySelectorAll("input")];
    whole.checked = ticked.has(whole.value);
    for (const tick of ticks) tick.checked = whole.checked || ticked.has(tick.value);
    const some = whole.checked ? 0 : ticks.filter(tick => tick.checked).length;
    whole.indeterminate = some > 0;
    head.lastChild.textContent = (some ? `${some} of ` : "") + counted(ticks.length, "file");
  }
}

export function showPrices(files) {
  const before = sources();
  folders = Map.groupBy(files, ({ name }) => folderOf(name));
  const now = new Set(sources());
  for (const name of before) if (!now.has(name)) ticked.delete(name);
  showList(byId("files"), [...folders.keys()], String, folderRow);
  [...folders.values()].forEach((inside, n) => showList(byId("files").children[n].lastChild, inside, ({ name }) => name, fileRow));
  showTicks();
}

// Every file is tried, and all refusals are told at the end.
async function send(files, folder, kept, notes = []) {
  const refusals = [], status = byId("uploaded");
  for (const [n, body] of files.entries()) {
    status.textContent = `Uploading ${n + 1} of ${files.length}…`;
    try {
      const { name } = await api(`data/${encodeURIComponent(body.name)}?${new URLSearchParams({ folder })}`, { method: "PUT", body });
      if (name !== `${folder}/${body.name}`) notes.push(`${body.name} is kept as ${name}.`);
      kept(name);
    } catch ({ message }) {
      refusals.push(message.includes(body.name) ? message : `${body.name}: ${message}`);
    }
  }
  status.textContent = [`Uploaded ${counted(files.length - refusals.length, "file")} to ${folder}/.`, ...notes].join("\n");
  if (refusals.length) throw new Error(refusals.join("\n"));
}

export const uploadFiles = files => send(files, "data", name => {
  // Another version of a file takes its tick, or the asset would be traded twice.
  for (const folder of folders.keys()) for (const other of namesIn(folder)) if (other !== name && baseOf(other) === baseOf(name)) tickFile(other, false);
  tickFile(name, true);
});

export async function uploadFolder(files) {
  // As on a command line, a folder's hidden files, other files and inner folders are no part of its universe.
  const isPrices = name => declared.price_files.some(ending => name.toLowerCase().endsWith(ending));
  const { true: own = [], false: rest = [] } = Object.groupBy(files, ({ webkitRelativePath: path }) => /^[^/]+\/[^.~][^/]*$/.test(path) && isPrices(path));
  if (!own.length) throw new Error("That folder has no price files of its own. Choose the one that holds them.");
  const notes = rest.length ? [`Skipped, as hidden, in inner folders or not price files: ${listed(rest.map(({ name }) => name), "file")}.`] : [];
  const { name } = await post("folders", { name: own[0].webkitRelativePath.split("/")[0] });
  await send(own, name, () => {
    ticked.clear();  // a universe is whole as it is
    ticked.add(name);
  }, notes);
}
