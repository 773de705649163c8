import os
import time
from contextlib import ExitStack
from types import SimpleNamespace

import ccxt
import pandas as pd
import pytest
import yfinance

from tests.feeds.remote.markets import DAYS, HOURS, NOW
from tests.feeds.standins import Exchange, Yahoo


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    """A clock that tests set, waits that are only recorded, and an empty cache that never waits for the disk."""
    clock = SimpleNamespace(now=NOW, waits=[])
    monkeypatch.setattr(time, "time", lambda: clock.now.timestamp())
    monkeypatch.setattr(time, "time_ns", lambda: clock.now.value)
    monkeypatch.setattr(time, "sleep", clock.waits.append)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setenv("BTDQN_CACHE", str(tmp_path / "cache"))
    return clock


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def serve(venue, bars=HOURS, *args, **kwargs):
            exchange = stack.enter_context(Exchange(venue, bars, *args, **kwargs))
            monkeypatch.setattr(ccxt, venue, exchange.client)
            return exchange

        yield serve


@pytest.fixture
def yahoo(clock, tmp_path_factory, monkeypatch):
    """With yfinance on the curl_cffi session that it makes for itself."""
    clock.now = pd.Timestamp("2024-04-10 11:00", tz="Asia/Tokyo")
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("zones")))
    monkeypatch.setattr(yfinance.data.SingletonMeta, "_instances", {})  # which holds the session of any earlier test
    with Yahoo(SONY=DAYS, NTT=DAYS * 2) as yahoo:
        yahoo.intercept(monkeypatch)
        yield yahoo
