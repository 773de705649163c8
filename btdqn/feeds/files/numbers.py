"""Numbers as people and spreadsheets write them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from btdqn.errors import flag
from btdqn.feeds.files.cells import Table
from btdqn.feeds.vocabulary import meaning, writes_decimal_commas

CURRENCY = r"(?:us|[acr]|hk|nz)?\$|[€£¥₹₩₽₺₿]|usdt?|eur|gbp|chf|jpy|inr|cad|aud|rs\.?|kr\.?|zł"
_EMPTY = ["", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "null", "none", "nan", "na", "n/a", "#n/a", "n.a.", "nd"]
# As programs, people and spreadsheets in German, French, Spanish, Italian, Portuguese and Dutch write them.
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], "0"),
}
_SCALES = {
    **{"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12},
    **{"tsd": 1e3, "mio": 1e6, "mln": 1e6, "mn": 1e6, "mrd": 1e9, "bn": 1e9},
    **{"万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8},
}
# Spellings that only a decimal point (P) with a grouping comma (G) explains. 1.234 and 1,234 are not among them.
_PROOF = r"P\d{1,2}(?:[^\d.,]|$)|P\d{4}|\d{4}P\d|(?:^|[^\d.,])0?P\d|G\d+P\d|G\d+G\d{3}|P\d+[eE]"
_NUMBER = r"[-+]?(([1-9]\d{0,2}(G\d{2,3})*G\d{3}|\d+)(P\d*)?|P\d+)(e[-+]?\d+)?"
_DECIMAL_FLAGS = f"{flag('decimal', '.')} or {flag('decimal', ',')}"


def read_numbers(cells: pd.DataFrame, table: Table, decimal: str | None) -> pd.DataFrame:
    """The cells as floats, NaN where empty. One decimal mark holds for the whole table."""
    texts = [cells[column] for column in sorted(cells) if cells[column].dtype == "str"]
    plain = {column: plain_floats(cells[column]) for column in cells} if decimal != "," else {}
    # Plain numbers can prove no comma, so one proof of the point settles it.
    if plain and all(values is not None for values in plain.values()):
        firsts = (str(cell) for text in texts for cell in text.array[:5])
        if not texts or any(re.search(_with_mark(_PROOF, "."), cell) for cell in firsts):
            return pd.DataFrame(plain, cells.index, copy=False)
    mark = decimal or _proven_mark([text.iloc[:1000] for text in texts]) or _proven_mark(texts)
    mark = mark or _proven_mark(_other_numbers(table, cells.columns)) or _unproven_mark(texts, table)
    return pd.DataFrame({column: _floats(cells[column], table, mark) for column in cells}, cells.index, copy=False)


def flags_as_digits(cells: pd.Series) -> pd.Series:
    """The cells with 1 for TRUE or yes, and 0 for FALSE or no."""
    if cells.dtype != "str":
        return cells
    words = cells.str.strip().str.lower()
    return cells.mask(words.isin(_FLAGS), words.map(_FLAGS)) if words.isin(_FLAGS).any() else cells


def plain_floats(cells: pd.Series) -> np.ndarray | None:
    """The cells as floats, or None unless each is a number as a program writes it."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64, na_value=np.nan)
    try:
        values = pa.array(cells)
        values[:20].cast(pa.float64())  # Arrow is slow to fail on a long column
        return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _with_mark(pattern: str, mark: str) -> str:
    return pattern.replace("P", f"[{mark}]").replace("G", "[,]" if mark == "." else "[.]")


def _proven_mark(texts: list[pd.Series]) -> str | None:
    if not texts:
        return None
    cells = pd.concat(texts, ignore_index=True)
    proofs = {mark: cells.str.contains(_with_mark(_PROOF, mark)).sum() for mark in ".,"}
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def _other_numbers(table: Table, read: pd.Index) -> list[pd.Series]:
    """The numbers in named columns that are not read, such as a change of 0,5%."""
    others = [n for n, label in enumerate(table.labels) if label and not meaning(label)[0] and n not in read]
    texts = (table.cells[n].iloc[:1000] for n in others if table.cells[n].dtype == "str")
    return [text[text.str.fullmatch(r"\s*[-+]?\d+[.,]\d+ ?%?\s*")] for text in texts]


def _unproven_mark(texts: list[pd.Series], table: Table) -> str:
    """A point, unless that is as likely to be wrong: 1,234 alone, 1.002 next to 998, or 17.580 in a German file."""
    dotted = any(re.match(r"\s*\d\d?\.\d\d?\.\d\d", str(cell)) for cell in table.cells.iloc[0])
    continental = table.separator == ";" or writes_decimal_commas(table.labels) or (dotted and table.separator != ",")
    for text in texts:
        doubtful = text.str.contains(r"\d[.,]\d{3}" if continental else r"\d,\d{3}")
        if text.str.fullmatch(r"\s*\d{3}\s*").any():
            doubtful |= text.str.fullmatch(r"\s*\d\.\d{3}\s*")
        if doubtful.any():
            row = doubtful.idxmax()
            raise table.error(
                f"the mark in {text[row]!r} could group thousands or begin decimals. Say which sign is the decimal "
                f"one: {_DECIMAL_FLAGS}.",
                row,
            )
    return "."


def _floats(cells: pd.Series, table: Table, mark: str) -> np.ndarray:
    if (mark == "." or cells.dtype != "str") and (values := plain_floats(cells)) is not None:
        return values
    text = cells.astype("str").fillna("")
    # In a wide table, most assets' columns have empty cells.
    if mark == "." and (values := plain_floats(text.mask(text == ""))) is not None:
        return values
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC")
    text = text.str.lower().str.replace(rf"^\s*('|{CURRENCY})|({CURRENCY}|%)\s*$", "", regex=True).str.strip()
    text = text.str.replace("\N{MINUS SIGN}", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    text = text.str.replace("[ '\N{RIGHT SINGLE QUOTATION MARK}]([0-9]{3})", r"\1", regex=True)
    scale: float | np.ndarray = 1.0
    if (scaled := text.str.contains(rf"\d ?(?:{'|'.join(_SCALES)})\.?$")).any():
        scale = text.str.replace(r"^.*\d ?|\.$", "", regex=True).map(_SCALES).where(scaled, 1.0).to_numpy(np.float64)
        text = text.mask(scaled, text.str.replace(r"\D+$", "", regex=True))
    text = text.mask(text.isin(_EMPTY))
    wrong = text.notna() & ~text.str.fullmatch(_with_mark(_NUMBER, mark))
    if wrong.any():
        row = wrong.idxmax()
        other = text[[row]].str.fullmatch(_with_mark(_NUMBER, "," if mark == "." else ".")).item()
        problem = "is not a number. Mend it."
        if other:
            problem = f"lacks the others' decimal mark {mark!r}. Give {_DECIMAL_FLAGS}."
        label = table.labels[cells.name] or f"column {cells.name + 1}"
        raise table.error(f"{str(cells[row])[:40]!r} under {label} {problem}", row)
    text = text.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False) * scale
