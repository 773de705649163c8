// Two fingers zoom a chart over time, and one moves it sideways. Up and down, the browser scrolls the page.
const SLOP = 8;  // pixels that a tap may slide

function followFingers(chart) {
  let grip = null, frame = 0;
  const fingers = event => [...event.touches].slice(0, 2).map(touch => touch.clientX);

  function hold(event) {
    event.stopPropagation();  // plotly would take the finger for a mouse, and keep the page from scrolling
    const area = chart.element.querySelector(".nsewdrag")?.getBoundingClientRect();
    const [from, to] = chart.range ?? [CLOCK[0], CLOCK.at(-1)];
    grip = area && event.touches.length ? { area, from, to, places: fingers(event), top: event.touches[0].clientY } : null;
  }

  function move(event) {
    if (!grip) return;
    const { area, from, to, places } = grip, now = fingers(event), whole = CLOCK.at(-1) - CLOCK[0];
    const sideways = Math.abs(now[0] - places[0]) > Math.max(SLOP, Math.abs(event.touches[0].clientY - grip.top));
    if (now.length < 2 && !(chart.range && sideways)) return;
    const apart = own => Math.max(SLOP, Math.abs(own.at(-1) - own[0]));
    const middle = own => ((own[0] + own.at(-1)) / 2 - area.left) / area.width;
    const length = Math.max((to - from) * apart(places) / apart(now), whole / CLOCK.length);
    const start = from + (to - from) * middle(places) - length * middle(now);
    const first = Math.max(CLOCK[0], Math.min(start, CLOCK.at(-1) - length));
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => chart.show({ range: length < whole ? [first, first + length] : null }));
  }

  const early = { capture: true, passive: true };
  for (const name of ["touchstart", "touchend", "touchcancel"]) chart.element.addEventListener(name, hold, early);
  chart.element.addEventListener("touchmove", move, early);
}
