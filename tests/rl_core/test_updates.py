"""The learner's switches against calculations by hand."""

import numpy as np
import pytest
import torch

from btdqn.feeds.market import Market
from btdqn.rl_core.defaults import with_network
from btdqn.rl_core.dqn.network import duel
from btdqn.rl_core.dqn.replay import PrioritizedReplay, Replay
from btdqn.rl_core.execution.simulator import Rollout
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import NO_ACTION
from btdqn.rl_core.training import Training
from btdqn.settings import Settings
from tests.markets import gappy

PLAIN = {"head": "joint", "members": 1, "min_evidence": None, "fee": 0, "headroom": 0, "interest": 0, "window": 10}
FLAT, LONG, SHORT = range(3)
BARS = gappy(gap=0)


def training(**changes):
    settings = with_network(Settings().updated(**PLAIN | {"short": True} | changes), 1, len(BARS), 86_400)
    return Training(Market.of(BARS).prices, settings, bar_seconds=86_400)


def fix_q(network, values):
    """Make a network without dueling give these Q-values whatever it sees."""
    with torch.no_grad():
        network.head.out.weight.zero_()
        network.head.out.bias[:] = torch.tensor(values)[:, None]


def errors(run, actions, row=50):
    batch = run.loop.transitions.batch(np.array([row]), Account.batch(1, 1, 10_000), np.array([actions]))
    q, target = run.loop.learner.q_and_target(batch)
    return (q - target).numpy(force=True).ravel()


def remember_nine_bars_long(run):
    rows = np.array([50])
    run.loop.replay.add(rows, run.data.simulator.rollout(rows, Account.batch(1, 1, 1e4), np.full((1, 9), LONG)), True)


def rollout_of(actions):
    actions = np.array(actions)
    trail = Account.batch(actions.shape[1] + 1, 1).repeated(len(actions))
    return Rollout(trail, actions, np.zeros(actions.shape), np.empty(0))


@pytest.mark.parametrize(("double", "ahead"), [(True, 20), (False, 30)])
def test_the_double_target_values_the_online_choice_with_the_target_network(double, ahead):
    run = training(double=double, dueling=False, gamma=0.5)
    fix_q(run.loop.learner.network, [1.0, 3.0, 2.0])
    fix_q(run.loop.learner.target, [10.0, 20.0, 30.0])
    assert errors(run, [[FLAT]]) == pytest.approx([1 - 0.5 * ahead])


def test_every_action_gets_its_own_reward_from_one_bar():
    run = training(dueling=False, gamma=0)
    fix_q(run.loop.learner.network, [0.0, 0.0, 0.0])
    move = BARS["close"].iloc[51] / BARS["close"].iloc[50] - 1
    assert -errors(run, [[FLAT], [LONG], [SHORT]]) * run.unit == pytest.approx(np.log1p([0, move, -move]), abs=1e-7)


@pytest.mark.parametrize("targets", ["every", "taken"])
def test_only_the_taken_action_is_learned_unless_every_one_is(targets):
    run = training(targets=targets, dueling=False, weight_decay=0, batch=8, optimizer="sgd")
    run.loop.replay.add(
        np.array([50]),
        run.data.simulator.rollout(np.array([50]), Account.batch(1, 1, 1e4), np.full((1, 9), LONG)),
        True,
    )
    before = run.loop.learner.network.head.out.bias.clone()
    run.loop.learn(0.0)
    moved = (run.loop.learner.network.head.out.bias != before).ravel().tolist()
    assert moved == ([True, True, True] if targets == "every" else [False, True, False])


def test_the_n_step_return_sums_discounted_rewards_and_stops_at_the_end_of_an_episode():
    run = training(n_step=3, dueling=False, gamma=0.5, headroom=1e-9)
    for network in (run.loop.learner.network, run.loop.learner.target):
        fix_q(network, [0.0, 0.0, 8.0])
    first, second, third = np.diff(np.log(BARS["close"].iloc[50:54])) / run.unit
    assert -errors(run, [[LONG, LONG, LONG]]) == pytest.approx([first + second / 2 + third / 4 + 8 / 8], rel=1e-5)
    assert -errors(run, [[LONG, FLAT, NO_ACTION]]) == pytest.approx([first + 8 / 4], rel=1e-5)


