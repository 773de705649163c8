// What a check and a decision show.
import { linked } from "./controls.js";
import { counted, element, percent } from "./page.js";

const WIDTH = 300, HEIGHT = 100;  // of the chart's own coordinates
const number = (value, options) => value?.toLocaleString("en", options) ?? "-";
const figure = value => number(value, { maximumSignificantDigits: 7, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

function table(headings, ...bodies) {
  const rowOf = (tag, cells) => element("tr", {}, ...cells.map((cell, n) => element(tag, { className: n ? "number" : "" }, cell)));
  const head = element("thead", {}, rowOf("th", headings));
  return element("div", { className: "scroll" }, element("table", {}, head, ...bodies.map(rows => element("tbody", {}, ...rows.map(cells => rowOf("td", cells))))));
}

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function chart({ name, bars }, outline) {
  const closes = outline.map(([, close]) => close), low = Math.min(...closes), high = Math.max(...closes);
  const points = outline.map(([row, close]) => `${WIDTH * row / (bars - 1 || 1)},${high > low ? HEIGHT * (high - close) / (high - low) : HEIGHT / 2}`);
  const about = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `The closes of ${name}` };
  const caption = element("figcaption", { className: "muted" }, `Closes, between ${figure(low)} and ${figure(high)}`);
  return element("figure", {}, drawn("svg", about, drawn("polyline", { points: points.join(" ") })), caption);
}

function checkedAsset(asset, { lines, columns, rows, outline }) {
  const readAs = Object.entries(asset.read_as).map(([field, label]) => element("li", {}, element("b", {}, label), ` as ${field}`));
  const ends = rows.map(end => end.map(([time, ...values]) => [time, ...values.map(figure)]));
  return element(
    "div", { className: "asset" },
    ...lines.map(text => element("p", {}, ...linked(text))),
    element("ul", { className: "read-as", ariaLabel: "How the columns were read" }, ...readAs),
    element("div", { className: "sample" }, table(columns.map((name, n) => n || !asset.zone ? name : `${name} (${asset.zone})`), ...ends), chart(asset, outline)),
  );
}

// A universe, which the job's own lines sum up, shows one asset at a time.
export function checkedAssets(assets, previews, summedUp) {
  if (!summedUp) return element("div", {}, ...assets.map((asset, n) => checkedAsset(asset, previews[n])));
  const names = assets.map(({ name, warnings }) => new Option(warnings.length ? `${name} (${counted(warnings.length, "warning")})` : name));
  const menu = element("select", {}, ...names), place = element("div");
  menu.onchange = () => place.replaceChildren(checkedAsset(assets[menu.selectedIndex], previews[menu.selectedIndex]));
  menu.onchange();
  return element("div", {}, element("label", { className: "narrow" }, "Look at ", menu), place);
}

export function orders({ time, assets }, csv) {
  const concerned = assets.filter(({ held, order }) => held || order), explained = concerned.some(({ reasons }) => reasons.length);
  const rows = concerned.map(({ asset, price, held, order, target, weight, reasons }) => [
    asset, order ? element("b", {}, `${order > 0 ? "Buy" : "Sell"} ${figure(Math.abs(order))}`) : "none",
    figure(price), figure(held), figure(target), percent(weight, { minimumFractionDigits: 1 }), ...explained ? [reasons[0]?.input ?? ""] : [],
  ]);
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  return [
    element("p", {}, element("a", { href, download: `orders-${time.slice(0, 10)}.csv` }, "Download as CSV")),
    rows.length ? table(["Asset", "Order", "Close", "Held", "Target", "Weight", ...explained ? ["Weighed most"] : []], rows) : "",
  ];
}
