import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import btdqn
from tests.reports.browser import LOCAL, chromium  # noqa: F401


@pytest.fixture(scope="session")
def prices():
    """The bytes of a price file: hourly bars from 1 January to 7 February 2000."""
    return btdqn.read_bars("synthetic:trend,bars=900").to_csv(index_label="time").encode()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app").mkdir()
    return tmp_path / "app"


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serve(folder, port=0):
        """The command's process, and the address that it prints."""
        command = [sys.executable, "-m", "btdqn", "serve", folder, "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield server, re.search(r"http://\S+", server.stdout.readline())[0]
            finally:
                server.send_signal(signal.SIGINT)

    return serve


@pytest.fixture
def page(chromium):  # noqa: F811
    """A script's error or a request off this machine fails the test. A refusal, which Chromium logs too, does not."""
    context, faults = chromium.new_context(viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(60_000)
    context.on("console", lambda said: said.type == "error" and faults.append(said.text))
    context.on("weberror", lambda failure: faults.append(str(failure.error)))
    context.on("request", lambda request: request.url.startswith(LOCAL) or faults.append(request.url))
    yield context.new_page()
    context.close()
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
