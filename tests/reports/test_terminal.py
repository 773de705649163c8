import re

import pytest

from btdqn.reports.terminal import costs, findings, print_summary
from tests.reports.made import explained, scripted


@pytest.mark.parametrize(("names", "task"), [(["S0"], "single"), ([f"S{n}" for n in range(30)], "allocation")])
def test_the_inputs_the_orders_and_the_advice_come_briefly_before_the_verdict(names, task, capsys):
    summary = explained(scripted(100, names, task)).summary
    print_summary(summary)
    inputs, orders, note, advice, _, verdict = capsys.readouterr().out.splitlines()[-6:]
    assert "<i>in0 (+1.000%, t = 4.2); <i>in1 (+0.995%); " in inputs and inputs.endswith("and 295 others.")
    assert orders.endswith(": buy 1 S0." if task == "single" else "buy 19 S18; buy 16 S15; and 5 others.")
    assert (note, advice, verdict) == ("The last bar is old.", "Try <more> assets.", summary["verdict"]["sentence"])


def test_a_users_strategy_goes_by_its_name(capsys):
    summary = scripted(names=["A", "B"], task="rotation", strategy="myRule", break_even_fee=0.002).summary
    summary |= {"delay": summary["agent"]}
    del summary["settings"], summary["folds"]
    print_summary(summary)
    printed = capsys.readouterr().out
    assert "agent" not in printed.lower() and "myRule, one bar late" in printed
    assert "equal parts of A, B" in printed
    assert "buy-and-hold" in next(line for line in printed.splitlines() if "0.200%" in line)


def test_a_benchmark_of_another_asset_is_named(capsys):
    print_summary(scripted(names=["A", "B"], task="rotation", benchmark_asset="SPY").summary)
    printed = capsys.readouterr().out
    assert "SPY" in printed and "equal parts" not in printed


@pytest.mark.parametrize("names", ["A", "AB", "ABC"])
def test_assets_are_ranked_and_counted_only_where_there_are_enough(names):
    summary = scripted(names=names, task="allocation").summary
    summary |= {"contributions": {name: n / 10 for n, name in enumerate(names, 1)}, "mean_holdings": 0.7}
    said = " ".join(findings(summary))
    assert re.findall(r"\(([-+][\d.]+%)\)", said) == ([] if names == "A" else [f"+{len(names)}0.0%", "+10.0%"])
    assert ("0.7" in said) == (len(names) > 2)


@pytest.mark.parametrize("names", ["A", "AB"])
def test_a_measured_spread_is_given_as_a_figure(names):
    summary = scripted(names=names, task="allocation").summary | {"assets_with_spread": len(names)}
    summary["costs"]["slippage"] = 0.00125
    assert "0.125%" in costs(summary) and ("asset" in costs(summary)) == (len(names) > 1)
