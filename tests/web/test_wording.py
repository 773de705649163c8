import ast
import re
from pathlib import Path

import pytest

import btdqn
from btdqn.web.controls import CONTROLS, IN_PERCENT
from btdqn.web.wording import worded


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Give --decimal . or --decimal , (decimal=).", "Give “Decimal sign: point” or “Decimal sign: comma”."),
        ("Give --no-adjust (adjust=False).", "Give “Prices: as traded”."),
        ("Give an --interval (interval=) of 1d.", "Give a “Bar size” of 1d."),
        ("None between --start and --end (start=, end=).", "None between “First bar” and “Last bar”."),
        ("Test with --slippage 0.0025 (slippage=).", "Test with “Slippage, %: 0.25”."),
        ("Say so with --trust max_weight (trust= on reading).", "Say so with “Trust: max_weight”."),
        ("It needs min_evidence=none. Set short=true.", "It needs “Min evidence: none”. Set “Short: yes”."),
        ("Lower learning_rate, or raise cash.", "Lower “Learning rate”, or raise cash."),
        (
            "Give the same --delay and --column (delay=, columns=).",
            "Give the same “Delay” and --column (command line only).",
        ),
    ],
)
def test_flags_and_keywords_become_labels(message, shown):
    assert worded(message) == shown


@pytest.mark.parametrize("name", IN_PERCENT)
def test_a_limit_is_told_in_the_unit_of_its_control(name):
    with pytest.raises(btdqn.SettingsError) as refusal:
        btdqn.Settings(**{name: "900%"})
    low, high = re.fullmatch(
        r"“.*, %” must be a number from (\S+) to (\S+), not 900\. \D*", worded(refusal.value)
    ).groups()
    btdqn.Settings(**{name: f"{low}%"}), btdqn.Settings(**{name: f"{high}%"})
    with pytest.raises(btdqn.SettingsError):
        btdqn.Settings(**{name: f"{float(high) + 0.01}%"})


def test_options_that_clash_are_named_by_their_controls():
    with pytest.raises(btdqn.SettingsError) as refusal:
        btdqn.run("synthetic:trend", folds=2, retrain="yearly")
    assert worded(refusal.value).startswith("“Folds” and “Retrain” say the same thing")


def test_the_users_own_text_stays():
    assert worded("a --end fee=1.csv: give --end.", ["a --end fee=1.csv"]) == "a --end fee=1.csv: give “Last bar”."
    for message in ("There is no '--end fee=1'.", btdqn.DataError("No such column among close, risk_free.")):
        assert worded(message) == str(message)


def test_no_message_of_the_package_keeps_a_flag_or_keyword_of_a_control():
    flags = "|".join(flag for option in CONTROLS.values() for flag in option.flags)
    mention = re.compile(rf"(?<![\w-])({flags})(?![\w-])|\(({'|'.join(CONTROLS)})=[^{{]*\)")
    package, messages = Path(btdqn.__file__).parent, []
    for file in (file for part in ("feeds", "analyzers", "studies") for file in (package / part).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and "--" in node.value:
                messages += [node.value] * bool(mention.search(node.value))
    assert len(messages) > 50
    assert [shown for shown in map(worded, messages) if mention.search(shown)] == []
