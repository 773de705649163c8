import json
import re

import numpy as np
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.feeds import read_bars, read_market
from tests.feeds.samples import COLUMNS, assert_bars, notes, random_bars
from tests.feeds.texts import BARS, CSV, HEAD, HOURS, LINES, with_line


@pytest.mark.parametrize(
    "header",
    [
        "DATE, OPEN, HIGH, LOW, CLOSE, VOLUME",
        "<DTYYYYMMDD>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>",
        "timestamp,1. open,2. high,3. low,4. close,5. volume",
        "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Volumen",
        "Fecha,Apertura,Máximo,Mínimo,Último,Vol.",
        "日期,开盘,最高,最低,收盘,成交量",
        "Date,Open Price,High Price,Low Price,Close Price,No. of Shares",
        "Date,Open ($),High ($),Low ($),Close* ($),Volume_(BTC)",
        "Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME",
        "t,o,h,l,c,v",
        ",open,high,low,close,volume",
        "Date,KO.Open,KO.High,KO.Low,KO.Close,KO.Volume",
        "0,1,2,3,4,5",
    ],
)
def test_column_names(save, header):
    assert_bars(read_bars(save(with_line(1, header))), BARS)


SHAPES = {
    "order": BARS.reset_index().iloc[:, ::-1].to_csv(index=False),
    "row numbers": BARS.reset_index().to_csv(),
    "unnamed row numbers": BARS.reset_index().to_csv().removeprefix(","),
    "decoys": BARS.assign(**{"Prev Close": 1, "Last": 2, "Open Interest": 3, "Volume USD": 4, "Day": 5}).to_csv(),
    "tick volume": BARS.rename(columns={"volume": "tickvol"}).assign(vol=0).to_csv(),
    "title": ["Prices, daily", "", "Exported,2024-03-01 10:00 UTC", "Last,12.5", *LINES],
    "title without header": ["Prices of gold", *LINES[1:]],
    "groups and units": [",Prices,,,,", LINES[0], ",USD,USD,USD,USD,shares", *LINES[1:]],
    "footers": [*LINES, "Total,1,2,3,4,5", "Downloaded on 2024-03-01"],
    "empty rows": [*LINES[:3], "", "  ", ",,,,,", "2023-01-01,null,null,null,null,null", *LINES[3:], ",,,,,", ""],
    "joined exports": LINES[:30] + LINES[:1] + LINES[20:],
    "no header": LINES[1:],
    "newest first": LINES[:1] + LINES[:0:-1],
    "shuffled": BARS.sample(frac=1, random_state=0).to_csv(),
    "semicolons and decimal commas": "sep=;\n" + BARS.to_csv(sep=";", decimal=","),
    "quoted decimal commas": BARS.to_csv(decimal=","),
    "tabs": BARS.to_csv(sep="\t"),
    "bars": BARS.to_csv(sep="|"),
    "padded": BARS.reset_index().to_string(index=False),
    "spaces before quotes": BARS.to_csv(quoting=1).replace(",", ", "),
    "some trailing commas": [line + "," * (n % 3 == 0) for n, line in enumerate(LINES)],
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "remarks over two lines": BARS.assign(remark="one,\ntwo").to_csv(),
    "year, month, day": BARS.assign(Year=2024, Month=BARS.index.month, Day=BARS.index.day).to_csv(index=False),
    "bitfinex order": BARS[["open", "close", "high", "low", "volume"]].to_csv(header=False),
    "coinbase order": BARS[["low", "high", "open", "close", "volume"]].to_csv(header=False),
    "kraken's average": BARS[COLUMNS[:4]].assign(a=(BARS.high + BARS.low) / 2, v=BARS.volume).to_csv(header=False),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_of_text(save, shape):
    bars = read_bars(save(SHAPES[shape]))
    assert_bars(bars, BARS)
    assert bars.attrs["name"] == "prices"


@pytest.mark.parametrize(
    ("cell", "other", "value"),
    [
        ("$1,234.50", "1.5", 1234.5),
        ("1.234,5 €", "1,5", 1234.5),
        ("1.114", "1,5", 1114),
        ("1,114", "1.5", 1114),
        ("1,114", "0,125", 1.114),
        ("1\N{NO-BREAK SPACE}234\N{NO-BREAK SPACE}567,5", "1,5", 1234567.5),
        ("1'234.5", "1.5", 1234.5),
        ("20,53,847", "1", 2053847),
        ("60.58K", "1.5", 60580),
        ("1,5 M", "1,5", 1.5e6),
        ("2B", "1.5", 2e9),
        ("1,5 Mio.", "1,5", 1.5e6),
        ("2.5万", "1.5", 25_000),
        ("'12.5", "1.5", 12.5),
        ("1.2E+03", "1.5", 1200),
        ("USD 12", "1.5", 12),
    ],
)
def test_number_spellings(save, cell, other, value):
    bars = read_bars(save(["Date;Close", f"2024-01-02;{cell}", f"2024-01-03;{other}"]))
    assert bars["close"].iloc[0] == pytest.approx(value)


@pytest.mark.parametrize(("cell", "decimal"), [("1,002", "."), ("1.002", ",")])
def test_a_doubtful_mark_needs_the_option(save, cell, decimal):
    path = save(["Date;Close", "2024-01-02;998", f"2024-01-03;{cell}"])
    with pytest.raises(DataError, match=f"line 3: .*{cell}.*--decimal"):
        read_bars(path)
    assert read_bars(path, decimal=decimal)["close"].tolist() == [998, 1002]


def test_all_four_prices_follow_the_adjusted_close(save):
    scale = np.repeat([0.9, 1], 20)
    frame = BARS[COLUMNS[:4]].assign(**{"Adj Close": BARS.close * scale, "volume": BARS.volume})
    for header in (True, False):
        path = save(frame.to_csv(header=header))
        assert_bars(read_bars(path), BARS.mul(scale, axis=0).assign(volume=BARS.volume))
        assert_bars(read_bars(path, adjust=False), BARS)
    assert "--no-adjust" in notes(read_bars(path))


@pytest.mark.parametrize("name", ["Close", "Adj Close"])
def test_adjusted_closes_among_unadjusted_prices_are_refused(save, name):
    path = save(BARS.drop(columns="close").assign(**{name: BARS.close * 0.97}).to_csv())
    with pytest.raises(DataError, match=r"line 2: .*closes seem adjusted.*--closes-only"):
        read_bars(path)
    assert read_bars(path, closes_only=True)["open"].tolist() == (BARS.close * 0.97).tolist()


def test_a_few_inconsistent_bars_are_reported_and_kept(save):
    bars = BARS.copy()
    bars.iloc[[3, 9], 1] = bars["close"].iloc[[3, 9]] - 0.5
    found = read_bars(save(bars.to_csv()))
    assert_bars(found, bars)
    assert "outside their high and low were kept as they are: 2" in notes(found)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(5, "2024-01-05,1200,1210,1190,,5"), "line 5: prices at 2024-01-05 has no close"),
        (with_line(5, "2024-01-05,0,1210,1190,1200,5"), "line 5: .* has 0 as its open"),
        (with_line(5, "2024-01-05,1200,inf,1190,1200,5"), "line 5: .* has inf as its high"),
        (with_line(5, "2024-01-05,1200,1210,1190,1200,-5"), "line 5: .* has -5 as its volume"),
        (with_line(5, "2024-01-05,1200,1210,1190,12000,5"), "line 5: .* contradict each other"),
        (with_line(5, "2024-01-05,about 1200,1210,1190,1200,5"), "line 5: 'about 1200' under open is not a number"),
        (with_line(5, '2024-01-05,"1200,5",1210,1190,1200,5'), "line 5: .* decimal mark"),
        (with_line(5, "2024-01-05,1,200,1210,1190,1200,5"), "line 5: this line has 7 fields"),
        (with_line(5, "2024-01-05;1200;1210;1190;1200;5"), "line 5: this line has 1 field"),
        (with_line(5, '2024-01-05,1200,1210,1190,1200,"5'), "line 5: a quote opens"),
        (with_line(5, "2024-02-30,1200,1210,1190,1200,5"), "line 5: '2024-02-30' is not a time"),
        (with_line(5, ",1200,1210,1190,1200,5"), "line 5: this row's date is not a time"),
        (with_line(5, "2024-01-05 00:00Z,1200,1210,1190,1200,5"), "line 2: this time states no zone"),
        (with_line(5, "2024-01-04,1200,1210,1190,1200,5"), "line 5: .* different bar at line 4"),
        ([*LINES, "2024-03-01,1200,1210,1190,12"], "line 42: this line has 5 fields"),
        (BARS.to_csv(decimal=",", quoting=3, sep=";").replace(";", ","), "line 2: this line has 11 fields"),
        (with_line(1, "time,open,low,high,close,volume"), "contradict each other.*--names"),
        (with_line(1, "time,open,high,low,close,Close"), "columns 5 and 6 could both be the close"),
        (BARS.drop(columns="close").to_csv(), "cannot tell which column is the close"),
        (BARS[["close", "high", "low", "open"]].to_csv(header=False), "close seems to come before the open"),
        (BARS[["close", "volume"]].to_csv(header=False), "without a header.*--names"),
        (CSV.encode("utf-16"), "not UTF-8.*--encoding"),
        ("", "is empty"),
        (HEAD, "no rows of prices"),
        ("<html><body>Error 404</body></html>", "no rows of prices"),
    ],
    ids=lambda value: value if len(value) < 70 and isinstance(value, str) else "",
)
def test_faults_are_named(save, content, message):
    with pytest.raises(DataError, match=message):
        read_bars(save(content))


