"""The user's own rules on top of an agent: `adjust` on every bar, and stops."""

import backtrader as bt
import numpy as np
import pytest

import btdqn
from btdqn.feeds import make_feed
from tests.markets import TASKS, busy_agent, busy_allocator, gappy, market, run_cerebro, signalled

pytestmark = pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")


def agent_for(task, **settings):
    data = market(TASKS.get(task, 4), gap=0.001)
    trained = busy_allocator(data, 200, **settings) if task == "allocation" else busy_agent(data, task=task, **settings)
    return data, trained


def gross(ledger, data):
    closes = np.column_stack([bars["close"] for bars in data.values()])
    return (ledger["positions"] * closes).abs().sum(axis=1) / ledger["equity"]


class HalfBelowTheAverage(btdqn.DQNStrategy):
    def __init__(self):
        self.average, self.shares = bt.ind.SMA(period=10), {}

    def adjust(self, target):
        assert len(self) not in self.shares
        share = self.shares[len(self)] = 1.0 if self.data.close[0] > self.average[0] else 0.5
        return {name: share * units for name, units in target.items()}


@pytest.mark.parametrize("task", ["single", "rotation", "portfolio", "allocation"])
def test_adjust_resizes_a_holder_at_every_crossing_and_at_no_other_time(task):
    data, agent = agent_for(task, min_evidence=100)
    done, ledger = run_cerebro(data, HalfBelowTheAverage, agent=agent)
    assert list(done.shares) == list(range(201, 401))
    wanted = np.array(list(done.shares.values()))[:-1]
    crossings = np.count_nonzero(np.diff(wanted))
    assert crossings > 25
    invested = gross(ledger, data).iloc[201:].to_numpy()
    # What the equity has gained on the agent's own units is bought a bar after the crossing.
    settled = np.diff(wanted, prepend=wanted[0]) <= 0
    np.testing.assert_allclose(invested[settled], wanted[settled], atol=0.07)
    assert invested[~settled].min() > 0.85
    assert crossings < ledger["fills"]["time"].nunique() <= 1.25 * crossings
    assert done.refused == 0


@pytest.mark.parametrize("task", [*TASKS, "allocation"])
def test_an_adjust_that_changes_nothing_changes_nothing_and_half_is_not_halved_again(task):
    class Scaled(btdqn.DQNStrategy):
        params = (("share", 1.0),)

        def adjust(self, target):
            return {name: self.p.share * units for name, units in target.items()}

    data, agent = agent_for(task, max_hold=7, headroom=0.03)
    plain = run_cerebro(data, agent=agent)[1]
    assert run_cerebro(data, Scaled, agent=agent)[1]["equity"].equals(plain["equity"])
    half = run_cerebro(data, Scaled, agent=agent, share=0.5)[1]
    assert gross(half, data).mean() == pytest.approx(gross(plain, data).mean() / 2, rel=0.1)
    if task in ("single", "pairs", "rotation"):
        assert np.sign(half["positions"]).equals(np.sign(plain["positions"]))


class Stopped(btdqn.DQNStrategy):
    """Has a stop order close the first feed on the bar 251."""

    def next(self):
        super().next()
        if len(self) == 250:
            self.close(exectype=bt.Order.Stop, price=self.data.close[0] * (2 if self.position.size > 0 else 0.5))


@pytest.mark.parametrize(("cooldown", "bars"), [(None, 5), (12, 12), (0, 0)])
@pytest.mark.parametrize("task", ["single", "rotation", "portfolio", "allocation"])
def test_what_a_stop_has_sold_is_bought_back_only_after_the_cooldown(task, cooldown, bars):
    data, agent = agent_for(task, min_evidence=100, gamma=0.8)
    held = run_cerebro(data, Stopped, agent=agent, cooldown=cooldown)[1]["positions"]
    assert np.flatnonzero(held["A"].iloc[202:] == 0).tolist() == list(range(48, 49 + bars))
    assert (held.iloc[202:, 1:] > 0).all(axis=None)


def test_a_spread_whose_leg_is_stopped_is_closed_whole():
    data, agent = agent_for("pairs", idle="never", train_fee=0.05)
    held = run_cerebro(data, Stopped, agent=agent, cooldown=6)[1]["positions"] != 0
    assert held.iloc[[249, 250, 251, 256, 257]].to_numpy().tolist() == [[1, 1], [0, 1], [0, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize(("cooldown", "flat"), [(None, 1), (4, 5)])
def test_a_cooldown_that_was_given_also_follows_adjust(cooldown, flat):
    class Exit(btdqn.DQNStrategy):
        def adjust(self, target):
            return {"A": 0} if len(self) == 250 else target

    data, agent = agent_for("single", min_evidence=100)
    assert (run_cerebro(data, Exit, agent=agent, cooldown=cooldown)[1]["positions"]["A"].iloc[202:] == 0).sum() == flat


@pytest.mark.parametrize("preload", [True, False])
def test_warm_up_bars_are_enough_and_there_is_no_target_before(preload):
    class Recording(btdqn.DQNStrategy):
        def __init__(self):
            self.targets = []

        def next(self):
            super().next()
            self.targets.append((self.target, self.reasons))

    agent = agent_for("single", short=True, idle="never")[1]
    bars = {"A": gappy()[-agent.warm_up() :]}
    *before, (target, reasons) = run_cerebro(bars, Recording, agent=agent, cerebro=bt.Cerebro(preload=preload))[
        0
    ].targets
    assert before == [({}, {})] * (agent.warm_up() - 1)
    decision = btdqn.decide(agent, bars, allow_stale=True)
    assert (target, reasons) == (pytest.approx(decision.target.to_dict()), pytest.approx(decision.reasons))
    assert len(reasons) == 3


@pytest.mark.parametrize("preload", [True, False])
def test_a_column_that_changes_its_scale_stops_the_strategy(preload):
    bars = signalled(bars=500)
    agent = busy_agent(bars, columns="signal", screening=None)
    bars.iloc[400:, -1] *= 100
    with pytest.raises(btdqn.DataError, match=r"stopped on 2015-01-17 18:00: the column 'signal' is -?100,"):
        run_cerebro({"": make_feed(bars)}, agent=agent, cerebro=bt.Cerebro(preload=preload))
    assert len(run_cerebro({"": make_feed(bars)}, agent=agent, trust="signal")[1]["fills"])


def test_a_partial_sale_beside_adjust_is_kept_and_not_halved_again():
    class Trimming(btdqn.DQNStrategy):
        def adjust(self, target):
            return {name: units / 2 for name, units in target.items()}

        def next(self):
            super().next()
            if len(self) == 250:
                self.sell(size=self.position.size / 10)

    data, agent = agent_for("single", min_evidence=100)
    held = run_cerebro(data, Trimming, agent=agent)[1]["positions"]["A"]
    np.testing.assert_allclose(held.iloc[250:], 0.9 * held.iloc[249])
