"""Daily and longer bars get their trading day's date, whatever time of day they are stamped with."""

import pandas as pd
import pytest

from btdqn import DataError
from btdqn.feeds import align, read_bars
from tests.feeds.samples import assert_bars, notes, random_bars
from tests.feeds.texts import HEAD, stamped

WEEKDAYS = random_bars(60, "B", "2024-02-26")  # summer time begins or ends in each zone that has it
SUNDAYS = WEEKDAYS.shift(-1, "D")
COIN = random_bars(60, start="2024-02-26")
SPELLINGS = {
    "utc without a zone": lambda times: times.tz_convert(None),
    "z": lambda times: times.tz_convert("UTC").strftime("%FT%TZ"),
    "epoch": lambda times: times.as_unit("ms").asi8,
    "own offset": lambda times: times,
    "saved in Los Angeles": lambda times: times.tz_convert("America/Los_Angeles"),
    "saved in Tokyo": lambda times: times.tz_convert("Asia/Tokyo"),
}


def at(bars, hours, zone=None):
    """The times that lie so many hours after each day's midnight."""
    return (bars.index + pd.Timedelta(hours=hours)).tz_localize(zone)


@pytest.fixture
def read(save):
    return lambda bars, stamps, label="time", **options: read_bars(
        save(stamped(bars, stamps, HEAD.replace("Date", label))), **options
    )


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("hours", "zone"),
    [
        (-7, "America/New_York"),
        (-7, "America/Chicago"),
        (0, "Europe/London"),
        (0, "Europe/Athens"),
        (0, "Asia/Kolkata"),
        (10, "Australia/Sydney"),
        (10, "Pacific/Auckland"),
        (9.5, "Asia/Shanghai"),
        (9.5, "America/New_York"),
        (16, "America/New_York"),
        (20, "America/New_York"),
    ],
)
def test_a_market_of_weekdays_gets_its_own_dates(read, hours, zone, spelling):
    assert_bars(read(WEEKDAYS, SPELLINGS[spelling](at(WEEKDAYS, hours, zone))), WEEKDAYS)


@pytest.mark.parametrize(("hours", "side"), [(-2, "evening before"), (-7, "evening before"), (30, "morning after")])
def test_stamps_without_a_zone_are_moved_with_a_note(read, hours, side):
    stamps = at(WEEKDAYS, hours)
    for bars in read(WEEKDAYS, stamps), read(WEEKDAYS, stamps.strftime("%d/%m/%Y,%I:%M %p"), "Date,Time"):
        assert_bars(bars, WEEKDAYS)
        assert side in notes(bars)


def test_one_saturday_session_does_not_hide_evening_stamps(read):
    bars = pd.concat([WEEKDAYS, random_bars(1, start="2024-03-02")]).sort_index()
    assert_bars(read(bars, at(bars, 0, "Asia/Kolkata").tz_convert(None)), bars)


@pytest.mark.parametrize("freq", ["W-MON", "MS"])
@pytest.mark.parametrize("spelling", ["utc without a zone", "epoch"])
@pytest.mark.parametrize("zone", ["Europe/Athens", "Asia/Kolkata"])
def test_weeks_and_months_that_begin_the_evening_before(read, freq, spelling, zone):
    bars = random_bars(30, freq)
    assert_bars(read(bars, SPELLINGS[spelling](at(bars, 0, zone))), bars)


@pytest.mark.parametrize(
    ("freq", "hours"), [("W-FRI", 22), ("W-MON", 14.5), ("W-SUN", 23.99), ("BME", 22), ("D", 23.99)]
)
def test_stamps_within_the_period_stay(read, freq, hours):
    bars = random_bars(30, freq)
    assert_bars(found := read(bars, at(bars, hours)), bars)
    assert notes(found) == ""


@pytest.mark.parametrize("spelling", ["utc without a zone", "epoch", "own offset"])
@pytest.mark.parametrize(
    ("hours", "zone"), [(0, "Asia/Riyadh"), (10, "Asia/Riyadh"), (14.5, "Africa/Cairo"), (17.4, "Asia/Jerusalem")]
)
def test_a_market_that_trades_on_sundays_keeps_them(read, hours, zone, spelling):
    assert_bars(read(SUNDAYS, SPELLINGS[spelling](at(SUNDAYS, hours, zone))), SUNDAYS)


def test_riyadhs_close_or_tokyos_midnight_needs_a_word_from_the_user(read):
    stamps = at(SUNDAYS, 15)
    with pytest.raises(DataError, match=r"stamped at 15:00 on Sundays, and not on Fridays.*open_time.*close_time"):
        read(SUNDAYS, stamps)
    for told in {"label": "close_time"}, {"tz": "Asia/Riyadh"}:
        assert_bars(read(SUNDAYS, stamps, **told), SUNDAYS)
    for told in {"label": "open_time"}, {"tz": "UTC"}:
        assert_bars(read(SUNDAYS, stamps, **told), WEEKDAYS)
    assert_bars(read(SUNDAYS, stamps.tz_localize("Asia/Riyadh")), SUNDAYS)
    with pytest.raises(DataError, match="stamped at 12:00 on Sundays"):
        read(SUNDAYS, stamps.tz_localize("Asia/Riyadh").asi8)


def test_a_coins_day_that_begins_at_midnight_in_the_east(read):
    stamps = at(COIN, 0, "Asia/Shanghai").asi8
    assert_bars(bars := read(COIN, stamps), COIN)
    assert "evening before" in notes(bars)
    assert_bars(read(COIN, stamps, "close_time"), COIN.shift(-1, "D"))


def test_a_coin_in_a_local_clock_keeps_its_dates_and_says_how_to_move_them(read):
    stamps = at(COIN, 0, "UTC").tz_convert("America/New_York").tz_localize(None)
    assert_bars(bars := read(COIN, stamps), COIN.shift(-1, "D"))
    assert "stamped at 19:00" in notes(bars) and "open_time" in notes(bars)
    assert_bars(read(COIN, stamps, "open_time"), COIN)
    assert_bars(read(COIN, stamps, tz="America/New_York"), COIN)


def test_a_frame_with_evening_stamps_does_not_show_tomorrow_beside_another():
    market, remarks = align({"stock": WEEKDAYS, "currency": WEEKDAYS.set_axis(at(WEEKDAYS, -2))})
    assert_bars(market["currency"], WEEKDAYS)
    assert remarks == []
