import io
import re
import unicodedata

import pypdf
import pytest

import btdqn
from tests.reports.browser import opened
from tests.reports.made import explained, scripted

MARGINS = dict.fromkeys(["top", "bottom", "left", "right"], "1cm")
LONG = "a_name_that_is_as_long_as_those_of_some_files"


@pytest.mark.parametrize(("paper", "width"), [("A4", 1280), ("Letter", 390)])
def test_the_pdf_holds_every_trade_and_column_and_the_end_of_the_charts(new_tab, tmp_path, paper, width):
    tab = new_tab
    table = [{"number": 0, "state": "complete", "sharpe": 1, "settings": {f"setting_{n}": n + 0.5 for n in range(14)}}]
    tuning = {"trials": 1, "pruned": 0, "best": None, "table": table, "holdout_start": None}
    tuning |= {"deflated_sharpe": None, "overfitting_probability": None}
    result = explained(scripted(1860, [LONG], every=15, freq="D", tuning=tuning))
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme="dark")
    tables = """tables => tables.flatMap(table => [...table.rows])
        .map(row => [...row.cells].map(cell => cell.textContent).join(""))"""
    rows = opened(tab, btdqn.write_report(result, tmp_path / "report.html")).locator("table").evaluate_all(tables)
    pages = pypdf.PdfReader(io.BytesIO(tab.pdf(format=paper, margin=MARGINS))).pages

    def on_paper(page):
        """Its text without spaces, ligatures, the arrow of the sorted column, and what lies beyond the right margin."""
        found = []

        def visit(text, outer, inner, *_):
            if inner[4] * outer[0] + outer[4] < page.mediabox.width - 28:
                found.append(text)

        page.extract_text(visitor_text=visit)
        return re.sub(r"[\s↑]", "", unicodedata.normalize("NFKC", "".join(found)))

    printed = "".join(map(on_paper, pages))
    assert [row for row in rows if re.sub(r"\s", "", row) not in printed] == []
    assert len(result.trades) > 75
    for trade in result.trades.itertuples():
        left = "stillopen" if trade.open else f"{trade.exit_time:%Y-%m-%d}"
        row = rf"{trade.entry_time:%Y-%m-%d}.{trade.side}[-+.\d]+%\{trade.profit:+,.2f}{LONG}{left}{trade.bars}40\.0000"
        assert re.search(
            rf"{row}[.\d]+0\.00(Q-values:long0\.{trade.Index}\.)?Weighedmost:<b>why{trade.Index}\.", printed
        )
    assert printed.count("20242025") == 3  # the last ticks of each chart over time, a month before its end

    assert tab.locator("#trade-list tbody tr").count() == 15 and tab.locator("details[open]").count() == 0
    assert tab.locator(".chart").evaluate_all("charts => charts.every(own => own.layout.width === own.clientWidth)")