def test_times_in_the_wrong_unit_are_refused():
    with pytest.raises(DataError, match="row 1: this row's date is not a time"):
        read_bars(HOURS.set_axis(pd.DatetimeIndex(HOURS.index.as_unit("ms").asi8.astype("M8[s]"), tz="UTC")))


def test_unknown_names_are_not_taken_for_tickers(save):
    path = save(with_line(1, "Päivä,Avaus,Ylin,Alin,Päätös,Vaihto"))
    with pytest.raises(DataError, match="--names"):
        read_market(path)
    assert_bars(read_bars(path, names="date,open,high,low,close,volume"), BARS)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("utf-16", HEAD),
        ("cp1252", "Datum,Eröffnung,Hoch,Tief,Schluss,Volumen"),
        ("cp932", "日付,始値,高値,安値,終値,出来高"),
        ("cp949", "날짜,시가,고가,저가,종가,거래량"),
    ],
)
def test_another_encoding(save, encoding, header):
    path = save("\n".join(with_line(1, header)).encode(encoding))
    with pytest.raises(DataError, match=rf"is not UTF-8 text.*encoding=.*{encoding}"):
        read_bars(path)
    assert_bars(read_bars(path, encoding=encoding), BARS)


def test_one_byte_of_another_encoding_is_enough_to_refuse_a_file(save):
    with pytest.raises(DataError, match="encoding="):
        read_bars(save("\n".join([*LINES, "© Example"]).encode("cp1252")))
    with pytest.raises(DataError, match="encoding="):
        read_bars(save(json.dumps({"a": "é"}, ensure_ascii=False).encode("cp1252"), "prices.json"))
    with pytest.raises(DataError, match="is not CP932 text"):
        read_bars(save(b"\x81 " + CSV.encode()), encoding="cp932")


