"""Errors in the app's words. The package names an option by its flag or keyword, and the app by its control."""

from btdqn.errors import BtdqnError, Mention, worded
from btdqn.feeds.options import Option
from btdqn.web.controls import CONTROLS, as_typed

# A keyword can have two flags: `start` is --start to the reader and --from to a backtest.
_BY_FLAG = {flag: option for option in CONTROLS.values() for flag in option.flags}


def with_labels(error: BtdqnError) -> str:
    """Each option that has a control is quoted by its label, which the page makes a link to that control."""
    return worded(error.message, _label)


def _label(mention: Mention) -> str:
    is_flag = mention.kind == "option" and mention.text.startswith("--")
    option = _BY_FLAG.get(mention.text.split()[0]) if is_flag else CONTROLS.get(mention.name)
    if option is None:
        return mention.text
    if mention.kind == "amount":
        if not mention.value:
            return option.meaning
        return as_typed(option, mention.value) if option.percent else mention.text
    is_tick_box = option.kind is bool and not option.choices
    if is_tick_box or not mention.value:
        return f"“{option.label}”"
    return f"“{option.label}: {as_typed(option, mention.value)}”"


def wanted(option: Option, given: object) -> str:
    """What to type into a control for a number."""
    low, high = option.within
    span = "" if low is None else f" of {low:,} or more" if high is None else f" from {low:,} to {high:,}"
    number = f"a whole number{span}" if option.kind is int else f"a number{span} such as 5000 or 0.5"
    if "," in str(given):
        number += ", with no comma"
    return f"“{option.label}”: give {number}, not {given!r}."
