import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.rl_core.market.features import FEATURES
from tests.markets import gappy

BARS = gappy(bars=700)
CLOSE = BARS["close"]
WINDOW = 400


def observed(bars=BARS, **settings):
    """The market's part of every observation, by bar."""
    env = btdqn.make_env(bars, **{"window": WINDOW, "episode_bars": 10_000} | settings)
    observation, info = env.reset(seed=0)
    first, rows, over = info["bar"], [observation], False
    while not over:
        observation, _, _, over, _ = env.step(0)
        rows.append(observation)
    return pd.DataFrame(np.array(rows)[:, :-3], index=bars.index[first : first + len(rows)])


def assert_same(table, expected):
    np.testing.assert_allclose(table, expected.loc[table.index], rtol=1e-4, atol=1e-5)


def wilder(series):
    return series.ewm(alpha=1 / 14).mean()


def test_rsi():
    change = CLOSE.diff()
    rsi = 100 - 100 / (1 + wilder(change.clip(lower=0)) / wilder(-change.clip(upper=0)))
    assert_same(observed(features="rsi")[0], (rsi - 50) / 12.5)


def test_macd():
    logs = np.log(CLOSE)
    line = logs.ewm(span=12).mean() - logs.ewm(span=26).mean()
    volatility = (logs.diff() ** 2).rolling(WINDOW).mean() ** 0.5
    expected = pd.concat([line, 3 * (line - line.ewm(span=9).mean())], axis=1).div(volatility, axis=0)
    assert_same(observed(features="macd"), expected.clip(-4, 4))


def test_atr():
    before = CLOSE.shift()
    true_range = pd.concat(
        [BARS["high"] - BARS["low"], (BARS["high"] - before).abs(), (BARS["low"] - before).abs()], axis=1
    )
    true_range = true_range.max(axis=1)
    assert_same(observed(features="atr")[0], 3 * np.log(wilder(true_range) / true_range.rolling(WINDOW).mean()))


def test_bollinger():
    assert_same(observed(features="bollinger")[0], (CLOSE - CLOSE.rolling(20).mean()) / CLOSE.rolling(20).std(ddof=0))


KNOWN = CLOSE.iloc[1:]


@pytest.mark.parametrize(
    ("scaler", "expected"),
    [
        ("none", CLOSE),
        ("sigmoid", 1 / (1 + np.exp(-CLOSE.diff()))),
        ("standard", (CLOSE - KNOWN.mean()) / KNOWN.std(ddof=0)),
        ("minmax", (CLOSE - KNOWN.min()) / np.ptp(KNOWN)),
        ("minmax-0.1", 0.1 + 0.9 * (CLOSE - KNOWN.min()) / np.ptp(KNOWN)),
    ],
)
def test_scalers(scaler, expected):
    assert_same(observed(features="change" if scaler == "sigmoid" else "close", scaler=scaler)[0], expected)


def test_a_raw_window_is_oldest_first_and_relative_to_the_latest_bar():
    plain = observed(features="ohlcv", scaler="none", history=2)
    assert_same(plain, pd.concat([BARS.shift(), BARS], axis=1))
    size = (np.log(CLOSE).diff() ** 2).rolling(WINDOW).mean() ** 0.5 * 2**0.5
    expected = pd.concat([np.log(BARS["high"].shift(lag) / CLOSE) / size for lag in (1, 0)], axis=1)
    assert_same(observed(features="high", scaler="window", history=2), expected)


@pytest.mark.parametrize("name", [name for name, feature in FEATURES.items() if not feature.raw])
def test_a_feature_reads_its_window_and_nothing_else(name):
    changed = BARS.copy()
    changed.iloc[:300] = gappy(1, bars=300).to_numpy()
    changed.iloc[601:] = gappy(2, bars=99).to_numpy()
    one, other = (observed(bars, features=name, window=50) for bars in (BARS, changed))
    inside = BARS.index[350:601]
    assert one.loc[inside].equals(other.loc[inside])
    assert one.shape[1] == len(FEATURES[name].channels)
    assert one.std().max() > 0.1


def test_prices_that_never_move_train_to_an_agent_that_holds():
    still = BARS * 0 + 5
    agent = btdqn.train(still[:500], features=[*FEATURES], updates=2)
    assert agent.holds
    assert btdqn.backtest(agent, still).equity.iloc[-1] == pytest.approx(9990, abs=1)
