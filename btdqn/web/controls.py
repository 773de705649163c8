"""The page's controls: the options that the commands declare, and every setting."""

import re
from dataclasses import replace
from typing import Any

from btdqn import settings
from btdqn.feeds.options import READING, WATCHING, Option
from btdqn.settings import COSTS
from btdqn.studies.terms.options import ORDER_COSTS, STUDY_OPTIONS

# The settings that reports give in percent. Their own meanings speak of fractions.
IN_PERCENT = {
    "fee": "Commission on the traded value.",
    "train_fee": "The commission that the agent learns with, if not the fee.",
    "slippage": "How much worse than the open a fill is. By default half the spread that the bars show.",
    "interest": "Yearly interest on short positions.",
    "risk_free": "Yearly rate that cash could earn, for Sharpe ratios.",
}


def _of_setting(row: dict[str, str]) -> Option:
    name = row["name"]
    choices: dict[Any, str] = {choice: choice for choice in filter(None, row["choices"].split(", "))}
    if settings.Settings.__dataclass_fields__[name].type in (bool, bool | None):
        choices = {True: "yes", False: "no"}
    label = name.replace("_", " ").capitalize()
    usage = f"--{name.replace('_', '-')} VALUE"
    if name in IN_PERCENT:
        return Option(usage, f"{label}, %", IN_PERCENT[name], percent=True)
    return Option(usage, label, re.sub("`(.*?)`", r"“\1”", row["meaning"]), choices=choices)


SETTINGS = {row["name"]: _of_setting(row) for row in settings.describe()}
READING_OPTIONS = READING | WATCHING
# By the kind of job, the fields beside `reading` and `settings`.
JOB_OPTIONS = STUDY_OPTIONS | {
    kind: STUDY_OPTIONS[kind] | {name: replace(SETTINGS[name], hint="the agent's") for name in costs}
    for kind, costs in (("backtest", COSTS), ("decide", ORDER_COSTS))
}
# Of two with one name, messages mean the later.
CONTROLS = {name: one for group in (*JOB_OPTIONS.values(), READING_OPTIONS, SETTINGS) for name, one in group.items()}


def as_typed(option: Option, value: Any) -> str:
    """A value, or its spelling in a message, as the option's control shows it."""
    if isinstance(value, list | tuple):
        return ", ".join(as_typed(option, item) for item in value)
    words = {str(choice).lower(): word for choice, word in option.choices.items()}
    text = "none" if value is None else str(value)
    if option.percent and not text.endswith("%"):
        try:
            return f"{100 * float(text):.10g}"
        except ValueError:
            return text
    text = f"{value:.10g}" if isinstance(value, float) else text
    return words.get(text.lower(), text.removesuffix("%") if option.percent else text)
