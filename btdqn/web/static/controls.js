// The controls that the app declares: placing them, reading them, and leading from a message to one.
import { api, byId, element, showList } from "./page.js";

export const declared = await api("controls");
const controls = [];
const settings = () => controls.filter(({ group }) => group === "settings");

function inputFor({ kind, choices, hint }) {
  if (kind === "path") return element("select");
  if (choices.length) return element("select", {}, new Option(hint || "default", ""), ...choices.map(([value, word]) => new Option(word, value)));
  return element("input", kind === "bool" ? { type: "checkbox" } : { placeholder: hint, autocomplete: "off", spellcheck: false });
}

function place(slot, about) {
  const input = Object.assign(inputFor(about), { name: about.name, id: `${slot.dataset.controls}-${about.name}` });
  const label = element("label", { htmlFor: input.id }, about.label), chosen = element("div");
  const box = input.type === "checkbox" ? element("div", {}, element("div", { className: "tick" }, input, label)) : element("div", {}, label, input, chosen);
  const meaning = element("p", { className: "muted", id: `${input.id}-meaning`, hidden: !slot.closest("details") }, about.meaning);
  input.setAttribute("aria-describedby", meaning.id);
  if (meaning.hidden) box.title = about.meaning;
  if (about.kind === "path" && about.repeated) input.onchange = () => choose(input, chosen);
  box.append(meaning);
  slot.append(box);
  controls.push({ ...about, group: slot.dataset.controls, input, box, chosen });
}

// A menu of several sources lists each choice under it, until that is unticked.
function choose(menu, chosen) {
  const tick = element("input", { type: "checkbox", checked: true, value: menu.value });
  const row = element("label", { className: "tick" }, tick, menu.value);
  tick.onchange = () => {
    menu.focus();
    row.remove();
    countChanges();
  };
  if (menu.value && ![...chosen.children].some(other => other.textContent === menu.value)) chosen.append(row);
  menu.value = "";
}

function valueOf({ kind, repeated, percent, input, chosen }) {
  if (input.type === "checkbox") return input.checked;
  if (kind === "path" && repeated) return chosen.children.length ? [...chosen.children].map(row => row.textContent) : undefined;
  const text = kind === "path" ? input.value : input.value.trim();
  return text && percent && !/%$|^(none|null)$/i.test(text) ? `${text}%` : text || undefined;
}

const controlsOf = form => controls.filter(({ input }) => input.form === form);
// Jobs of one form share a control, unless they mean different things by its name.
const sameAs = one => other => one.name === other.name && one.label === other.label;

export function valuesOf(form, group) {
  return Object.fromEntries(controlsOf(form).filter(one => declared.groups[group].some(sameAs(one))).map(one => [one.name, valueOf(one)]));
}

// A fold that is shut still tells how many of its controls are set.
function countChanges() {
  for (const fold of document.querySelectorAll("details:has([data-controls])")) {
    const changed = controls.filter(one => fold.contains(one.box) && valueOf(one)).length;
    fold.firstElementChild.dataset.note = changed ? `${changed} set` : "";
  }
}

export function showDefaults(preset) {
  const values = { ...declared.presets[""], ...declared.presets[preset] };
  for (const { name, input } of settings()) {
    if (input.options) input.options[0].text = name in values ? `default: ${values[name]}` : "default";
    else input.placeholder = values[name] || "default";
  }
}

export function offerSources(names) {
  for (const { input, repeated } of controls.filter(({ kind }) => kind === "path")) {
    // One that was chosen stays so if its file goes, and the job is refused instead of running without it.
    const offered = [...new Set(["", ...names, input.value])];
    showList(input, offered, String, name => new Option(name || (repeated ? "add a file or folder" : "none"), name));
  }
}

function lookUp() {
  const words = byId("look-up").value.toLowerCase().split(/\s+/).filter(Boolean), inList = ({ box }) => byId("settings").contains(box);
  const found = settings().filter(({ name, label, meaning }) => words.every(word => `${name} ${label} ${meaning}`.toLowerCase().includes(word)));
  for (const one of settings().filter(inList)) one.box.hidden = !found.includes(one);
  const above = found.filter(one => words.length && !inList(one)).map(({ label, meaning }) => `“${label}”, above: ${meaning}`);
  byId("found").replaceChildren(...found.length ? linked(above.join(" "), document.forms.train) : ["No setting has these words."]);
}

// A message's text, in which each quoted label leads to its control: that of `form`, if several have the label.
export function linked(text, form) {
  return text.split(/(“[^”]+”)/).filter(Boolean).map(part => {
    const named = controls.filter(({ label }) => part === `“${label}”` || part.startsWith(`“${label}: `));
    const { input } = named.find(({ input }) => input.form === form) ?? named[0] ?? {};
    return input ? element("a", { href: `#${input.id}`, onclick: event => reveal(event, input) }, part) : part;
  });
}

function reveal(event, input) {
  event.preventDefault();
  byId("look-up").value = "";
  lookUp();
  input.closest("details")?.setAttribute("open", "");
  input.focus();
}

for (const slot of ["[data-names]", "[data-controls]:not([data-names])"].flatMap(kind => [...document.querySelectorAll(kind)])) {
  const placed = controlsOf(slot.closest("form"));
  const names = slot.dataset.names?.split(" ");
  for (const about of declared.groups[slot.dataset.controls]) if (names?.includes(about.name) ?? !placed.some(sameAs(about))) place(slot, about);
}
document.addEventListener("change", countChanges);
byId("look-up").oninput = lookUp;
byId("look-up").onkeydown = event => { if (event.key === "Enter") event.preventDefault(); };  // it would start training
