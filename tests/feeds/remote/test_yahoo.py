import numpy as np
import pandas as pd
import pytest
import yfinance

from btdqn import DownloadError
from btdqn.feeds import fetch, read_bars, read_market
from tests.feeds.remote.markets import DATED, DAYS
from tests.feeds.samples import assert_bars, notes, random_bars
from tests.feeds.standins import chart_error


def later(clock, time="7D"):
    clock.now += pd.Timedelta(time)


def test_yahoo_keeps_the_exchanges_dates_adjusts_and_drops_today(yahoo):
    yahoo.bars["SONY"] = DAYS.assign(adjusted=DAYS["close"] / 2)
    assert_bars(fetch("yahoo:SONY"), DATED[:"2024-04-09"] * [0.5, 0.5, 0.5, 0.5, 1])
    assert_bars(read_bars("yahoo:SONY", adjust=False, start="2024-02-01", end="2024-02-29"), DATED.loc["2024-02"])
    assert len(yahoo.asked) == 1
    assert yfinance.config.debug.hide_exceptions


def test_within_hours_yahoo_is_asked_only_for_what_is_new_or_earlier(yahoo, clock):
    clock.now = pd.Timestamp("2024-04-16 10:00", tz="Asia/Tokyo")
    fetch("yahoo:SONY", start="2024-02-01")
    later(clock, "11h")
    assert_bars(fetch("yahoo:SONY", start="2024-02-01"), DATED["2024-02-01":"2024-04-16"])
    assert yahoo.asked[-1][1] > pd.Timestamp("2024-04-01", tz="UTC")
    assert_bars(fetch("yahoo:SONY", start="2024-01-10"), DATED["2024-01-10":"2024-04-16"])


@pytest.mark.parametrize("event", ["split", "dividend", "unlisted"])
def test_yahoo_prices_from_before_and_after_an_adjustment_are_never_spliced(yahoo, clock, event):
    fetch("yahoo:SONY")
    later(clock)
    day = pd.Timestamp("2024-04-12 09:00", tz="Asia/Tokyo")
    if event == "dividend":
        scale = pd.Series(0.99, DAYS.index).mask(DAYS.index >= day, 1)
        yahoo.bars["SONY"], yahoo.dividends = DAYS.assign(adjusted=DAYS["close"] * scale), {day: 12}
    else:
        scale = pd.Series(0.25, DAYS.index)
        yahoo.bars["SONY"], yahoo.splits = DAYS / 4, {day: 4} if event == "split" else {}
    bars = fetch("yahoo:SONY")
    assert bars["close"].tolist() == pytest.approx((DAYS["close"] * scale)[:"2024-04-16"].tolist())
    assert "new dividend or split" in notes(bars)


@pytest.mark.parametrize(
    ("fault", "message"), [("empty", "no prices for SONY"), (429, "limiting the rate"), ("drop", "cannot be reached")]
)
def test_a_yahoo_failure_never_enters_the_cache(yahoo, clock, tmp_path, fault, message):
    yahoo.down = fault
    with pytest.raises(DownloadError, match=message):
        fetch("yahoo:SONY")
    assert not (tmp_path / "cache").exists()
    yahoo.down = None
    later(clock)
    fetch("yahoo:SONY")
    yahoo.down = fault
    later(clock)
    bars = fetch("yahoo:SONY")
    assert_bars(bars, DATED[:"2024-04-16"])
    assert message in notes(bars) and "Only cached bars" in notes(bars)


def test_one_failing_ticker_is_named_and_the_others_are_cached(yahoo):
    with pytest.raises(DownloadError, match="no ticker 'NOPE'"):
        read_market("yahoo:SONY", "yahoo:NOPE", "yahoo:NTT")
    yahoo.down = "drop"
    market = read_market("yahoo:SONY", "yahoo:NTT", end="2024-04-09")
    assert_bars(market["NTT"], DATED[:"2024-04-09"] * 2)


def test_yahoos_minutes_come_a_week_at_a_time_and_its_limit_is_told(yahoo, clock):
    minutes = random_bars(60 * 1440, "min", "2024-02-15", "Asia/Tokyo").between_time("10:55", "11:04")
    yahoo.bars["SONY"] = minutes
    bars = fetch("yahoo:SONY", interval="1m", start="2024-01-01")
    assert_bars(bars, minutes["2024-03-12":"2024-04-10 10:59"].tz_convert("UTC"))
    assert "keeps 1m bars for 30 days" in notes(bars)
    assert max(stop - first for _, first, stop in yahoo.asked) <= pd.Timedelta(days=7)
    later(clock)
    assert_bars(fetch("yahoo:SONY", interval="1m", start="2024-01-01")[: bars.index[-1]], bars)