THOUSANDS = ["18.03.2024;17.510;17.560;17.440;17.530;1100", "19.03.2024;17.545;17.690;17.520;17.580;1200"]


@pytest.mark.parametrize(
    ("header", "separator"),
    [("Datum;Erster;Hoch;Tief;Schluss;Volumen", ";"), ("Data;O;H;L;C;V", ","), (HEAD, ";"), (HEAD, "\t"), ("", ";")],
)
def test_points_that_may_group_thousands_need_the_option(save, header, separator):
    path = save("\n".join([header.replace(",", ";"), *THOUSANDS]).replace(";", separator))
    with pytest.raises(DataError, match=r"line 2: the mark in '17.510' could group thousands.*--decimal"):
        read_bars(path)
    assert [read_bars(path, decimal=mark)["close"].iloc[-1] for mark in ",."] == [17_580, 17.58]


@pytest.mark.parametrize(("change", "close"), [("0,29%", 17_580), ("0.29%", 17.58)])
def test_a_column_that_is_not_read_can_tell_the_mark(save, change, close):
    path = save(["Datum;Erster;Hoch;Tief;Schluss;Volumen;+/- %", *(f"{row};{change}" for row in THOUSANDS)])
    assert read_bars(path)["close"].iloc[-1] == close


@pytest.mark.parametrize(("form", "separator"), [("%Y.%m.%d", "\t"), ("%d.%m.%Y", ",")])
def test_the_yens_three_decimals_need_no_option(save, form, separator):
    yen = random_bars(price=151, digits=3)
    text = yen.astype({"volume": int}).to_csv(sep=separator, float_format="%.3f", date_format=form)
    assert_bars(read_bars(save(text)), yen)


