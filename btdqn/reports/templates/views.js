// What plotly is handed of a trace: only the bars in view, and all of them once they fit. Nothing is averaged.
const PIXELS_PER_CANDLE = 4, PIXELS_PER_MARK = 8, MOST_MAPPED = 25, MOST_LABELS = 6;
const MERGES = {
  open: part => part[0],
  high: part => part.reduce((a, b) => Math.max(a, b)),
  low: part => part.reduce((a, b) => Math.min(a, b)),
  close: part => part.at(-1),
  y: part => part.reduce((a, b) => a + b),
};
// Spreads the bars that are picked evenly over any cycle. A fixed step could miss all that is held at one hour of the day.
const GOLDEN = (1 + Math.sqrt(5)) / 2;
const THINNED = "The page holds only some of these bars.";
const rounded = value => Number.isFinite(value) ? +value.toPrecision(7) : null;  // all that 32 bits hold
const amount = new Intl.NumberFormat("en", { maximumSignificantDigits: 7 }).format;
const rowTexts = [], rowText = row => rowTexts[row] ??= timeText(CLOCK[row], PACK.timeLength);

// The first place in `sorted` that is not below `value`.
function placeOf(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function counting(first, stop, step = 1) {
  return Array.from({ length: Math.max(0, Math.ceil((stop - first) / step)) }, (_, n) => first + n * step);
}

function inView(rows, view, first = view.first, last = view.last) {
  return [placeOf(rows, first), placeOf(rows, last + 1)];
}

function line(places, factor, whole, view) {
  const { rows, y } = columns(places);
  let [first, stop] = inView(rows, view);
  if (!whole && stop - first <= view.last - view.first && stop - first < view.points) view.said.add(THINNED);
  if (first > 0 && rows[first] !== view.first) first--;  // a line runs on to the edge
  if (stop < rows.length && rows[stop - 1] !== view.last) stop++;
  let kept = counting(first, stop, stop - first > view.points ? Math.ceil(2 * (stop - first) / view.points) : 1);
  if (kept.length < stop - first) {
    const extremes = kept.flatMap((start, n) => {
      let low = start, high = start;
      for (let at = start; at < (kept[n + 1] ?? stop); at++) {
        if (y[at] < y[low]) low = at;
        if (y[at] > y[high]) high = at;
      }
      return [Math.min(low, high), Math.max(low, high)];
    });
    kept = [...new Set([first, ...extremes, stop - 1])];
  }
  return { x: kept.map(at => rowText(rows[at])), y: kept.map(at => rounded(y[at] * factor)) };
}

// The latest value of a series at each of the wanted rows.
function sampled(places, wanted) {
  const { rows, y } = columns(places), values = new Float64Array(wanted.length);
  for (let n = 0, at = Math.max(0, placeOf(rows, wanted[0]) - 1); n < wanted.length; n++) {
    while (rows[at + 1] <= wanted[n]) at++;
    values[n] = y[at];
  }
  return values;
}

function growth(asset, row) {
  const [first, then] = sampled(PACK.assets[asset].close, [0, row]);
  return then / first;
}

// The bars at which holdings are drawn, and each asset's share of the equity at those.
function holdings(view) {
  if (view.holdings) return view.holdings;
  const step = Math.ceil((view.last - view.first + 1) / view.points);
  const rows = counting(view.first, view.last - step + 1, step).map((row, n) => row + Math.floor(n * GOLDEN % 1 * step));
  rows.push(view.last);
  const equity = sampled(PACK.equity, rows);
  if (step > 1) view.said.add(`Holdings are those of one bar in ${amount(step)}: zoom in for all.`);
  const shares = PACK.assets.map(asset => {
    const values = sampled(asset.units, rows);
    if (!values.some(Boolean)) return values;
    const closes = sampled(asset.close, rows);
    for (let n = 0; n < rows.length; n++) values[n] *= equity[n] > 0 ? closes[n] / equity[n] : 0;
    return values;
  });
  return view.holdings = { rows, x: rows.map(rowText), shares };
}

const VIEWS = {
  line: (source, view) => line(source.columns, 1, source.whole, view),

  price({ assets: [asset], factor }, view) {
    const { close } = PACK.assets[asset];
    return line(close, factor, column(close.rows).length === CLOCK.length, view);
  },

  bars(source, view) {
    const { rows, ...values } = columns(source.columns);
    const first = placeOf(rows, view.first + 1) - 1, stop = placeOf(rows, view.last + 1);
    let shortest = 1;  // candle that the page holds all over the view
    for (let at = first; at < stop; at++) shortest = Math.max(shortest, (rows[at + 1] ?? CLOCK.length) - rows[at]);
    const step = shortest * Math.ceil((view.last - view.first + 1) * PIXELS_PER_CANDLE / view.width / shortest);
    if (step > 1) view.said.add(step > shortest ? `Bars are merged ${amount(step)} to one: zoom in for more.` : THINNED);
    const group = at => Math.floor(rows[at] / step);
    const starts = counting(first, stop).filter(at => at === first || group(at) > group(at - 1));
    const merged = key => starts.map((at, n) => rounded(MERGES[key](values[key].subarray(at, starts[n + 1] ?? stop))));
    return { x: starts.map(at => rowText(rows[at])), ...Object.fromEntries(Object.keys(values).map(key => [key, merged(key)])) };
  },

  marks(source, view) {
    const { rows, y } = columns(source.columns), [first, stop] = inView(rows, view);
    const step = Math.max(1, Math.ceil((stop - first) * PIXELS_PER_MARK / view.width)), kept = counting(first, stop, step);
    if (step > 1) view.said.add("Only some trades are marked: zoom in for more.");
    return { x: kept.map(at => rowText(rows[at])), y: kept.map(at => rounded(y[at])) };
  },

  fills(source, view) {
    if (!view.trade) return null;
    const { rows, y, opened, closed } = columns(source.columns), { entry_row, exit_row, open } = view.trade;
    // What is closed on its first bar belongs to the trade before, and what is opened on its last to the next.
    const brief = entry_row === exit_row && !open;
    const size = at => (rows[at] < exit_row || open || brief ? opened[at] : 0) + (rows[at] > entry_row || brief ? closed[at] : 0);
    const kept = counting(...inView(rows, view, Math.max(entry_row, view.first), Math.min(exit_row, view.last))).filter(size);
    const verb = at => size(at) > 0 ? "buy" : "sell", few = kept.length <= MOST_LABELS;
    // A leg's label lies on the side away from the other leg, whose ring it could be taken for.
    const [leg] = source.label ? source.assets : [];
    const above = at => leg === undefined ? size(at) < 0 : growth(leg, rows[at]) > growth(1 - leg, rows[at]);
    const what = at => source.assets.length ? amount(Math.abs(size(at))) : source.label;
    return {
      x: kept.map(at => rowText(rows[at])),
      y: kept.map(at => rounded(y[at] * source.factor)),
      mode: few ? "markers+text" : "markers",
      text: kept.map(at => `${verb(at)} ${source.label}`.trim()),
      textposition: kept.map(at => above(at) ? "top center" : "bottom center"),
      hovertemplate: kept.map(at => `${verb(at)} ${what(at)} at ${amount(y[at])}`),
    };
  },

  holding({ assets, factor: side }, view) {
    const { rows, x, shares } = holdings(view), y = new Float64Array(rows.length);
    for (const own of assets.map(asset => shares[asset])) {
      for (let n = 0; n < y.length; n++) if (own[n] * side > 0) y[n] += own[n];
    }
    const trace = { x, y: Array.from(y, rounded) };
    if (!y.some(Boolean)) return { ...trace, hoverinfo: "skip" };
    if (assets.length > 1) return trace;
    const units = Array.from(sampled(PACK.assets[assets[0]].units, rows), own => own * side > 0 ? rounded(own) : 0);
    return { ...trace, customdata: units, hovertemplate: "%{y:.2%}, %{customdata:,.7~r} units" };
  },

  largest(source, view, axis) {
    const { rows, x, shares } = holdings(view);
    const sizes = shares.map((own, asset) => asset === view.asset ? Infinity : own.reduce((a, b) => a + Math.abs(b), 0));
    const assets = [...sizes.keys()].filter(asset => sizes[asset]).sort((a, b) => sizes[b] - sizes[a]).slice(0, MOST_MAPPED);
    const labels = assets.map(asset => PACK.assets[asset].label), y = [...assets.keys()];
    Object.assign(axis, { tickvals: y, ticktext: assets.map(asset => PACK.assets[asset].tick) });
    const z = assets.map(asset => Array.from(shares[asset], share => share || null));
    // With one more edge than cells, each runs from its bar to the next, as the layers' steps do.
    const end = CLOCK[rows.at(-1) + 1] ?? 2 * CLOCK.at(-1) - (CLOCK.at(-2) ?? CLOCK[0] - 1);
    return { x: [...x, timeText(end)], y, z, text: labels.map(label => x.map(time => `${label} at ${time}`)) };
  },
};
