import bz2
import gzip
import json
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from btdqn import DataError
from btdqn.feeds import read_bars, read_market
from tests.feeds.samples import assert_bars
from tests.feeds.texts import BARS, HOURS, MARKET, WIDE

ROWS = [[t, *row] for t, row in zip(HOURS.index.as_unit("ms").asi8.tolist(), HOURS.to_numpy().tolist(), strict=True)]
RECORDS = [dict(zip("tohlcv", row, strict=True)) for row in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps({"error": [], "result": {"XBT": [[str(cell) for cell in row] for row in ROWS], "last": 1}}),
        json.dumps({"status": "OK", "results": RECORDS}, indent=1),
        json.dumps({"s": "ok", **pd.DataFrame(RECORDS).to_dict("list")}),
        json.dumps([{"time": t, "volume": v, "mid": dict(zip("ohlc", p, strict=True))} for t, *p, v in ROWS]),
        json.dumps({"chart": [{"timestamp": [r[0] for r in ROWS], "indicators": {"quote": [HOURS.to_dict("list")]}}]}),
        json.dumps({"Meta Data": {"2. Symbol": "KO"}, "Series": {str(t): dict(bar) for t, bar in HOURS.iterrows()}}),
        "\n".join(map(json.dumps, RECORDS)),
        *(HOURS.to_json(orient=orient, date_format="iso") for orient in ("columns", "index", "split", "table")),
    ],
    ids=range(12),
)
def test_json_layouts(save, text):
    assert_bars(read_bars(save(text, "prices.json")), HOURS)


def test_json_with_several_tables(save):
    assert list(read_market(save(json.dumps({"bars": {"A": RECORDS, "B": RECORDS}}), "prices.json"))) == ["A", "B"]
    bars = read_bars(save(json.dumps({"prices": [row[:2] for row in ROWS], "market_caps": ROWS}), "prices.json"))
    assert bars["close"].tolist() == HOURS["open"].tolist()


def test_a_short_json_row_is_refused(save):
    with pytest.raises(DataError, match="row 41 has 5 values"):
        read_bars(save(json.dumps([*ROWS, ROWS[0][:5]]), "prices.json"))


def test_packed_and_binary_files(save, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("folder/prices.csv", HOURS.to_csv())
        archive.writestr("__MACOSX/folder/._prices.csv", "")
    HOURS.to_parquet(tmp_path / "prices.parquet")
    HOURS.reset_index().to_feather(tmp_path / "prices.feather")
    save(gzip.compress(json.dumps(ROWS).encode()), "prices.JSON.gz")
    save(bz2.compress(HOURS.to_csv().encode()), "prices.csv.bz2")
    for path in list(tmp_path.iterdir()):
        assert_bars(bars := read_bars(path), HOURS)
        assert bars.attrs["name"] == "prices"
        with pytest.raises(DataError, match="cannot be read"):
            read_bars(save(path.read_bytes()[:-30], "cut-" + path.name))


def test_workbooks(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Daily prices"]}).to_excel(book, sheet_name="Read me")
        BARS.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    assert_bars(read_market(path)["book"], BARS)
    WIDE.swaplevel(axis=1).sort_index(axis=1).to_excel(path)
    assert_bars(read_market(path)["V"], MARKET["V"])
    with pd.ExcelWriter(path) as book:
        for name, bars in MARKET.items():
            bars.to_excel(book, sheet_name=name)
    assert_bars(read_market(path)["V"], MARKET["V"])


XLS = Path(__file__).with_name("three_days.xls")  # a title, an empty row, a header, and dates shown as 04/03/2024


def write_ods(path, rows):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Prices">'
            f"{''.join(f'<table:table-row>{row}</table:table-row>' for row in rows)}"
            '<table:table-row table:number-rows-repeated="1048000">'
            '<table:table-cell table:number-columns-repeated="16384"/></table:table-row>'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


def ods_cell(value):
    kind = {str: "string", float: "float"}.get(type(value), "date")
    held = {"string": "", "float": f'office:value="{value}"', "date": f'office:date-value="{value}"'}[kind]
    return f'<table:table-cell office:value-type="{kind}" {held}><text:p>{value}</text:p></table:table-cell>'


def test_xls(save):
    for path in XLS, save(XLS.read_bytes(), "prices.csv"):
        bars = read_bars(path, decimal=",")  # cells that hold numbers have no decimal mark
        assert bars.index.strftime("%F").tolist() == ["2024-03-04", "2024-03-05", "2024-03-06"]
        assert bars.iloc[-1].tolist() == [10.625, 11.125, 10.375, 10.875, 1400]
    with pytest.raises(DataError, match="cannot be read"):
        read_bars(save(XLS.read_bytes()[:700], "cut.xls"))


def test_ods(tmp_path):
    rows = [["Date", *BARS], *([day.date(), *bar] for day, bar in zip(BARS.index, BARS.values.tolist(), strict=True))]
    rows = ["".join(map(ods_cell, row)) for row in rows]
    write_ods(tmp_path / "KO.ods", rows)
    assert_bars(read_market(tmp_path)["KO"], BARS)
    stray = '<table:table-cell table:number-columns-repeated="16000"/>' + ods_cell(1.0)
    with pytest.raises(DataError, match=r"42 rows of 16,001 columns, over the limit"):
        read_bars(write_ods(tmp_path / "stray.ods", [*rows, stray]))


@pytest.mark.parametrize("name", ["prices.csv", "prices.xls", "prices.xlsx", "prices.zip", "prices.gz", "prices"])
def test_the_content_tells_the_format_whatever_the_name(save, tmp_path, name):
    BARS.to_excel(book := tmp_path / "book.xlsx")
    text = BARS.to_csv(sep="\t").encode()
    for content in book.read_bytes(), BARS.to_parquet(), text, gzip.compress(text), BARS.to_json(date_format="iso"):
        assert_bars(read_bars(save(content, name)), BARS)
    with pytest.raises(DataError, match=r"web page.*save it from there as xlsx"):
        read_bars(save(BARS.to_html(), name))


def test_size_limits_hold_also_once_unpacked(save, tmp_path):
    with (tmp_path / "big.csv").open("wb") as big:
        big.truncate(513 * 2**20)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ1000000"] = 1
    book.save(tmp_path / "stray.xlsx")
    save(gzip.compress(bytes(2**20)) * 129, "big.json.gz")
    save(",".join(["1.5"] * 5000) + "\n" * 20_000 + "1", "sparse.csv")
    for path in tmp_path.iterdir():
        with pytest.raises(DataError, match="over the limit"):
            read_bars(path)


def test_missing_files_and_folders(tmp_path):
    for source, message in [(tmp_path / "no.csv", "no file"), (r"C:\no.csv", "no file"), (tmp_path, "no price files")]:
        with pytest.raises(DataError, match=message):
            read_bars(source)
