"""Downloads that are joined into longer bars, have bars that cannot be used, or are watched."""

import pandas as pd
import pytest

import btdqn
from btdqn.feeds import fetch, read_bars, read_market
from tests.feeds.remote.markets import DATED, DAYS, HOURS
from tests.feeds.samples import assert_bars, notes, random_bars
from tests.feeds.standins import chart_error
from tests.markets import BUSY, busy_agent

WEEKS = read_bars(DATED, interval="1w")


def in_tokyo(time):
    return pd.Timestamp(time, tz="Asia/Tokyo")


def test_a_week_comes_after_its_last_session(yahoo, clock):
    for now, last in [("04-12 14:00", "04-01"), ("04-12 16:00", "04-08"), ("04-15 08:00", "04-08"), ("04-17", "04-08")]:
        clock.now = in_tokyo(f"2024-{now}")
        assert_bars(fetch("yahoo:SONY", interval="1w"), WEEKS[: f"2024-{last}"])


def test_a_week_without_its_friday_is_decided_on_once_it_is_over(yahoo, clock):
    yahoo.bars["SONY"], clock.now = DAYS.drop(in_tokyo("2024-06-07 09:00")), in_tokyo("2024-06-10 10:00")
    bars = fetch("yahoo:SONY", interval="1w")
    assert bars.index[-1] == pd.Timestamp("2024-06-03") and "unfinished" not in bars.attrs


def test_no_bar_is_cut_short_by_the_start_or_the_end(yahoo, serve):
    assert_bars(
        fetch("yahoo:SONY", interval="1w", start="2024-01-10", end="2024-03-13"), WEEKS["2024-01-15":"2024-03-11"]
    )
    serve("binance")
    bars = fetch("binance:BTC/USDT", interval="3h", start="2024-01-02 01:00", end="2024-01-03 06:00")
    assert_bars(bars, read_bars(HOURS, interval="3h")["2024-01-02 03:00":"2024-01-03 06:00"])


@pytest.mark.parametrize(("start", "cause"), [("2024-03-31", "no whole 1mo bar"), ("2024-04-01", "not over yet")])
def test_a_part_of_a_month_is_no_month(serve, start, cause):
    serve("binance", joins=True)
    with pytest.raises(btdqn.DownloadError, match=cause):
        fetch("binance:BTC/USDT", interval="1mo", start=start)


def test_bars_that_count_from_the_open_come_whole_and_at_once(yahoo, clock):
    quarters = random_bars(40 * 96, "15min", "2024-03-05", "Asia/Tokyo").between_time("09:00", "14:45")
    yahoo.bars["SONY"], whole = quarters, read_bars(quarters.tz_convert("UTC"), interval="75m")
    for now, last in [
        ("10:50", "09:00"),
        ("11:25", "09:00"),
        ("11:35", "10:15"),
        ("13:20", "11:30"),
        ("15:35", "14:00"),
    ]:
        clock.now = in_tokyo(f"2024-04-10 {now}")
        assert_bars(fetch("yahoo:SONY", interval="75m"), whole[: in_tokyo(f"2024-04-10 {last}")])


def test_an_exchanges_days_are_those_of_utc_whatever_the_zone(serve):
    serve("htx", joins=True), serve("binance", joins=True)
    joined, given = (
        read_bars(f"{venue}:BTC/USDT", tz="Asia/Tokyo", start="2024-04-01") for venue in ("htx", "binance")
    )
    assert_bars(joined, given)


@pytest.mark.parametrize(
    ("fields", "factor", "flaw"), [(["low", "close"], -1, "negative"), (["open"], 100, "far outside")]
)
def test_a_bar_that_cannot_be_used_is_left_out(yahoo, fields, factor, flaw):
    yahoo.bars["SONY"] = DAYS.copy()
    yahoo.bars["SONY"].loc[DAYS.index[9], fields] *= factor
    bars = fetch("yahoo:SONY")
    assert_bars(bars, DATED[:"2024-04-09"].drop(DATED.index[9]))
    assert flaw in notes(bars)


def test_a_watched_yield_may_be_negative(yahoo):
    yahoo.bars["RATE"] = rates = DAYS - DAYS["close"].median()
    bars = read_bars(DATED[:"2024-04-09"], watch="yahoo:RATE")
    assert bars["RATE"].tolist() == pytest.approx(rates["close"][:"2024-04-09"].tolist())


def test_a_watched_series_that_cannot_be_updated_is_stale(yahoo, clock):
    agent = busy_agent(read_market(DATED[:70], watch="yahoo:NTT"), 70, **BUSY)
    yahoo.down, clock.now = 502, in_tokyo("2024-04-10 18:00")
    assert "Only cached values of NTT" in notes(read_bars(DATED[:"2024-04-10"], watch="yahoo:NTT"))
    with pytest.raises(btdqn.DataError, match=r"stale\. Yahoo cannot be reached"):
        btdqn.decide(agent, DATED[:"2024-04-10"], watch="yahoo:NTT", allow_stale=False)


@pytest.mark.parametrize(
    "fault",
    [(500, chart_error("Internal Server Error")), (401, {"finance": {"error": {"description": "Invalid Crumb"}}})],
)
def test_a_fault_that_yahoo_tells_in_json_is_an_outage(yahoo, clock, fault):
    fetch("yahoo:SONY")
    yahoo.down, clock.now = fault, in_tokyo("2024-04-10 18:00")
    assert "outage" in fetch("yahoo:SONY").attrs
    with pytest.raises(btdqn.DownloadError, match=r"Yahoo (gave no bars|'s reply)"):
        fetch("yahoo:NTT")


def test_closes_that_are_mended_the_next_day_are_no_splits(yahoo, clock, tmp_path):
    agent = busy_agent({"SONY": DATED}, 70, **BUSY)
    for row in range(70, 77):
        yahoo.bars["SONY"], clock.now = DAYS.copy(), DAYS.index[row] + pd.Timedelta(hours=8)
        yahoo.bars["SONY"].loc[DAYS.index[row], "close"] *= 1.001
        result = btdqn.paper(agent, "yahoo:SONY", tmp_path, once=True, slippage=0)
    assert len(result.fills) and result.fills["price"].tolist() == pytest.approx(
        DATED["open"][result.fills["time"]].tolist()
    )
    assert not any("Splits" in note for note in result.summary["notes"])
