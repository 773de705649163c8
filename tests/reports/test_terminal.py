import pytest

from btdqn.reports.terminal import print_summary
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
    assert (
        "long equal parts of A, B" in printed and "Against buy-and-hold, its lead is gone at a fee of 0.200%" in printed
    )


def test_a_benchmark_of_another_asset_is_named(capsys):
    print_summary(scripted(names=["A", "B"], task="rotation", benchmark_asset="SPY").summary)
    assert "Buy-and-hold holds SPY alone." in capsys.readouterr().out
