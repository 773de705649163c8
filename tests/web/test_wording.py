import ast
import re
from pathlib import Path

import pytest

import btdqn
from btdqn.errors import amount, flag, setting
from btdqn.web.controls import CONTROLS, IN_PERCENT
from btdqn.web.wording import with_labels


@pytest.mark.parametrize(
    ("mention", "shown"),
    [
        (flag("interval"), "“Bar size”"),
        (flag("decimal", ","), "“Decimal sign: comma”"),
        (flag("adjust", False, spelled="--no-adjust"), "“Prices: as traded”"),
        (flag("dayfirst", False, spelled="--monthfirst"), "“Order of dates: month first”"),
        (flag("resize", True), "“Resize”"),
        (flag("slippage", 0.0025), "“Slippage, %: 0.25”"),
        (flag("trust", "max_weight"), "“Trust: max_weight”"),
        (flag("start"), "“First bar”"),
        (flag("start", spelled="--from"), "“Results from”"),
        (flag("columns", spelled="--column"), "--column (columns=)"),
        (flag("port"), "--port (port=)"),
        (setting("learning_rate"), "“Learning rate”"),
        (setting("min_evidence", "none"), "“Min evidence: none”"),
        (setting("short", True), "“Short: yes”"),
        (setting("workers"), "workers"),
        (amount("fee", 0.05, "0.05"), "5"),
        (amount("fee", 0, "0"), "0"),
        (amount("fee", "900%", "'900%'"), "900"),
        (amount("batch", 65536, "65,536"), "65,536"),
        (amount("fee", None, "As a fraction."), "Commission on the traded value."),
    ],
    ids=lambda text: btdqn.errors.worded(text),
)
def test_a_mention_is_shown_as_its_control(mention, shown):
    assert with_labels(btdqn.SettingsError(f"Give {mention} here.")) == f"Give {shown} here."


@pytest.mark.parametrize("name", IN_PERCENT)
def test_a_limit_is_told_in_the_unit_of_its_control(name):
    with pytest.raises(btdqn.SettingsError) as refusal:
        btdqn.Settings(**{name: "900%"})
    shown = with_labels(refusal.value)
    assert shown.startswith(f"“{CONTROLS[name].label}”") and shown.endswith(IN_PERCENT[name])
    low, high, given = re.findall(r"-?\d+(?:\.\d+)?", shown)
    assert given == "900"
    btdqn.Settings(**{name: f"{low}%"})
    btdqn.Settings(**{name: f"{high}%"})
    with pytest.raises(btdqn.SettingsError):
        btdqn.Settings(**{name: f"{float(high) + 0.01}%"})


def test_options_that_clash_are_named_by_their_controls():
    with pytest.raises(btdqn.SettingsError) as refusal:
        btdqn.run("synthetic:trend,bars=600", folds=2, retrain="yearly")
    assert re.findall("“(.*?)”", with_labels(refusal.value))[:2] == ["Folds", "Retrain"]


def test_the_users_own_text_stays():
    error = btdqn.DataError(f"a --end fee=1.csv has no risk_free: give {flag('end')}.")
    assert with_labels(error) == "a --end fee=1.csv has no risk_free: give “Last bar”."


def test_no_error_spells_the_flag_of_a_control_by_hand():
    flags = "|".join(spelled for option in CONTROLS.values() for spelled in option.flags)
    by_hand = re.compile(rf"(?<![\w-])({flags})(?![\w-])|\(({'|'.join(CONTROLS)})=\w*\)")
    package = Path(btdqn.__file__).parent
    found = []
    for file in set(package.rglob("*.py")) - set(package.glob("commands/*.py")):
        source = file.read_text(encoding="utf-8")
        for statement in ast.walk(ast.parse(source)) if by_hand.search(source) else ():
            if isinstance(statement, ast.Raise):
                texts = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
                # A text without spaces is the `spelled` of a mention.
                found += [(file.name, text) for text in map(str, texts) if " " in text and by_hand.search(text)]
    assert found == []
