// Paper cannot scroll, page or unfold. So the page is laid out at the paper's width first, with all in sight.
let folded = [];

function layOut(printing) {
  ROOT.classList.toggle("printing", printing);
  if (printing) folded = [...document.querySelectorAll("details:not([open])")];
  for (const part of folded) part.open = printing;
  showTrades?.(printing);
  for (const table of document.querySelectorAll("table")) {
    table.style.zoom = "";
    // Twice, since text does not shrink in exact proportion.
    for (let round = 0; printing && round < 2; round++) {
      const { clientWidth, scrollWidth } = table.parentElement;
      if (scrollWidth > clientWidth) table.style.zoom = 0.98 * (table.style.zoom || 1) * clientWidth / scrollWidth;
    }
  }
  for (const chart of charts) chart.show();
}

addEventListener("beforeprint", () => layOut(true));
addEventListener("afterprint", () => layOut(false));
