from pathlib import Path

import pytest
from plotly.offline import get_plotlyjs

import btdqn
from tests.reports.browser import SCREEN, chromium, drawn, watched  # noqa: F401
from tests.reports.made import FAST

PLOTLY_RULES = "[...document.getElementById('plotly.js-style-global').sheet.cssRules].map(rule => rule.cssText)"


@pytest.fixture
def new_tab(chromium):  # noqa: F811
    """To open a page's file as a user does, or to change the theme."""
    with watched(chromium) as (page, faults):
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def with_plotly(chromium):  # noqa: F811
    """A tab that has plotly loaded, which is most of the time that a page takes, with its faults and plotly's style."""
    with watched(chromium) as (page, faults):
        page.add_script_tag(content=get_plotlyjs())
        yield page, faults, "".join(page.evaluate(PLOTLY_RULES))


@pytest.fixture
def tab(with_plotly):
    page, faults, _ = with_plotly
    faults.clear()
    yield page
    page.set_content("")
    page.set_viewport_size(SCREEN)
    assert faults == []


@pytest.fixture
def show(tab, with_plotly, tmp_path):
    def show(report):
        """A result's report or a page's file, in the shared tab."""
        path = report if isinstance(report, Path) else btdqn.write_report(report, tmp_path / "report.html")
        before, _, after = path.read_text(encoding="utf-8").partition(f"<script>{get_plotlyjs()}</script>")
        assert after
        tab.set_content(f"{before}<style>{with_plotly[2]}</style>{after}")
        tab.evaluate("scrollTo(0, 0)")
        return drawn(tab)

    return show


@pytest.fixture(scope="session")
def walked():
    """A real run with all that a report can show of one."""
    bars = btdqn.read_market("synthetic:trend,bars=2700")
    return btdqn.run(bars, folds=2, test_share=0.8, seeds=2, short=True, workers=1, **FAST)
