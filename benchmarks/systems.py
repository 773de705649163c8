"""The five published systems beside btdqn's defaults and buy-and-hold, on unseen bars. Prints docs/systems.md."""

from functools import partial

import numpy as np

import btdqn
from benchmarks.common import market_files, table
from btdqn.analyzers import episode_test
from btdqn.workers import Workers

FEE, SEEDS, FEW_SEEDS = 0.001, range(5), range(3)
COINS = tuple(f"{coin}_USDT-1h.json" for coin in ("ADA", "BTC", "ETH", "LTC"))
OU = "synthetic:ou"
HEADINGS = ["", "Return, median (range)", "Sharpe ratio, median", "Trades, median", "Verdicts"]


def read(files, start=None, end=None):
    return btdqn.read_market(*market_files(*files), start=start, end=end)


def trial(learn, tests, seed, settings):
    """Train once on `learn`, a source or (files, start, end), and backtest on each of `tests`: (data, fee)."""
    agent = btdqn.train(learn if isinstance(learn, str) else read(*learn), seed=seed, **settings)
    found = []
    for data, fee in tests:
        start = None if isinstance(data, str) else data[1]
        result = btdqn.backtest(agent, data if isinstance(data, str) else read(data[0]), fee=fee, start=start)
        verdict = result.summary["verdict_against_cash"] or result.summary["verdict"]
        row = {key: result.summary[key] for key in ("agent", "benchmark", "trades", "start", "end")}
        row |= {"outcome": verdict["outcome"], "last_50": np.mean(agent.episodes["profit"][-50:])}
        row["last_50_reward"] = np.mean(agent.episodes["reward"][-50:])
        if len(result.equity) > 10_000 and not isinstance(data, str):
            row["episodes"] = episode_test(result.equity, result.benchmark)
        if data == OU:
            row["share"] = share_of_best(result)
        found.append(row)
    return found


def share_of_best(result, speed=0.05, deviations=(0.1, 0.2)):
    """The expected gain of the positions held on the OU pair, over that of always being on the right side."""
    logs = np.log(np.column_stack([bars["close"] for bars in result.bars.values()]) / 100)[:-1]
    expected = np.expm1(-speed * logs + np.square(deviations) * (1 - (1 - speed) ** 2) / 2) @ [1, -1]
    return np.sign(result.positions.iloc[1:, 0]) @ expected / np.abs(expected).sum()


def compare(learn, tests, variants, seeds=SEEDS):
    """For each test, {variant: its result for each seed}."""
    jobs = [partial(trial, learn, tests, seed, settings) for settings in variants.values() for seed in seeds]
    done = iter(Workers().run(jobs))
    by_variant = {name: [next(done) for _ in seeds] for name in variants}
    return [{name: [run[n] for run in runs] for name, runs in by_variant.items()} for n in range(len(tests))]


def median(runs, *keys):
    values = runs
    for key in keys:
        values = [value[key] for value in values]
    return np.median(values)


def row(name, runs):
    gains, outcomes = [run["agent"]["total_return"] for run in runs], [run["outcome"] for run in runs]
    return [
        name,
        f"{np.median(gains):+,.0%} ({min(gains):+,.0%} to {max(gains):+,.0%})",
        f"{median(runs, 'agent', 'sharpe'):.2f}",
        f"{median(runs, 'trades', 'trades'):,.0f}",
        ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes))),
    ]


def figures(results, more=None):
    """The table of one test. `more` maps further headings to functions of a variant's runs."""
    more, one = more or {}, next(iter(results.values()))[0]
    held = ["Buy-and-hold", f"{one['benchmark']['total_return']:+,.0%}", f"{one['benchmark']['sharpe']:.2f}", "", ""]
    rows = [row(name, runs) + [show(runs) for show in more.values()] for name, runs in results.items()]
    span = f"Tested from {one['start'][:10]} to {one['end'][:10]}."
    return f"{span}\n\n{table([*HEADINGS, *more], [*rows, held + [''] * len(more)])}"


def finding(results, name):
    """Whether a variant's median Sharpe ratio is above buy-and-hold's, and how often that was significant."""
    runs = results[name]
    side = "above" if median(runs, "agent", "sharpe") > runs[0]["benchmark"]["sharpe"] else "below"
    better = sum(run["outcome"] == "better" for run in runs)
    return f"its median Sharpe ratio is {side} buy-and-hold's, and {better} of {len(runs)} seeds are called better"


def btc_hourly():
    files = ("BTC_USDT-1h.json",)
    variants = {"Preset": {"preset": "btc-hourly"}, "Defaults, with shorts": {"short": True}}
    [results] = compare((files, "2020-08-30", "2020-12-12"), [((files, None), FEE)], variants)
    return f"""## btc-hourly

**Source:** on its own 2,500 training bars, 324 trades, 53% won, 3.67 bars each; a gain, but less than buy-and-hold's.

Trained on the same span of BTC/USDT, 2020-08-30 to 2020-12-12. {figures(results)}
The preset on unseen bars: {finding(results, "Preset")}.
"""


