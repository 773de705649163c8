// The table of runs.
import { byId, element, listed, percent, showList } from "./page.js";

export const reportLink = (run, label) => element("a", { href: `/report?${new URLSearchParams({ run })}`, target: "_blank" }, label);
export const tickedRuns = () => new FormData(document.forms.reports).getAll("run");

function runRow(run, checked) {
  const tick = element("input", { type: "checkbox", name: "run", value: run.name, checked, ariaLabel: run.name });
  const cell = (className, label, ...content) => {
    const made = element("td", { className }, ...content);
    made.dataset.label = label;  // on a narrow screen the table has no head
    return made;
  };
  const named = name => cell("", "", element("div", { className: "tick" }, tick, name));
  if (run.resumable) return element("tr", {}, named(run.name), Object.assign(cell("muted", "", run.resumable), { colSpan: 6 }));
  const [earned, held] = run.shown;
  return element(
    "tr", {},
    named(reportLink(run.name, run.name)),
    cell(run.tone, "", run.verdict),
    cell("number", "Return", earned),
    cell("number", "Benchmark", held, run.benchmark_asset ? element("div", { className: "muted" }, run.benchmark_asset) : ""),
    cell("number", "Fee", percent(run.fee, { maximumFractionDigits: 4 })),
    cell("", "Assets", listed(run.assets, "asset")),
    cell("period", "Period", `${run.start.slice(0, 10)} to ${run.end.slice(0, 10)}`),
  );
}

export function showRuns(runs) {
  const ticked = tickedRuns();
  showList(byId("runs"), runs, ({ name }) => name, run => runRow(run, ticked.includes(run.name)));
}
