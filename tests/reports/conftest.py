import pytest

import btdqn
from tests.reports.browser import chromium, drawn, tab  # noqa: F401
from tests.reports.made import FAST


@pytest.fixture
def show(tab, tmp_path):  # noqa: F811
    def show(result):
        tab.goto(btdqn.write_report(result, tmp_path / "report.html").as_uri())
        return drawn(tab)

    return show


@pytest.fixture(scope="session")
def walked():
    """A real run with all that a report can show of one."""
    bars = btdqn.read_market("synthetic:trend,bars=2700")
    return btdqn.run(bars, folds=2, test_share=0.8, seeds=2, short=True, workers=1, **FAST)
