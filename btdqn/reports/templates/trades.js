const ROWS = 15;
const formatted = options => new Intl.NumberFormat("en", options).format;
const price = formatted({ minimumSignificantDigits: 6, maximumSignificantDigits: 6 });
const cents = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
const COLUMNS = {  // a heading that depends on the task comes with the table
  entry_time: ["Entry", String],
  side: ["Side", side => side === "long" ? "\u25b2 long" : "\u25bc short"],
  return: ["Return", formatted({ ...cents, signDisplay: "exceptZero", style: "percent" })],
  profit: ["Profit", formatted({ ...cents, signDisplay: "exceptZero" })],
  asset: ["Asset", String],
  exit_time: ["Exit", String],
  bars: ["Bars", formatted()],
  size: [null, price],
  entry_price: [null, price],
  exit_price: [null, price],
  fees: ["Fees", formatted(cents)],
  interest: ["Interest", formatted(cents)],
};

function button(label, onclick) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick });
}

function reasonsOf(trade) {
  const parts = { "Q-values": trade.q_values, "Weighed most": trade.reasons };
  return Object.entries(parts).filter(([, text]) => text).map(([label, text]) => `${label}: ${text}.`).join(" ");
}

function showOnChart(trade) {
  const chart = charts.find(own => own.figure.layout.meta === "market");
  const asset = chart.picker ? PACK.assets.findIndex(own => own.name === trade.asset) : null;
  const [side, gain, profit] = ["side", "return", "profit"].map(key => COLUMNS[key][1](trade[key]));
  const span = `${trade.entry_time} ${trade.open ? "and still open" : `to ${trade.exit_time}`}`;
  const text = `${side} ${trade.asset}, from ${span}: ${profit} (${gain}). Its fills are ringed. ${reasonsOf(trade)}`;
  chart.show({ range: [CLOCK[trade.first_row], CLOCK[trade.last_row]], asset, trade: { ...trade, text } });
  chart.card.scrollIntoView();
}

// Returns what shows every trade with its reasons, or again a page of them.
function listTrades(table) {
  const trades = JSON.parse(document.getElementById("trade-data").textContent), order = [...trades.side.keys()];
  const [previous, next, place] = document.getElementById("pager").children;
  const columns = Object.entries(COLUMNS).filter(([key]) => key in trades);
  let first = 0;

  function rowsOf(number, withReasons) {
    const trade = Object.fromEntries(Object.entries(trades).map(([key, values]) => [key, values[number]]));
    const row = document.createElement("tr");
    for (const [key, [, format]] of columns) {
      const cell = row.insertCell(), value = trade[key];
      if (key === "entry_time") cell.append(button(value, () => showOnChart(trade)));
      else cell.append(key === "exit_time" && trade.open ? "still open" : format(value));
      if (key === "side") cell.className = value === "long" ? "gain" : "loss";
      if (key === "profit" || key === "return") cell.className = value > 0 ? "gain" : "loss";
    }
    if (!withReasons || !reasonsOf(trade)) return [row];
    const below = document.createElement("tr");
    Object.assign(below.insertCell(), { textContent: reasonsOf(trade), colSpan: columns.length, className: "prose muted" });
    return [row, below];
  }

  function show(from, all = false) {
    first = from;
    const shown = all ? order : order.slice(first, first + ROWS);
    table.tBodies[0].replaceChildren(...shown.flatMap(number => rowsOf(number, all)));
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

  for (const [key, [usual]] of columns) {
    const label = usual ?? JSON.parse(table.dataset.headings)[key];
    const heading = table.tHead.rows[0].appendChild(document.createElement("th"));
    const zone = key.endsWith("_time") && table.dataset.zone;
    heading.append(button(zone ? `${label} (${zone})` : label, () => sort(key, heading)));
  }
  previous.onclick = () => show(first - ROWS);
  next.onclick = () => show(first + ROWS);
  sort("entry_time", table.tHead.rows[0].cells[0]);
  return all => show(first, all);
}

const [showTrades] = [...document.querySelectorAll("#trade-list")].map(listTrades);
