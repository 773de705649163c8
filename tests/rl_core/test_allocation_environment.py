import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO

import btdqn
from tests.universes import BARS, eventful

WHOLE = {"eligible": "member", "window": 20, "episode_bars": BARS, "slippage": 0}  # one episode, from bar 20


def play(env, actions, seed=0):
    """The observations and infos by bar, and the rewards."""
    first = env.reset(seed=seed)
    steps = [env.step(action) for action in actions]
    seen = [first, *((step[0], step[4]) for step in steps)]
    return {info["bar"]: (observation, info) for observation, info in seen}, [step[1] for step in steps]


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("settings", [{}, {"short": True, "history": 3, "max_hold": 9}])
@pytest.mark.parametrize("fresh", [False, True])
def test_it_passes_the_check_and_trains_under_stable_baselines(fresh, settings):
    env = btdqn.make_env("synthetic:trend,assets=4" if fresh else eventful(), window=20, **settings)
    check_env(env)
    assert env.observation_space.shape == (len(env.assets), len(env.inputs) * settings.get("history", 1) + 2)
    assert PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32).num_timesteps == 32


def test_weights_go_only_where_an_asset_may_be_bought():
    data = eventful()
    seen, rewards = play(btdqn.make_env(data, **WHOLE), np.full((BARS - 21, 6), 0.15))
    may_buy, weights = ({bar: observation[:, column] for bar, (observation, _) in seen.items()} for column in (-2, -1))
    assert [may_buy[bar].tolist() for bar in (210, 228, 280)] == [
        [1, 0, 1, 1, 1, 0],
        [1, 1, 0, 1, 1, 0],
        [1, 1, 1, 0, 0, 1],
    ]
    for bar in (210, 280):
        assert weights[bar] == pytest.approx(0.15 * may_buy[bar], abs=0.015)
        assert not seen[bar][0][may_buy[bar] == 0].any()
    assert len({seen[bar][1]["units"][2] for bar in range(224, 238)}) == 1
    assert weights[230][2] == pytest.approx(
        seen[230][1]["units"][2] * data["S2"]["close"].iloc[224] / seen[230][1]["equity"]
    )
    assert sum(rewards) == pytest.approx(np.log(seen[BARS - 1][1]["equity"] / 10_000))


@pytest.mark.parametrize(
    ("settings", "action", "expected"),
    [
        ({}, [1, 0, 1, 0, 0, 0], [0.5, 0, 0.5, 0, 0, 0]),
        ({}, [0.4, 0, -0.4, 0, 0, 0], [0.4, 0, 0, 0, 0, 0]),
        ({"short": True}, [0.4, 0, -0.4, 0, 0, 0], [0.4, 0, -0.4, 0, 0, 0]),
        ({"max_weight": 0.2}, [0.6, 0, 0.1, 0, 0, 0], [0.2, 0, 0.1, 0, 0, 0]),
        ({"max_holdings": 2}, [0.3, 0, 0.1, 0.2, 0, 0], [0.3, 0, 0, 0.2, 0, 0]),
    ],
)
def test_the_limits_bind_an_action(settings, action, expected):
    seen, _ = play(btdqn.make_env(eventful(), **WHOLE | settings), [action])
    assert seen[21][0][:, -1] == pytest.approx(expected, abs=0.03)


def test_later_prices_and_membership_change_no_observation():
    data, changed = eventful(), eventful()
    for name, bars in changed.items():
        bars.loc[bars.index > data["S0"].index[240]] *= [2, 2, 2, 2, 3, float(name != "S0")]
    actions = np.random.default_rng(0).random((230, 6))
    one, other = (play(btdqn.make_env(market, headroom=0.02, **WHOLE), actions)[0] for market in (data, changed))
    assert [np.array_equal(one[bar][0], other[bar][0]) for bar in one] == [bar <= 240 for bar in one]


def test_a_synthetic_universe_has_a_fresh_path_in_each_episode():
    env = btdqn.make_env("synthetic:noise,assets=3", window=20)
    first, again, other = (play(env, np.ones((5, 3)), seed)[1] for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("action", [1, [0.5] * 5, [np.nan] * 6])
def test_it_refuses_what_is_not_a_weight_for_each_asset(action):
    with pytest.raises(gym.error.InvalidAction, match="6 finite weights"):
        play(btdqn.make_env(eventful()), [action])
