import numpy as np
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.feeds import read_bars, read_market
from tests.feeds.samples import assert_bars, random_bars
from tests.feeds.texts import BARS, HEAD, HOURS, stamped


@pytest.mark.parametrize(
    "form",
    [
        *["%Y%m%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%d-%b-%Y"],
        *["%d%b%y", '"%b %d, %Y"', '"%A, %B %d, %Y"', "%Y年%m月%d日", "%m/%d/%Y 16:00:00", "%Y-%m-%dT00:00:00+09:00"],
    ],
)
def test_date_spellings(save, form):
    assert_bars(read_bars(save(stamped(BARS, [day.strftime(form) for day in BARS.index]))), BARS)


MONTHS = {
    "French": "janv. févr. mars avr. mai juin juil. Août Sept oct. nov. DÉC",
    "German": "Jänner Feb. Mrz April Mai Juni Juli Aug Sep Okt Nov Dez",
    "Spanish": "ene feb marzo abr mayo jun jul ago sept oct nov dic",
    "Portuguese": "jan fev março abr mai jun jul ago set out nov dez",
    "Italian": "gen feb mar apr mag giu lug ago set ott nov dic",
    "Dutch": "jan feb mrt apr mei jun jul aug sep okt nov dec",
    "Polish": "sty lut mar kwi maja cze lip sie wrz paź lis gru",
    "Russian": "янв. февр. марта апр. мая июня июля авг. сент. окт. нояб. дек.",
    "Turkish": "Oca Şub Mar NİSAN MAYIS Haz Tem Ağu Eyl Eki KASIM ARALIK",
}


@pytest.mark.parametrize("language", MONTHS)
@pytest.mark.parametrize("form", ["{} 2023", "{}-23", "01-{}-23", "1. {} 2023"])
def test_month_names(save, language, form):
    months = random_bars(12, "MS", "2023")
    assert_bars(read_bars(save(stamped(months, map(form.format, MONTHS[language].split())))), months)


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("Dienstag, 19. März 2024", "2024-03-19"),
        ("Di., 19.03.2024", "2024-03-19"),
        ("mar. 16 avr. 2024", "2024-04-16"),
        ("mar 16/04/2024", "2024-04-16"),
        ("martes, 16 de abril de 2024", "2024-04-16"),
        ("1er août 2024 à 14:30", "2024-08-01 14:30"),
        ("19/03/2024 02:30 p. m.", "2024-03-19 14:30"),
        ("2024/3/19 下午 02:30:00", "2024-03-19 14:30"),
        ("2024. 3. 19. 오전 12:30:00", "2024-03-19 00:30"),
    ],
)
def test_dates_as_other_languages_write_them(save, stamp, time):
    assert read_bars(save(["Date;Close", f"{stamp};10,5"])).index.tolist() == [pd.Timestamp(time)]


@pytest.mark.parametrize("stamps", [["jui 2023", "août 2023"], ["Mar 18", "Mar 19"], ["Woche 3 2024", "Woche 4 2024"]])
def test_words_that_tell_no_date_are_refused(save, stamps):
    with pytest.raises(DataError, match=f"line 2: '{stamps[0]}' is not a time"):
        read_bars(save(stamped(BARS[:2], stamps)))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Date", "%m/%d/%Y %I:%M %p"),
        ("Date", "%Y-%m-%d %I-%p"),
        ("Date", "%Y%m%d %H%M%S"),
        ("Date", "%Y%m%d%H%M"),
        ("Date", "%d.%m.%Y %H:%M:%S.000"),
        ("Date,Time", "%Y.%m.%d,%H:%M"),
        ("Time,Date", "%H%M%S,%Y%m%d"),
        ("Date,Hour", "%Y-%m-%d,%H"),
        ("Date,Timestamp", "%Y-%m-%d,%Y-%m-%d %H:%M"),
        ("Date", "%Y-%m-%d,%H:%M:%S"),
        ("Date,Time", "%Y-%m-%d %H:%M:%S"),
    ],
)
def test_times_without_a_zone(save, header, form):
    path = save(stamped(HOURS, HOURS.index.strftime(form), HEAD.replace("Date", header)))
    assert_bars(read_bars(path), HOURS.tz_localize(None))
    assert_bars(read_bars(path, tz="Asia/Tokyo"), HOURS.shift(-9, "h"))


