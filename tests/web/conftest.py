import subprocess
from types import SimpleNamespace

import pytest

import btdqn
from btdqn.web import jobs
from tests.forks import Fork
from tests.reports.browser import SCREEN, chromium, watched  # noqa: F401

# The page asks for news every 0.5 to 2 seconds, which a test would spend waiting.
FAST_CLOCK = """{
  const wait = setTimeout, now = performance.now.bind(performance);
  window.setTimeout = (act, delay) => wait(act, delay / 5);
  performance.now = () => 5 * now();
}"""


@pytest.fixture(scope="session")
def prices():
    """The bytes of a price file: hourly bars from 1 January to 7 February 2000."""
    return btdqn.read_bars("synthetic:trend,bars=900").to_csv(index_label="time").encode()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app").mkdir()
    return tmp_path / "app"


@pytest.fixture(autouse=True)
def processes(monkeypatch):
    """Those of the jobs that an app in this process has started. They are forks, and so start at once."""
    started = []

    def start(*command, **options):
        started.append(Fork(*command, **options))
        return started[-1]

    monkeypatch.setattr(jobs, "subprocess", SimpleNamespace(Popen=start, PIPE=subprocess.PIPE))
    return started


@pytest.fixture(scope="module")
def shared_page(chromium):  # noqa: F811
    with watched(chromium) as (page, faults):
        page.add_init_script(FAST_CLOCK)
        yield page, faults


@pytest.fixture
def page(shared_page):
    """A refusal, which Chromium logs as an error, does not fail the test."""
    page, faults = shared_page
    faults.clear()
    yield page
    for other in page.context.pages[1:]:
        other.close()
    page.goto("about:blank")
    page.set_viewport_size(SCREEN)
    page.emulate_media(color_scheme="light")
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