@pytest.mark.parametrize("separator", ["\t", ";", ","])
@pytest.mark.parametrize(
    "lines",
    [
        [LINES[0], *(f"{line},{n % 7}" for n, line in enumerate(LINES[1:]))],
        [LINES[0], *(f"{line},0,NYSE" for line in LINES[1:])],
        [LINES[0] + ",OpenInterest,Remark", *LINES[1:]],
        [LINES[0] + ",Remark", *(line + ",split" * (n == 5) for n, line in enumerate(LINES[1:]))],
    ],
    ids=["one more field", "two more fields", "two more names", "a remark on one row"],
)
def test_a_header_and_rows_that_differ_at_their_end(save, lines, separator):
    assert_bars(bars := read_bars(save("\n".join(lines).replace(",", separator))), BARS)
    assert "matched from the left" in notes(bars)


@pytest.mark.parametrize(
    "lines",
    [
        ["Date,Close", "2024-01-02,1,200.5", "2024-01-03,1,210.5"],
        ["Date;Close", "2024-01-02;7;200.5", "2024-01-03;8;210.5"],
        [HEAD, "2024-01-02,10.1,10.6,9.9,10.5,1,100", "2024-01-03,10.4,10.9,10.2,10.8,1,200"],
        ["Date,Bid,Close,Volume", "2024-01-02,10.5,900", "2024-01-03,10.8,800"],
        ["Date,Open,High,Low,Close,Adj Close,Volume", *LINES[1:]],
    ],
    ids=range(5),
)
def test_a_header_that_might_be_matched_wrongly_needs_the_names(save, lines):
    named, held = (len(re.split("[,;]", line)) for line in lines[:2])
    with pytest.raises(DataError, match=f"line 2: this line has {held} fields where {named} were expected.*--names"):
        read_bars(save(lines))
    assert read_bars(save(lines), names="date,close")["close"].iloc[0] == float(re.split("[,;]", lines[1])[1])


@pytest.mark.parametrize("row", ["0,0,0,0,0", "0.00,0.00,0.00,0.00,", "0,0,0,{close},0", "-,-,-,{close},-"])
@pytest.mark.parametrize(("header", "step"), [([HEAD], 1), ([HEAD], -1), ([], 1)])
def test_the_rows_of_a_suspension_are_left_out(save, row, header, step):
    halt = [f"{day:%F},{row.format(close=BARS['close'].iloc[9])}" for day in BARS.index[10:16]]
    bars = read_bars(save(header + [*LINES[1:11], *halt, *LINES[17:]][::step]))
    assert_bars(bars, BARS.drop(BARS.index[10:16]))
    assert "suspension, were left out: 6, first on 2024-01-12" in notes(bars)