def crypto_rotation():
    variants = {
        f"Preset, {name}": {"preset": "crypto-rotation", "encoder": name}
        for name in ("lstm", "mlp", "cnn", "rnn", "gru", "transformer")
    }
    variants |= {"Defaults": {"task": "rotation"}, "Defaults, with fee=0": {"task": "rotation", "fee": 0}}
    paid, free = compare((COINS, None, "2020"), [((COINS, None), FEE), ((COINS, None), 0)], variants, FEW_SEEDS)
    episodes = {
        "Excess per episode": lambda runs: f"{median(runs, 'episodes', 'mean_excess'):+.1%}",
        "p, naive": lambda runs: f"{median(runs, 'episodes', 'naive_p_value'):.2g}",
        "p, allowing for overlap": lambda runs: f"{median(runs, 'episodes', 'p_value'):.2g}",
    }
    excess = median(paid["Preset, lstm"], "episodes", "mean_excess")
    free_excess = median(free["Preset, lstm"], "episodes", "mean_excess")
    claim = "holds up" if excess >= 0.3 else "does not hold up"
    return f"""## crypto-rotation

**Source:** 30% ahead of buy-and-hold over 50 episodes of 1,000 bars, after a 0.1% fee, with p = 0.000006; the LSTM was
the best encoder. Fifty such episodes overlap on any history under 50,000 bars, which makes that t-test invalid.

Trained on ADA, BTC, ETH and LTC to the end of 2020, with 3 seeds. {figures(paid, episodes)}
The published 30% **{claim}**: with the fee, the LSTM preset ends an episode {excess:+.1%} from buy-and-hold.

The same agents, paying no fee. The LSTM preset is then {free_excess:+.1%} from buy-and-hold per episode.
{figures(free, episodes)}"""


def ou_pairs():
    free = {"task": "pairs", "fee": 0, "interest": 0, "episode_bars": 500}
    learners = {f"Preset, {count} episodes": {"preset": "ou-pairs", "episodes": count} for count in (100, 500)}
    [own] = compare(OU, [(OU, 0)], learners | {"Defaults, 100 episodes": free | {"episodes": 100}}, FEW_SEEDS)
    shares = [[name, ", ".join(f"{run['share']:.1%}" for run in runs)] for name, runs in own.items()]
    pair = ("EWA.csv", "EWC.csv")
    test = [((pair, "2009"), FEE)]
    [real] = compare(OU, test, {"Preset, trained on the process": {"preset": "ou-pairs"}})
    variants = {
        "Preset, trained on the pair": {"preset": "ou-pairs"},
        "Defaults, trained on the pair": {"task": "pairs"},
    }
    real |= compare((pair, None, "2008"), test, variants)[0]
    carried = sum(run["outcome"] == "better" for run in real["Preset, trained on the process"])
    return f"""## ou-pairs

**Source:** erratic until episode 300 and converged by about 400; meant to carry over to real pairs.

On 20,000 fresh bars of its own process, with no fee:

{table(["", "Share of the best policy's expected gain, in 3 runs"], shares)}
On EWA and EWC, where "the pair" is their bars to the end of 2008. Verdicts are against cash. {figures(real)}
Carried over to the real pair, the preset is called better than cash with {carried} of 5 seeds.
"""


def stock_direction():
    scalers = ("sigmoid", "none", "minmax", "minmax-0.1", "standard")
    variants = {f"Preset, {name}": {"preset": "stock-direction", "scaler": name} for name in scalers}
    variants["Defaults, with shorts"] = {"short": True}
    tests = {name: (((f"{name}.csv",), None), FEE) for name in ("AAPL", "GOOG")}
    last = {
        "Profit, last 50 training episodes": lambda runs: f"{median(runs, 'last_50'):+,.0%}",
        "Their reward": lambda runs: f"{median(runs, 'last_50_reward'):,.2f}",
    }
    page = """## stock-direction

**Source:** on its AAPL training bars, a profit of 2.8 to 22.7 times the stake and a reward of 207 to 992. Its test
files overlap its training files. Rewards here are in dollars of adjusted prices; the defaults' are log returns.
"""
    for name, other in (("AAPL", "GOOG"), ("GOOG", "AAPL")):
        own, crossed = compare(((f"{name}.csv",), "2009-12-31", "2019-09-30"), [tests[name], tests[other]], variants)
        page += f"\nTrained on {name} from 2009-12-31 to 2019-09-30. {figures(own, last)}"
        page += f"\nThe preset on unseen bars: {finding(own, 'Preset, sigmoid')}.\n"
        page += f"\nThe same agents on {other}. {figures(crossed)}"
    return page


def three_stocks():
    files = ("AAPL.csv", "MSI.csv", "SBUX.csv")
    preset = {"preset": "three-stocks"}
    variants = {"Preset": preset, "Preset, linear": preset | {"encoder": "linear"}, "Defaults": {"task": "portfolio"}}
    [results] = compare((files, "2013-02-08", "2018-02-07"), [((files, None), FEE)], variants)
    env = btdqn.make_env(read(files, "2018-02-07"), **preset, fee=FEE, episode_bars=10**6)
    gains = []
    for seed in SEEDS:
        env.reset(seed=seed)
        env.action_space.seed(seed)
        steps = [env.step(env.action_space.sample()) for _ in range(env.settings.episode_bars)]
        gains.append(steps[-1][4]["equity"] / env.settings.cash - 1)
    return f"""## three-stocks

**Source:** no figures.

Trained on AAPL, MSI and SBUX from 2013-02-08 to 2018-02-07. {figures(results)}
Random actions return {np.median(gains):+.0%} in the simulator. The preset: {finding(results, "Preset")}.
"""


def main():
    print(f"""# The five systems, measured

With btdqn {btdqn.__version__}. `python -m benchmarks.systems > docs/systems.md` makes this page.
Every test is through Backtrader, on bars after the
training bars, at a fee of 0.1% unless it says otherwise, with seeds 0 to 4 (0 to 2 where it says so). The training
spans follow the sources where they give one. No preset was adjusted to these results; the defaults were chosen partly
on these files ([benchmarks](benchmarks.md)). The sources leave many values open, so a preset that falls short shows
that the system as described does not deliver, not that no setting could.
""")
    for section in (btc_hourly, crypto_rotation, ou_pairs, stock_direction, three_stocks):
        print(section(), flush=True)


if __name__ == "__main__":
    main()
