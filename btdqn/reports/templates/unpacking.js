// The page's bars, as charts/packing.py packed them. A column is unpacked when it is first needed.
const PACK = JSON.parse(document.getElementById("pack").textContent);
const BYTES = await inflated(PACK.bytes), unpacked = new Map();

async function inflated(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function column(place) {
  const [start, length, width, floats, differences] = place, key = String(place);
  if (!unpacked.has(key)) {
    const values = floats ? new Int32Array(length) : new Float64Array(length);
    for (let row = 0, value = 0; row < length; row++) {
      let unsigned = 0;  // in arithmetic, since bit operators stop at 32 bits
      for (let byte = width - 1; byte >= 0; byte--) unsigned = unsigned * 256 + BYTES[start + byte * length + row];
      const half = Math.floor(unsigned / 2);
      values[row] = value = (differences ? value : 0) + (unsigned > 2 * half ? -half - 1 : half);
    }
    unpacked.set(key, floats ? new Float32Array(values.buffer) : values);
  }
  return unpacked.get(key);
}

function columns(places) {
  return Object.fromEntries(Object.entries(places).map(([key, place]) => [key, column(place)]));
}

// Times are those of the data's own zone, held as if they were UTC so that the browser's zone cannot shift them.
const CLOCK = column(PACK.clock);
const timeText = (time, length = 23) => new Date(time).toISOString().slice(0, Math.min(length, 23)).replace("T", " ");
const timeValue = text => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text);
