"""A setting's value as users type it, checked and converted to its declared type."""

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import Field
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from btdqn.errors import SettingsError, amount, setting


def suggestion(typed: object, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist."""
    known = list(known)
    close = difflib.get_close_matches(str(typed).lower(), known, n=1)
    if close:
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(known)}." if len(known) < 25 else " `btdqn settings` lists them."


def checked(declared: Field, value: Any) -> Any:
    """The value as its declared type. Text, as typed after `--set` or in TOML, is converted."""
    kind, *optional = kinds_of(declared)
    word = value.strip().lower() if isinstance(value, str) else "none" if value is None else value
    if optional and isinstance(word, str) and word in ("none", "null"):
        return None
    if get_origin(kind) is tuple:
        if isinstance(value, str):
            value = [item.strip(" '\"") for item in split_list(value)]
        items = value if isinstance(value, Iterable) else [value]
        return tuple(_validated(declared, get_args(kind)[0], item) for item in items)
    return _validated(declared, kind, word if get_origin(kind) is Literal or isinstance(value, str) else value)


def split_list(text: str) -> list[str]:
    """The items between commas. A comma within an item's parentheses is part of it, as in macd(12,26,9)."""
    inner = text[1:-1] if (text := text.strip()).startswith(("[", "(")) and text.endswith(("]", ")")) else text
    return [item.strip() for item in re.findall(r"(?:\([^()]*\)|[^,])+", inner) if item.strip()]


def kinds_of(declared: Field) -> tuple[Any, ...]:
    """A setting's type, and then `NoneType` if it may be left open."""
    return get_args(declared.type) if get_origin(declared.type) in (Union, UnionType) else (declared.type,)


def _validated(declared: Field, kind: Any, value: Any) -> Any:
    name = declared.name
    low, high, meaning = (declared.metadata[key] for key in ("low", "high", "meaning"))
    try:
        return _adapter(kind, low, high).validate_python(value)
    except ValueError:
        if choices := get_args(kind):
            raise SettingsError(f"{setting(name)} cannot be {value!r}.{suggestion(value, choices)}") from None
        least, most = (amount(name, bound, f"{bound:,.10g}") for bound in (low, high))
        bounds = f"of at least {least}" if high == math.inf else f"from {least} to {most}"
        wanted = {int: f"a whole number {bounds}", float: f"a number {bounds}", bool: "true or false", str: "text"}
        given = amount(name, value or repr(value), repr(value))
        raise SettingsError(
            f"{setting(name)} must be {wanted[kind]}, not {given}. {amount(name, None, meaning)}"
        ) from None


@cache
def _adapter(kind: Any, low: float, high: float) -> Any:
    import pydantic  # here, since it takes longer to load than all of `btdqn --help`

    if kind in (int, float):
        bounds = pydantic.Field(ge=low, le=None if high == math.inf else high, allow_inf_nan=False)
        kind = Annotated[kind, bounds, pydantic.BeforeValidator(_number)]
    return pydantic.TypeAdapter(kind)


def _number(value: Any) -> float:
    text = str(value)  # so that True is no number
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
