// A chart keeps what it is zoomed to, and draws itself anew when that, its width or the theme changes.
const MOST_POINTS = 4000, MOST_LINES = 6;  // a high and a low for each pixel of a wide screen; more lines share theirs
const FEW_BARS = 100;  // which are wide, and need the margins that plotly leaves
const MOST_TICKED = 20, TICK_WIDTH = 160;  // between so few bars, plotly would tick at times that no bar has
const TIME_FORMATS = { 10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S" };  // by their length
const CONFIG = {
  displaylogo: false, showTips: false, doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]],
};
const DARK = matchMedia("(prefers-color-scheme: dark)"), ROOT = document.documentElement;

function darkened(key, value) {
  if (key === "colorscale") return value.map(([at, colour]) => [at, PACK.dark[colour]]);
  return key.endsWith("color") ? PACK.dark[value] ?? value : value;
}

class Chart {
  range = null;  // the first and last time in view, once zoomed
  asset = null;
  trade = null;

  constructor(element) {
    this.element = element;
    this.card = element.parentElement;
    this.picker = this.card.querySelector("select");
    this.reset = this.card.querySelector(".reset");
    this.picker?.append(...PACK.assets.map((asset, number) => new Option(asset.name, number)));
    this.picker?.addEventListener("change", ({ target }) => {
      this.show({ asset: target.value ? Number(target.value) : null, trade: null });
    });
    this.reset?.addEventListener("click", () => this.show({ range: null, asset: null, trade: null }));
    if (this.reset) followFingers(this);
  }

  get figure() {
    const dark = DARK.matches && !ROOT.classList.contains("printing");
    if (dark !== this.dark) this.parsed = JSON.parse(this.element.nextElementSibling.textContent, dark ? darkened : null);
    this.dark = dark;
    return this.parsed;
  }

  show(changes = {}) {
    Object.assign(this, changes);
    const { element, figure } = this, first = !element.data;
    const layout = { ...structuredClone(figure.layout), width: element.clientWidth };
    const data = this.reset ? this.inView(figure.data, layout) : structuredClone(figure.data);
    layout.dragmode = this.reset ? element.layout?.dragmode ?? "zoom" : false;
    const hidden = new Set(element.data?.filter(trace => trace.visible === "legendonly").map(trace => trace.name));
    for (const trace of data) if (hidden.has(trace.name)) trace.visible = "legendonly";
    const drawing = Plotly.react(element, data, layout, this.reset ? CONFIG : { displayModeBar: false });
    if (first && this.reset) element.on("plotly_relayout", () => this.follow());
    return drawing;
  }

  follow() {
    const { autorange, range } = this.element.layout.xaxis;
    this.show({ range: autorange ? null : range.map(timeValue) });
  }

  inView(traces, layout) {
    const { range, asset, trade } = this, end = CLOCK.length - 1;
    const shown = traces.filter(({ source }) => {
      return { always: true, overview: asset === null, picked: source.assets[0] === asset }[source.shown];
    });
    const view = {
      first: range ? Math.max(0, placeOf(CLOCK, range[0] + 1) - 1) : 0,
      last: range ? Math.min(end, placeOf(CLOCK, range[1])) : end,
      points: MOST_POINTS * Math.min(1, MOST_LINES / shown.filter(trace => trace.line).length),
      width: layout.width, said: new Set(), asset, trade,
    };
    const data = shown.flatMap(({ source, ...trace }) => {
      const points = VIEWS[source.kind](source, view, layout[trace.yaxis.replace("y", "yaxis")]);
      return points ? [{ ...structuredClone(trace), ...points, meta: source.kind }] : [];
    });
    if (range || end >= FEW_BARS) layout.xaxis.range = (range ?? [CLOCK[0], CLOCK[end]]).map(time => timeText(time));
    const bars = view.last - view.first + 1;
    if (bars <= MOST_TICKED) {
      const ticks = counting(view.first, view.last + 1, Math.ceil(bars * TICK_WIDTH / view.width)).map(rowText);
      Object.assign(layout.xaxis, { tickvals: ticks, ticktext: ticks });
    }
    layout.xaxis.hoverformat = TIME_FORMATS[PACK.timeLength];
    if (trade) {
      const span = { x0: rowText(trade.entry_row), x1: rowText(trade.exit_row), yref: "paper", y0: 0, y1: 1 };
      layout.shapes = [{ ...span, type: "rect", layer: "below", fillcolor: layout.font.color, opacity: 0.1, line: { width: 0 } }];
    }
    this.card.querySelector(".detail").textContent = [...view.said].join(" ");
    this.card.querySelector(".chosen").textContent = trade?.text ?? "";
    this.reset.hidden = !range && asset === null;
    if (this.picker) this.picker.value = asset ?? "";
    return data;
  }
}

const charts = [...document.querySelectorAll(".chart")].map(element => new Chart(element));

async function drawCharts() {
  for (const chart of charts) {
    await chart.show();
    await new Promise(resolve => setTimeout(resolve));  // lets the first screen show while the rest is drawn
  }
  document.body.dataset.drawn = "all";
}

DARK.addEventListener("change", () => {
  for (const chart of charts) chart.show();
});
addEventListener("resize", () => {
  for (const chart of charts) if (chart.element.layout && chart.element.layout.width !== chart.element.clientWidth) chart.show();
});
