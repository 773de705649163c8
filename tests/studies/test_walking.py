from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import btdqn
from tests.markets import BUSY, TASKS, gappy, market

QUICK = BUSY | {"workers": 1}


def seen_rows(result, bars):
    spans = [fold["seen"][0] for fold in result.summary["folds"]]
    return [tuple(bars.index.get_indexer(pd.to_datetime(span))) for span in spans]


def test_folds_expand_or_roll_and_leave_a_gap():
    bars = gappy(bars=1000)
    result = btdqn.walk_forward(bars, **QUICK)
    assert seen_rows(result, bars) == [(0, 499), (0, 599), (0, 699), (0, 799), (0, 899)]
    assert result.equity.index.equals(bars.index[500:])
    rolled = btdqn.walk_forward(bars, folds=2, rolling=True, gap=10, **QUICK)
    assert seen_rows(rolled, bars) == [(0, 489), (250, 739)]
    assert btdqn.walk_forward(bars, folds=1, **QUICK).equity.index[0] == bars.index[700]


@pytest.mark.parametrize("task", TASKS)
def test_folds_form_one_run_that_the_simulator_matches(task):
    data = market(TASKS[task], bars=1000)
    assert btdqn.walk_forward(data, task=task, **QUICK).summary["simulator_gap"] < 1e-9
    held = btdqn.walk_forward(data, task=task, **QUICK | {"min_evidence": 100})
    assert (held.fills["time"] < data["A"].index[510]).all()  # nothing is sold and bought again between folds
    assert any("5 of 5 folds" in note for note in held.summary["notes"])


def test_later_bars_change_nothing_earlier():
    bars = gappy(bars=1000)
    changed = pd.concat([bars[:750], gappy(1, bars=1000)[750:]])
    results = [btdqn.walk_forward(data, continuing=True, **QUICK) for data in (bars, changed)]
    assert results[0].equity[:250].equals(results[1].equity[:250])
    assert [len(agent.episodes["reward"]) for agent in results[0].schedule.values()] == [2, 4, 6, 8, 10]


def test_a_drawdown_halt_lasts_across_folds():
    result = btdqn.walk_forward(gappy(bars=1000), max_drawdown=0.03, **QUICK)
    halt = np.argmax(result.equity <= 0.97 * result.equity.cummax())
    assert 0 < halt < 400
    assert not result.positions.iloc[halt + 1 :].any(axis=None)


def test_short_histories_get_fewer_folds_or_a_refusal():
    summary = btdqn.walk_forward(gappy(bars=450), **QUICK).summary
    assert len(summary["folds"]) == 2
    assert any("too few bars for 5 folds" in note for note in summary["notes"])
    with pytest.raises(btdqn.DataError, match="Too few bars"):
        btdqn.walk_forward(gappy(bars=50), **QUICK)


def test_seeds_show_their_spread_and_workers_change_nothing():
    bars = gappy(bars=600)
    alone = btdqn.walk_forward(bars, seeds=3, **QUICK)
    with ThreadPoolExecutor(2) as executor:
        together = btdqn.walk_forward(bars, seeds=3, **BUSY, workers=executor)
    assert together.summary == alone.summary
    values = [row["final_value"] for row in alone.summary["seeds"]]
    assert len(set(values)) == 3
    assert values[0] == alone.equity.iloc[-1]


def test_run_keeps_an_agent_trained_on_all_the_bars():
    bars = gappy(bars=600)
    result = btdqn.run(bars, trials=7, **QUICK)
    assert result.agent.seen == ((bars.index[0].value, bars.index[-1].value),)
    assert any("not the saved agent" in note for note in result.summary["notes"])
    assert result.verdict.trials == 7


def test_the_verdict_finds_a_planted_edge_and_none_in_noise():
    quick = {"short": True, "folds": 2, "updates": 8, "workers": 1}
    assert btdqn.walk_forward("synthetic:trend,bars=12000,pull=0.08", **quick).verdict.outcome == "better"
    noise = btdqn.walk_forward("synthetic:noise,bars=12000", **quick)
    assert noise.verdict.outcome != "better"
    assert len(noise.fills) < 60


def test_an_agent_trained_on_simulated_pairs_trades_another_pair_and_is_judged_against_cash():
    other = btdqn.read_market("synthetic:ou,bars=2000,seed=5,deviation_a=0.02,deviation_b=0.03")
    pair = {name: bars * scale for name, scale, bars in zip("XY", (0.1, 7), other.values(), strict=True)}
    for bars in pair.values():
        bars.attrs = {}
    result = btdqn.run(pair, train_on="synthetic:ou", task="pairs", fee=0.0002, updates=8, workers=1)
    assert result.agent.seen == ()
    assert result.summary["verdict_against_cash"]["outcome"] == "better"
    assert np.sign(result.positions).sum(axis=1).abs().mean() < 0.02
