// The list of jobs.
import { linked } from "./controls.js";
import { api, byId, element, listed, post, showList } from "./page.js";
import { checkedAssets, orders } from "./results.js";
import { reportLink } from "./runs.js";

const TITLES = { check: "Check", train: "Train on", run: "Walk forward on", tune: "Tune on", backtest: "Backtest on", decide: "Orders for" };
const LOST = "The app stopped answering while this ran. If it left no result, start it again.";
const keyOf = job => `${job.id}-${job.started}`;  // an app that was started again uses the same numbers
const jobs = new Map(), asked = new Map();
const isRunning = job => job?.state === "running";

function line({ tone, headline, text }, form) {
  return element("p", { className: tone ? `verdict ${tone}` : "" }, ...(headline ? [element("b", {}, headline), " "] : []), ...linked(text, form));
}

function jobRow(job, refresh) {
  const names = job.data.map(name => name === "." ? "the app's folder" : name), form = document.querySelector(`form button[value=${job.kind}]`).form;
  const head = element("header", {}, element("span", { className: "label" }, job.state), element("b", {}, `${TITLES[job.kind]} ${listed(names, "file")}${job.agent ? `, with ${job.agent}` : ""}`));
  const row = element("article", { className: `job ${job.state}`, id: `job-${keyOf(job)}` }, head);
  if (isRunning(job)) {
    const onclick = () => api(`jobs/${job.id}`, { method: "DELETE" }).then(refresh, refresh);
    head.append(element("button", { onclick }, "Cancel"));
    row.append(element("progress"), element("p", { className: "muted", ariaLive: "off" }));
    return row;
  }
  if (job.output) head.append(job.kind === "train" ? element("span", { className: "muted" }, job.output) : reportLink(job.output, "Open the report"));
  const lines = job.shown?.lines ?? [{ text: job.message ?? "" }];
  row.append(...lines.map(one => line(one, form)));
  if (job.assets) row.append(checkedAssets(job.assets, job.shown.previews, lines.length > 0));
  if (job.decision) row.append(...orders(job.decision, job.shown.csv));
  return row;
}

// Returns the jobs that have ended since the last call. A running one that the app does not list is lost.
export async function updateJobs(ask) {
  const ended = [], running = [...jobs.values()].filter(isRunning);
  let briefs = [];
  try {
    briefs = await ask("jobs?brief=true");
  } finally {
    for (const job of running) if (!briefs.some(brief => keyOf(brief) === keyOf(job))) Object.assign(job, { state: "lost", message: LOST });
  }
  for (const brief of briefs) {
    const old = jobs.get(keyOf(brief)), job = old?.state === brief.state ? Object.assign(old, brief) : await ask(`jobs/${brief.id}`);
    jobs.set(keyOf(job), job);
    if (old && old !== job && job.output) ended.push(job);
  }
  return ended;
}

// Returns whether any is running.
export function showJobs(refresh) {
  const all = [...jobs.values()].sort((a, b) => b.started - a.started), running = all.filter(isRunning);
  showList(byId("jobs"), all, keyOf, job => jobRow(job, refresh), job => job.state);
  for (const job of running) {
    const bar = byId(`job-${keyOf(job)}`).querySelector("progress");
    if (job.total) bar.value = job.done / job.total;
    else bar.removeAttribute("value");
    bar.nextSibling.textContent = job.stage + (job.total ? `: ${job.done} of ${job.total}` : "");
  }
  return running.length > 0;
}

// The same job is not started again while it is being sent or is running.
export async function startJob(spec) {
  const text = JSON.stringify(spec);
  if (asked.get(text) === "sending" || isRunning(jobs.get(asked.get(text)))) return;
  asked.set(text, "sending");
  try {
    const job = await post("jobs", spec);
    if (!jobs.has(keyOf(job))) jobs.set(keyOf(job), job);
    asked.set(text, keyOf(job));
  } catch (error) {
    asked.delete(text);
    throw error;
  }
}