def test_replay_follows_each_episode_across_rollouts_and_forgets_the_oldest():
    replay = Replay(8, 1)
    replay.add(np.array([10, 20]), rollout_of([[0, 1], [2, NO_ACTION]]), fresh=True)
    replay.add(np.array([12, 22]), rollout_of([[2, 0], [NO_ACTION, NO_ACTION]]), fresh=False)
    replay.add(np.array([30, 40]), rollout_of([[1], [1]]), fresh=True)
    end = NO_ACTION
    assert replay.rows[:7].tolist() == [10, 11, 20, 12, 13, 30, 40]
    assert replay.sequences(np.arange(5), 3).tolist() == [
        [0, 1, 2],
        [1, 2, 0],
        [2, end, end],
        [2, 0, end],
        [0, end, end],
    ]
    replay.add(np.array([31, 41]), rollout_of([[2], [0]]), fresh=False)
    assert (len(replay), replay.rows[0]) == (8, 41)
    assert replay.sequences(np.array([6]), 3).tolist() == [[1, 0, end]]


def test_prioritized_replay_draws_by_priority_and_weights_against_it():
    replay = PrioritizedReplay(5, 1, alpha=0.5)
    replay.add(np.array([0]), rollout_of([[0, 0, 0, 0]]), fresh=True)
    replay.prioritize(np.arange(4), np.array([1.0, 4.0, 9.0, 16.0]))
    places, weights = replay.draw(np.random.default_rng(0), 1000, beta=1.0)
    assert np.bincount(places) == pytest.approx([100, 200, 300, 400], abs=1)
    assert weights == pytest.approx(1 / (places + 1))
    replay.add(np.array([9]), rollout_of([[0]]), fresh=True)  # a new step gets the highest priority so far
    places, weights = replay.draw(np.random.default_rng(0), 1400, beta=0.5)
    assert np.bincount(places) == pytest.approx([100, 200, 300, 400, 400], abs=1)
    assert weights == pytest.approx(np.minimum(places + 1, 4) ** -0.5)


@pytest.mark.parametrize(
    ("loss", "each"), [("mse", lambda e: e**2), ("huber", lambda e: np.where(e < 1, e**2 / 2, e - 0.5))]
)
def test_the_loss_carries_the_importance_weights_and_sets_new_priorities(loss, each):
    run = training(
        loss=loss, prioritized=True, priority_alpha=1, priority_beta=1, targets="taken", dueling=False, gamma=0, batch=4
    )
    fix_q(run.loop.learner.network, [0.5, 3.0, 0.0])
    account, rows = Account.batch(2, 1, 1e4), np.array([50, 60])
    run.loop.replay.add(rows, run.data.simulator.rollout(rows, account, np.array([[FLAT], [LONG]])), True)
    run.loop.replay.prioritize(np.arange(2), np.array([1.0, 3.0]))
    sizes = np.abs([errors(run, [[FLAT]], 50)[0], errors(run, [[LONG]], 60)[0]])
    assert run.loop.learn(0.0) == pytest.approx(each(sizes) @ [1, 3 / 3] / 4)
    assert run.loop.replay.tree[run.loop.replay.leaves :][:2] == pytest.approx(sizes)


def test_dueling_adds_the_value_to_advantages_less_their_mean():
    assert duel(torch.tensor([[[10.0], [1.0], [2.0], [6.0]]])).ravel().tolist() == pytest.approx([8, 9, 13])
    assert [training(dueling=on).loop.learner.network.head.out.bias.numel() for on in (True, False)] == [4, 3]


