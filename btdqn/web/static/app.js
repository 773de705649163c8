// The forms, and keeping the page in step with the app.
import { declared, linked, offerSources, showDefaults, valuesOf } from "./controls.js";
import { showJobs, startJob, updateJobs } from "./jobs.js";
import { api, byId, showList } from "./page.js";
import { showPrices, sources, tickedSources, uploadFiles, uploadFolder } from "./prices.js";
import { remove } from "./removal.js";
import { showRuns, tickedRuns } from "./runs.js";

const BUSY_POLL_MS = 500, IDLE_POLL_MS = 2000, PATIENCE_MS = 15_000;
const DEFAULT_ABOUT = "A small ensemble that trades only on evidence of an edge, and otherwise holds.";
const { prices, train, backtest, decide, reports } = document.forms;

function showAgents(agents, newest) {
  for (const { elements: { agent: menu } } of [backtest, decide]) {
    const names = agents.map(({ name }) => name), chosen = names.find(name => name === newest || name.startsWith(`${newest}/`)) ?? menu.value;
    showList(menu, names.length ? names : [""], String, name => new Option(name || "none yet: train one", name));
    if (names.includes(chosen)) menu.value = chosen;
  }
}

let timer, listedAt = -Infinity, queue = Promise.resolve();

async function update(listToo) {
  const ask = path => api(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  let answers = true;
  try {
    const ended = await updateJobs(ask);
    if (listToo || ended.length || (!document.hidden && performance.now() - listedAt >= IDLE_POLL_MS)) {
      const { data, agents, runs } = await ask("files");
      listedAt = performance.now();
      showPrices(data);
      offerSources(sources());
      showAgents(agents, ended[0]?.output);
      showRuns(runs);
    }
  } catch {
    answers = false;
  }
  byId("offline").hidden = answers;
  clearTimeout(timer);
  timer = setTimeout(() => refresh(false), showJobs(refresh) ? BUSY_POLL_MS : IDLE_POLL_MS);
}

// One at a time, so that a late answer never undoes a newer one.
const refresh = (listToo = true) => queue = queue.catch(reportError).then(() => update(listToo));

async function attempt(form, work) {
  for (const old of document.querySelectorAll(".error")) old.textContent = "";
  try {
    await work();
  } catch ({ message }) {
    form.querySelector(".error").replaceChildren(...linked(message, form));
  }
  await refresh();
}

function needed(value, advice) {
  if (!value.length) throw new Error(advice);
  return value;
}

const chosenPrices = () => needed(tickedSources(), "Tick a price file in step 1, or upload one.");
const chosenAgent = form => needed(form.elements.agent.value, "There is no agent yet. Train one in step 2.");

function specOf(form, kind) {
  const typed = name => form.elements[name]?.value.trim() || undefined;
  const spec = { kind, data: chosenPrices(), reading: valuesOf(prices, "reading"), name: typed("name"), holdings: typed("holdings") };
  if (form === prices) return spec;
  const own = form === train ? { preset: typed("preset"), settings: valuesOf(train, "settings") } : { agent: chosenAgent(form) };
  return { ...spec, ...own, ...valuesOf(form, kind) };
}

for (const form of [prices, train, backtest, decide]) {
  form.onsubmit = async event => {
    event.preventDefault();
    await attempt(form, () => startJob(specOf(form, event.submitter.value)));
    byId("jobs").scrollTop = 0;
    (form.querySelector(".error:not(:empty)") ?? byId("jobs").firstChild)?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
}

reports.onsubmit = event => {
  const count = tickedRuns().length, fits = count >= 2 && count <= declared.most_compared;
  if (!fits) event.preventDefault();
  reports.querySelector(".error").textContent = fits ? "" : `Tick from 2 to ${declared.most_compared} runs to compare them, not ${count}.`;
};

const removable = new Map([
  [prices, () => needed(tickedSources(), "Tick the files to remove.")],
  [backtest, () => [chosenAgent(backtest)]],
  [reports, () => needed(tickedRuns(), "Tick the runs to remove.")],
]);
for (const [form, names] of removable) form.querySelector(".remove").onclick = () => attempt(form, () => remove(names()));

const loadHoldings = async ([file]) => { decide.elements.holdings.value = await file.text(); };
for (const [id, take] of [["upload", uploadFiles], ["upload-folder", uploadFolder], ["load-holdings", loadHoldings]]) {
  byId(id).onchange = ({ target }) => {
    const files = [...target.files];
    target.value = "";  // so that the same file can be chosen again
    if (files.length) attempt(target.form, () => take(files));
  };
}

// The second click of a double click would land on whatever the first brought under the pointer.
document.addEventListener("click", event => {
  if (event.detail < 2 || !event.target.closest("button:not(.fold)")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

const presets = await api("presets"), menu = train.elements.preset;
menu.append(...presets.map(({ name }) => new Option(name)));
menu.onchange = () => {
  byId("about").textContent = presets[menu.selectedIndex - 1]?.about ?? DEFAULT_ABOUT;
  showDefaults(menu.value);
};
menu.onchange();
await refresh();
document.body.dataset.ready = true;