def test_a_session_of_the_users_own_is_used(yahoo):
    assert_bars(fetch("yahoo:SONY", client=yahoo.session), DATED[:"2024-04-09"])
    assert yahoo.times == []


MINUTES = random_bars(150 * 1440, "min", "2024-02-15", "Asia/Tokyo").between_time("10:00", "11:59")


@pytest.mark.parametrize(("interval", "whole"), [("5m", ["10:44", "11:54"]), ("10m", ["10:39", "11:49"])])
def test_a_bar_that_late_quotes_have_not_finished_is_left_out(yahoo, clock, interval, whole):
    yahoo.bars["SONY"], yahoo.lag = MINUTES, "15min"
    for now, last in zip(["11:02", "12:12", "12:31"], [*whole, "11:59"], strict=True):
        clock.now = pd.Timestamp(f"2024-04-10 {now}", tz="Asia/Tokyo")
        bars = fetch("yahoo:SONY", interval=interval, start="2024-04-09")
        assert_bars(bars, read_bars(MINUTES["2024-04-09" : f"2024-04-10 {last}"], interval=interval))
        assert "Yahoo has" not in notes(bars)


def test_a_month_waits_for_its_last_day_in_new_york(yahoo, clock):
    yahoo.bars["KO"] = days = random_bars(100, "B", "2024-01-02 09:30", "America/New_York")
    yahoo.hours = ("0h", "23h59min")  # as a future's are
    for now, last in [("2024-05-01 01:00", "2024-03"), ("2024-05-01 05:00", "2024-04")]:
        clock.now = pd.Timestamp(now, tz="UTC")
        assert fetch("yahoo:KO", interval="1mo")["close"].iloc[-1] == days["close"][:last].iloc[-1]


@pytest.mark.parametrize("away", ["30D", "70D"])  # after the second, Yahoo has none of the cached bars
@pytest.mark.parametrize("change", ["none", "correction", "split"])
def test_no_update_loses_bars_that_yahoo_no_longer_has(yahoo, clock, away, change):
    yahoo.bars["SONY"], yahoo.splits = MINUTES.copy(), {pd.Timestamp("2024-04-08 10:00", tz="Asia/Tokyo"): 3}
    if change == "correction":
        yahoo.bars["SONY"].loc["2024-04-10 10:59", ["high", "close"]] *= 1.02
    clock.now += pd.Timedelta(minutes=1)
    first = fetch("yahoo:SONY", interval="5m", start="2024-02-15")
    later(clock, away)
    yahoo.bars["SONY"] = minutes = MINUTES * ([0.25] * 4 + [4] if change == "split" else 1)
    yahoo.splits |= {pd.Timestamp("2024-04-12 10:00", tz="Asia/Tokyo"): 4} if change == "split" else {}
    bars = fetch("yahoo:SONY", interval="5m", start="2024-02-15")
    assert first.index.isin(bars.index).all() and bars.index[-1] == clock.now - pd.Timedelta("6min")
    uncorrected = first.index[-1:] if (change, away) == ("correction", "70D") else []
    assert_bars(bars.drop(uncorrected), read_bars(minutes, interval="5m").loc[bars.index].drop(uncorrected))
    assert ("dividend or split" in notes(bars)) == (change == "split")
    assert ("Yahoo keeps 5m bars for 60 days" in notes(bars)) == (away == "70D")


@pytest.mark.parametrize("listed", [False, True])
def test_bars_older_than_yahoos_follow_a_late_adjustment_but_not_a_correction(yahoo, clock, listed):
    day = pd.Timestamp("2024-03-01 09:00", tz="Asia/Tokyo")
    wrong = (DAYS.index < day) & (listed | (DAYS.index >= "2024-02-10"))
    yahoo.bars["SONY"], yahoo.splits = DAYS.mul(1 + wrong, axis=0), {day: 2} if listed else {}
    fetch("yahoo:SONY")
    later(clock)
    yahoo.bars["SONY"] = DAYS["2024-02-10":]
    assert fetch("yahoo:SONY")["close"].tolist() == pytest.approx(DAYS["close"][:"2024-04-16"].tolist())


def test_daily_bars_that_yahoo_has_dropped_are_kept_and_follow_a_dividend(yahoo, clock):
    fetch("yahoo:SONY")
    later(clock)
    yahoo.bars["SONY"] = DAYS.assign(adjusted=DAYS["close"] * 0.99)["2024-04-01":]
    assert_bars(fetch("yahoo:SONY"), DATED[:"2024-04-16"] * [0.99, 0.99, 0.99, 0.99, 1])