def test_the_target_network_is_copied_on_schedule_and_the_rate_falls():
    run = training(target_sync=3, batch=8)
    run.loop.replay.add(
        np.array([50]),
        run.data.simulator.rollout(np.array([50]), Account.batch(1, 1, 1e4), np.full((1, 9), LONG)),
        True,
    )
    online, target, same = run.loop.learner.network.head.out.bias, run.loop.learner.target.head.out.bias, []
    for _ in range(6):
        run.loop.learn(0.0)
        same.append(torch.equal(online, target))
    assert same == [False, False, True] * 2
    run.loop.learn(1.0)
    assert torch.equal(online, target)


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [
        ("adamw", torch.optim.AdamW),
        ("adam", torch.optim.Adam),
        ("rmsprop", torch.optim.RMSprop),
        ("sgd", lambda *given, **options: torch.optim.SGD(*given, momentum=0.9, **options)),
    ],
)
def test_optimisers_take_the_steps_of_torchs_classes(kind, theirs):
    learner = training(optimizer=kind, learning_rate=0.01, weight_decay=0.3).loop.learner
    own = learner.network.head.out.bias
    other = own.detach().clone().requires_grad_()
    reference = theirs([other], lr=0.01, weight_decay=0.3)
    for _ in range(5):
        for weights, optimizer in ((own, learner.optimizer), (other, reference)):
            optimizer.zero_grad()
            ((weights + 1) ** 4).sum().backward()
            optimizer.step()
    assert own.ravel().tolist() == pytest.approx(other.ravel().tolist())


def test_dropout_acts_in_updates_alone():
    for dropout in (0.0, 0.5):
        run = training(dropout=dropout, dueling=False, gamma=0)
        assert (errors(run, [[FLAT]]) != errors(run, [[FLAT]])).all() == bool(dropout)
        q = [run.policy.values(run.data.inputs, np.arange(5)) for _ in range(2)]
        assert np.array_equal(*q)


@pytest.mark.parametrize("encoder", ["rnn", "gru", "lstm"])
def test_a_recurrent_encoder_learns_in_training_mode_which_cudnn_needs(encoder):
    run = training(encoder=encoder, episodes=1, updates=2, epochs=1)
    modes = set()
    for layer in run.network.modules():
        if isinstance(layer, torch.nn.RNNBase):
            layer.register_forward_pre_hook(lambda own, _: modes.add((torch.is_grad_enabled(), own.training)))
    run.run()
    assert modes == {(True, True), (False, False)}


def test_epsilon_decays_by_episode_and_sets_the_share_of_random_actions():
    schedule = {"epsilon": 0.8, "epsilon_decay": 0.5, "epsilon_end": 0.15, "episodes": 4, "parallel": 4, "updates": 1}
    run = training(**schedule, dueling=False, episode_bars=380, replay=2000)
    fix_q(run.loop.learner.network, [1.0, 0.0, 0.0])
    assert run.run().episodes["epsilon"] == pytest.approx([0.8, 0.4, 0.2, 0.15])
    explored = (run.loop.replay.actions[: 4 * 380].reshape(4, -1) != FLAT).mean(axis=1) * 3 / 2
    assert explored == pytest.approx([0.8, 0.4, 0.2, 0.15], abs=0.08)


@pytest.mark.parametrize(("every", "rounds"), [(None, 3), (10, 15), (20, 9)])
def test_the_update_schedule(every, rounds):
    run = training(episodes=5, parallel=2, episode_bars=50, update_every=every, updates=2, epochs=2)
    agent = run.run()
    assert (run.loop.learner.updates, run.loop.replay.count) == (2 * rounds, 250)
    assert agent.epochs["episode"] == [4, 5]


def test_an_episode_ends_early_once_equity_is_under_the_floor():
    run = training(end_below=0.95, episodes=8, parallel=8, episode_bars=300, updates=1, epsilon_decay=1, replay=3000)
    profits = np.array(run.run().episodes["profit"])
    assert run.loop.replay.count < 8 * 150
    assert -0.1 < profits.min() < -0.05