SPRING = random_bars(freq="h", start="2024-03-09 12:00", tz="UTC")
NEW_YORK = SPRING.index.tz_convert("America/New_York")


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        *(("time", SPRING.index.as_unit(unit).asi8) for unit in ("s", "ms", "us", "ns")),
        ("time", SPRING.index.as_unit("ms").asi8 * np.repeat([1, 1000], 20)),
        ("time", NEW_YORK),
        ("time", NEW_YORK.strftime("%b %d %Y %H:%M GMT%z")),
        ("time", NEW_YORK.strftime("%Y-%m-%d %H:%M %Z")),
        ("time", SPRING.index.strftime("%Y-%m-%dT%H:%M:%S.000Z")),
        ("time", NEW_YORK.strftime("%Y%m%d %H:%M:%S US/Eastern")),
        ("Gmt time", SPRING.index.tz_localize(None)),
        ("Time (UTC+8)", SPRING.index.tz_convert("Asia/Shanghai").tz_localize(None)),
        ("Timestamps are in UTC\ntime", SPRING.index.tz_localize(None)),
        ("date,unix", [f"{t:%Y-%m-%d %H:%M},{t.timestamp()}" for t in NEW_YORK]),
    ],
)
def test_a_stated_zone_gives_utc_whatever_tz_says(save, header, stamps):
    assert_bars(read_bars(save(stamped(SPRING, stamps, HEAD.replace("Date", header))), tz="Europe/Rome"), SPRING)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "Europe/London", "Australia/Sydney"])
def test_daily_bars_keep_their_exchanges_date(save, zone):
    bars = random_bars(120, "B")
    local = bars.index.tz_localize(zone)
    assert_bars(read_bars(save(stamped(bars, local))), bars)
    assert_bars(read_bars(save(stamped(bars, local.as_unit("s").asi8))), bars)
    assert_bars(read_bars(save(stamped(BARS, BARS.index.tz_localize(zone).asi8)), tz=zone), BARS)


def test_old_epochs_two_digit_years_and_serial_dates(save):
    old = random_bars(start="1969-12-20")
    assert_bars(read_bars(save(stamped(old, old.index.strftime("%d-%b-%y")))), old)
    old = random_bars(3000, "W", "1962-01-07")
    assert_bars(read_bars(save(stamped(old, old.index.as_unit("ms").asi8))), old)
    assert_bars(read_bars(save(stamped(BARS, (BARS.index - pd.Timestamp("1899-12-30")).days))), BARS)


def test_day_and_month_that_could_be_swapped_need_the_option(save):
    path = save(stamped(BARS[:9], BARS.index[:9].strftime("%d/%m/%Y")))
    with pytest.raises(DataError, match=r"line 2: '02/01/2024' could be 02 January or 01 February.*--dayfirst"):
        read_bars(path)
    assert_bars(read_bars(path, dayfirst=True), BARS[:9])
    assert read_bars(path, dayfirst=False).index.month.tolist() == list(range(2, 11))
    with pytest.raises(DataError, match=r"line 13: .*contradicts --dayfirst"):
        read_bars(save(stamped(BARS, BARS.index.strftime("%d/%m/%Y"))), dayfirst=False)


@pytest.mark.parametrize(("step", "line"), [(1, 8), (-1, 15)])
def test_the_repeated_hour_needs_the_zone(save, step, line):
    bars = random_bars(20, "30min", "2020-10-24 22:00", "UTC")
    path = save(stamped(bars[::step], bars.index[::step].tz_convert("Europe/Berlin").tz_localize(None)))
    with pytest.raises(DataError, match=f"line {line}: prices at 2020-10-25 02:00:00 has a different bar.*--tz"):
        read_bars(path)
    assert_bars(read_bars(path, tz="Europe/Berlin"), bars)


def test_a_time_that_the_zone_skipped_is_refused(save):
    with pytest.raises(DataError, match=r"line 16: .*skipped.*--tz"):
        read_bars(save(SPRING.tz_localize(None).to_csv()), tz="America/New_York")


def test_closes_without_dates_need_a_start_and_a_size(save):
    path = save(["A,B", "1.5,20", "1.6,21", "1.7,22"])
    with pytest.raises(DataError, match=r"line 2: there are no dates.*--start.*--interval"):
        read_market(path)
    market = read_market(path, start="2024-01-05", interval="1b")
    assert market["B"].index.day.tolist() == [5, 8, 9]
    assert market["A"].to_numpy().tolist() == [[close] * 4 + [0] for close in (1.5, 1.6, 1.7)]
    bars = read_bars(save(["10.5", "11"]), start="2024-01-05", interval="4h")
    assert (bars.index.hour.tolist(), bars["close"].tolist()) == ([0, 4], [10.5, 11])


def test_made_up_hours_that_run_into_the_twenty_third_century_are_read(tmp_path):
    random_bars(50, "h", "2228-01-01").to_csv(tmp_path / "far.csv", index_label="time")
    assert read_bars(tmp_path / "far.csv").index[0].year == 2228