def test_the_row_of_yahoos_latest_trade_gives_way_to_its_bar(yahoo, clock):
    fives = read_bars(MINUTES[:"2024-04-10 10:59"], interval="5m")
    bars = fives.tz_convert("Asia/Tokyo")
    yahoo.bars["SONY"] = bars.rename(index={bars.index[-1]: bars.index[-1] + pd.Timedelta("73s")})
    later(clock, "1h")
    fetch("yahoo:SONY", interval="5m")
    yahoo.bars["SONY"] = bars
    assert_bars(fetch("yahoo:SONY", interval="5m"), fives)


@pytest.mark.parametrize("end", [None, "2024-03-29"])
def test_an_old_bar_that_yahoo_corrects_is_corrected_in_the_cache(yahoo, clock, end):
    yahoo.bars["SONY"] = DAYS.copy()
    yahoo.bars["SONY"].iloc[20, :4] /= 2
    assert fetch("yahoo:SONY", end=end)["close"].pct_change().min() < -0.45
    yahoo.bars["SONY"] = DAYS
    later(clock, "1D")
    assert_bars(bars := fetch("yahoo:SONY", end=end), DATED[: end or "2024-04-10"])
    assert len(bars.attrs["notes"]) == 1 and "corrected" in notes(bars) and ": 1, first at 2024-01-30" in notes(bars)


@pytest.mark.parametrize("count", [1, 30])
def test_an_open_of_zero_gives_way_to_the_close_of_its_own_bar(yahoo, count):
    early = np.arange(120) < count
    yahoo.bars["JNJ"] = DAYS.assign(open=DAYS["open"].mask(early, 0), close=DAYS["close"].mask(np.arange(120) == 50, 0))
    bars, expected = fetch("yahoo:JNJ"), DATED.assign(open=DATED["open"].mask(early, DATED["close"]))
    assert_bars(bars, expected.drop(DATED.index[50])[:"2024-04-09"])
    assert "Orders fill at the close there" in notes(bars) and "price of 0 were left out: 1," in notes(bars)


@pytest.mark.parametrize("known", [False, True])  # its time zone, which yfinance asks for first
@pytest.mark.parametrize("fault", [502, 503, "drop", (500, {"finance": {"error": {"code": "Internal Server Error"}}})])
def test_yahoos_own_faults_are_tried_again(yahoo, fault, known):
    if known:
        yfinance.Ticker("SONY").history(start="2024-04-01", end="2024-04-03")
    yahoo.faults = [fault] * (1 if fault == "drop" else 2)  # after a bad status, yfinance asks once more itself
    assert_bars(fetch("yahoo:SONY"), DATED[:"2024-04-09"])
    assert yahoo.faults == []


def test_a_lasting_fault_of_yahoos_is_not_blamed_on_the_ticker(yahoo):
    yfinance.Ticker("SONY").history(start="2024-04-01", end="2024-04-03")
    for yahoo.down, message in [(502, "cannot be reached"), ((500, chart_error("Backend failed")), "Backend failed")]:
        with pytest.raises(DownloadError, match=message):
            fetch("yahoo:SONY")


def test_a_start_over_a_century_ago_gives_all_there_is(yahoo):
    yahoo.bars["OLD"] = pd.concat([DAYS[:10].shift(-101 * 365, "D"), DAYS])
    assert len(fetch("yahoo:OLD", start="1900")) == 10 + len(DATED[:"2024-04-09"])
    assert_bars(fetch("yahoo:SONY", start="1900"), DATED[:"2024-04-09"])


def test_a_holiday_week_is_no_delisting(yahoo, clock):
    yahoo.bars["SONY"] = minutes = MINUTES.drop(MINUTES["2024-04-01":"2024-04-10"].index)
    bars = fetch("yahoo:SONY", interval="1m", start="2024-03-20")
    assert_bars(bars, minutes["2024-03-20 09:00":"2024-03-31"].tz_convert("UTC"))
    assert len(bars.attrs["notes"]) == 1 and "after 2024-03-31 02:59" in notes(bars) and "closed or idle" in notes(bars)
    later(clock, "12D")
    assert_bars(
        fetch("yahoo:SONY", interval="1m", start="2024-03-20")[:"2024-04-21"],
        minutes["2024-03-20":"2024-04-21"].tz_convert("UTC"),
    )
    with pytest.raises(DownloadError, match="perhaps its market was closed"):
        fetch("yahoo:SONY", interval="1m", start="2024-04-02", end="2024-04-08")
