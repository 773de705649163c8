const POLL_MS = 500, IDLE_POLL_MS = 3000;
const DEFAULT_ABOUT = "A small ensemble that trades only on evidence of an edge, and otherwise holds.";
const TITLES = { check: "Check", train: "Train on", run: "Walk forward on", backtest: "Backtest on" };
const { prices, train, backtest, reports } = document.forms;
const byId = id => document.getElementById(id);
const percent = (value, options) => value?.toLocaleString("en", { style: "percent", ...options }) ?? "-";
const gain = value => percent(value, { minimumFractionDigits: 1, signDisplay: "exceptZero" });
const listed = (names, kind) => names.length <= 8 ? names.join(", ") : `${names.length} ${kind} (${names.slice(0, 3).join(", ")} and others)`;

// Children that are strings stay text, so no name is ever read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function api(path, options) {
  const response = await fetch(`/api/${path}`, options), answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function attempt(form, work) {
  for (const old of document.querySelectorAll(".error")) old.textContent = "";
  await work().catch(error => { form.querySelector(".error").textContent = error.message; });
}

const ticked = (form, name) => new FormData(form).getAll(name);
const tick = (name, value, chosen) => element("input", { type: "checkbox", name, value, checked: chosen.includes(value) });
const reportLink = (run, label) => element("a", { href: `/report?${new URLSearchParams({ run })}`, target: "_blank" }, label);

async function showFiles(fresh = {}) {
  const { data, agents, runs } = await api("files");
  const chosen = fresh.data ?? ticked(prices, "data"), compared = ticked(reports, "run");
  byId("files").replaceChildren(...data.map(({ name, bytes }) => element(
    "label", { className: "tick" }, tick("data", name, chosen), name,
    element("span", { className: "muted" }, `${Math.ceil(bytes / 1000).toLocaleString("en")} kB`),
  )));
  const menu = backtest.elements.agent, agent = fresh.agent ?? menu.value;
  menu.replaceChildren(...agents.map(({ name }) => new Option(name, name, false, name === agent)));
  if (!agents.length) menu.append(new Option("none yet: train one", ""));
  byId("runs").replaceChildren(...runs.map(run => runRow(run, compared)));
  reports.onchange();
}

function runRow(run, compared) {
  const name = element("label", { className: "tick" }, tick("run", run.name, compared), reportLink(run.name, run.name));
  const cells = [
    name, run.verdict, gain(run.total_return), gain(run.benchmark_return), percent(run.fee, { maximumFractionDigits: 4 }),
    listed(run.assets, "assets"), `${run.start.slice(0, 10)} to ${run.end.slice(0, 10)}`,
  ];
  return element("tr", {}, ...cells.map(cell => element("td", {}, cell)));
}

// A job's row is rebuilt only when its state changes, so that its button stays under the pointer.
const jobRows = new Map();

function jobRow(job) {
  const row = element("div", { className: `job ${job.state}` });
  row.append(element("span", { className: "label" }, job.state), element("b", {}, `${TITLES[job.kind]} ${listed(job.data, "files")}`));
  if (job.state === "running") {
    const onclick = () => api(`jobs/${job.id}`, { method: "DELETE" }).finally(showJobs);
    row.append(element("button", { onclick }, "Cancel"), element("progress"), element("p", { className: "muted" }));
    return row;
  }
  if (job.output) row.append(job.kind === "train" ? job.output : reportLink(job.output, "Open the report"));
  row.append(element("p", {}, job.message ?? ""));
  return row;
}

async function showJobs() {
  const jobs = await api("jobs");
  for (const job of jobs.toReversed()) {
    const old = jobRows.get(job.id);
    if (!old || (old.matches(".running") && job.state !== "running")) {
      jobRows.set(job.id, jobRow(job));
      if (old) old.replaceWith(jobRows.get(job.id));
      else byId("jobs").prepend(jobRows.get(job.id));
      if (old && job.output) await showFiles(job.kind === "train" ? { agent: job.output } : {});
    }
    const bar = jobRows.get(job.id).querySelector("progress");
    if (!bar) continue;
    if (job.total) bar.value = job.done / job.total;
    bar.nextSibling.textContent = job.stage + (job.total ? `: ${job.done} of ${job.total}` : "");
  }
  return jobs.some(job => job.state === "running");
}

let timer;

async function poll() {
  const running = await showJobs().catch(() => null);
  // An app that was started again has other jobs under the same numbers.
  if (running !== null && !byId("offline").hidden) location.reload();
  byId("offline").hidden = running !== null;
  clearTimeout(timer);
  timer = setTimeout(poll, running ? POLL_MS : IDLE_POLL_MS);
}

function filled(form) {
  const entries = [...new FormData(form)].filter(([, value]) => value.trim());
  return Object.fromEntries(entries.map(([key, value]) => [key, value.trim() + (["fee", "slippage"].includes(key) ? "%" : "")]));
}

function trainingOptions() {
  const { preset, name, settings = "", ...own } = filled(train);
  const pairs = settings.split("\n").filter(line => line.trim()).map(line => {
    const pair = line.match(/^\s*([^=]+?)\s*=(.*)/);
    if (!pair) throw new Error(`A setting is key=value, not "${line}".`);
    return pair.slice(1);
  });
  return { preset, name, settings: { ...Object.fromEntries(pairs), ...own } };
}

async function start(kind) {
  const { data, ...reading } = filled(prices);
  if (!data) throw new Error("Tick a price file in step 1, or upload one.");
  const own = kind === "check" ? {} : kind === "backtest" ? filled(backtest) : trainingOptions();
  const body = JSON.stringify({ kind, data: ticked(prices, "data"), reading, ...own });
  await api("jobs", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  await poll();
  byId("activity").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

for (const form of [prices, train, backtest]) {
  form.onsubmit = event => {
    event.preventDefault();
    attempt(form, () => start(event.submitter.value));
  };
}

byId("upload").onchange = ({ target }) => attempt(prices, async () => {
  const data = [];
  try {
    for (const body of target.files) data.push((await api(`data/${encodeURIComponent(body.name)}`, { method: "PUT", body })).name);
  } finally {
    target.value = "";
    await showFiles(data.length ? { data } : {});
  }
});
reports.onchange = () => { byId("compare").disabled = ticked(reports, "run").length < 2; };

const presets = await api("presets"), menu = train.elements.preset;
menu.append(...presets.map(({ name }) => new Option(name)));
menu.onchange = () => { byId("about").textContent = presets[menu.selectedIndex - 1]?.about ?? DEFAULT_ABOUT; };
menu.onchange();
await Promise.all([attempt(prices, showFiles), poll()]);
