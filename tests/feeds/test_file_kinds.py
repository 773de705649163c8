import bz2
import gzip
import json
import zipfile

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