@pytest.mark.parametrize("code", ["'001234", '="001234"'])
def test_a_code_loses_what_kept_it_text_and_an_asset_that_never_trades_is_left_out(save, code):
    rows = [f"2024-03-{day},{code},{close}" for day, close in ((18, 10.3), (19, 0), (20, 10.5))]
    market = read_market(save(["date,code,close", *rows, "2024-03-18,'7,0", "2024-03-19,'7,0"]))
    assert {name: bars["close"].tolist() for name, bars in market.items()} == {"001234": [10.3, 10.5]}


@pytest.mark.parametrize(("count", "more"), [(25, {}), (1, {"Adj Close": BARS["close"] / 2})])
def test_the_close_stands_in_for_opens_of_zero(save, count, more):
    early = np.arange(len(BARS)) < count
    frame = BARS.assign(open=BARS["open"].mask(early, 0), **more)
    expected = BARS.assign(open=BARS["open"].mask(early, BARS["close"])) * ([0.5] * 4 + [1] if more else 1)
    assert_bars(bars := read_bars(save(frame.to_csv())), expected)
    assert f"as their open take the other prices for it: {count}." in notes(bars)


def test_a_fund_with_zeros_beside_its_closes_keeps_every_day(save):
    bars = read_bars(save([HEAD, "2024-01-02,0,0,0,10.5,0", "2024-01-03,0,0,0,10.5,0", "2024-01-04,0,0,0,10.6,0"]))
    assert bars.to_numpy().tolist() == [[close] * 4 + [0] for close in (10.5, 10.5, 10.6)]


def five_days(header, *cells):
    return [header, *(f"2024-01-{15 + n},{cells[n % len(cells)]}" for n in range(5))]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (five_days("Date,Temp", "20.7", "17.9"), r"weather readings \('Temp'\)"),
        (five_days("date,temp_max,temp_min,wind", "12.8,5.0,4.7"), "weather readings"),
        (five_days("DATE,PRCP,TMAX,TMIN", "0.1,45,33"), "weather readings"),
        (five_days("Date,High (°F),Low (°F)", "45,33"), "weather readings"),
        (["Mean temperatures by city", *five_days("Date,Rome,Paris", "12.8,5.5")], "title .* weather readings"),
        (five_days("Date,Description,Amount,Balance", "Rent,12.50,900.10"), "a bank statement"),
        (five_days("Date,Details,Debit,Credit,Balance (£)", "Rent,12.50,,900.10 CR"), "a bank statement"),
        (
            five_days("Date,Narration,Withdrawal Amt.,Deposit Amt.,Closing Balance", "Rent,12.50,,900.10"),
            "a bank statement",
        ),
        (five_days("Buchungstag,Verwendungszweck,Betrag (EUR)", "Miete,12.50"), "a bank statement"),
        (five_days("", "-12.50,Shop", "80.00,Refund"), "column 2 keeps changing sign"),
        (five_days("Date,Oslo,Rome", "-1.5,9.5", "0.5,11.5"), "column 'Oslo' keeps changing sign"),
    ],
    ids=range(11),
)
def test_other_tables_are_said_not_to_be_prices(save, lines, cause):
    with pytest.raises(DataError, match=f"{cause}.* not prices.*name it close"):
        read_market(save(lines))


@pytest.mark.parametrize(
    "label", ["DGS10", "VIXCLS", "NAV", "Value", "Deposit rate", "Credit", "Balanced fund", "SNOW"]
)
def test_a_column_of_closes_may_have_any_other_name(save, label):
    assert read_bars(save(five_days(f"Date,{label}", "4.25", "9.5")))["close"].tolist()[:2] == [4.25, 9.5]


def test_such_columns_may_stand_beside_prices_or_be_named_as_prices(save):
    assert_bars(read_bars(save(BARS.assign(Amount=1, Temperature=-2).to_csv())), BARS)
    assert list(read_market(save(five_days("Date,Gas,Temp", "2.5,9")), columns="temp")["prices"])[-1] == "temp"
    assert read_bars(save(five_days("Date,Balance", "2.5")), names="date,close")["close"].iloc[0] == 2.5
