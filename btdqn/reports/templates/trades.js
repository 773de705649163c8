const ROWS = 15;
const formatted = options => new Intl.NumberFormat("en", options).format;
const price = formatted({ minimumSignificantDigits: 6, maximumSignificantDigits: 6 });
const cents = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
const COLUMNS = {
  entry_time: ["Entry", String],
  side: ["Side", side => side === "long" ? "\u25b2 long" : "\u25bc short"],
  return: ["Return", formatted({ ...cents, signDisplay: "exceptZero", style: "percent" })],
  profit: ["Profit", formatted({ ...cents, signDisplay: "exceptZero" })],
  asset: ["Asset", String],
  exit_time: ["Exit", String],
  bars: ["Bars", formatted()],
  size: ["Units", price],
  entry_price: ["Entry price", price],
  exit_price: ["Exit price", price],
  fees: ["Fees", formatted(cents)],
  interest: ["Interest", formatted(cents)],
};

function button(label, onclick) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick });
}

function showTrade(entry, exit, bars) {
  const [from, to] = [entry, exit].map(time => Date.parse(time.length > 10 ? `${time.replace(" ", "T")}Z` : time));
  const margin = Math.max((to - from) / 2, 30 * (to - from) / Math.max(bars, 1)) || 864e5;
  const range = [from - margin, to + margin].map(time => new Date(time).toISOString().slice(0, 19).replace("T", " "));
  Plotly.relayout(marketChart, { "xaxis.range": range });
  marketChart.scrollIntoView({ block: "center" });
}

function listTrades(table) {
  const trades = JSON.parse(document.getElementById("trade-data").textContent), order = [...trades.side.keys()];
  const [previous, next, place] = document.getElementById("pager").children;
  const columns = Object.entries(COLUMNS).filter(([key]) => key in trades);
  let first = 0;

  function show(from) {
    first = from;
    table.tBodies[0].replaceChildren();
    for (const trade of order.slice(first, first + ROWS)) {
      const row = table.tBodies[0].insertRow();
      for (const [key, [, format]] of columns) {
        const cell = row.insertCell(), value = trades[key][trade];
        const zoom = () => showTrade(value, trades.exit_time[trade], trades.bars[trade]);
        if (key === "entry_time") cell.append(button(value, zoom));
        else cell.append(key === "exit_time" && trades.open[trade] ? "still open" : format(value));
        if (key === "side") cell.className = value === "long" ? "gain" : "loss";
        if (key === "profit" || key === "return") cell.className = value > 0 ? "gain" : "loss";
      }
    }
    place.textContent = `${first + 1} to ${Math.min(first + ROWS, order.length)} of ${formatted()(order.length)}`;
    previous.disabled = first === 0;
    next.disabled = first + ROWS >= order.length;
  }

  function sort(key, heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1, values = trades[key];
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    order.sort((a, b) => sign * ((values[a] > values[b]) - (values[a] < values[b])));
    show(0);
  }

  for (const [key, [label]] of columns) {
    const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
    heading.append(button(label, () => sort(key, heading)));
  }
  previous.onclick = () => show(first - ROWS);
  next.onclick = () => show(first + ROWS);
  sort("entry_time", table.tHead.rows[0].cells[0]);
}

document.querySelectorAll("#trade-list").forEach(listTrades);
