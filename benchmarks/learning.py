"""How well and how fast btdqn learns, beside Stable-Baselines3's DQN, on one thread each."""

import time
from functools import partial

import numpy as np
import torch

import btdqn
from benchmarks import markets, peers
from benchmarks.common import fastest, table

SEEDS, TUNING_SEEDS, STEPS = range(5), range(10, 13), 50_000
BUDGETS = (12_500, 25_000, 50_000, 100_000, 200_000)  # steps; the last is what btdqn takes by default
RACED = {"trend": markets.trend, "nonlinear": markets.nonlinear, "rotation": markets.rotation}
VARIED = {
    "trend, fainter (pull 0.02)": partial(markets.trend, pull=0.02),
    "trend, 5,000 training bars": partial(markets.trend, bars=5000),
    "trend, slow: memory 0.96, volatility 2%, fee 0.2%": partial(
        markets.trend, pull=0.016, memory=0.96, volatility=0.02, fee=0.002
    ),
    "trend, fast: memory 0.6, volatility 0.4%, fee 0.02%": partial(
        markets.trend, pull=0.08, memory=0.6, volatility=0.004, fee=0.0002
    ),
    "echo: the return of five bars ago, which no default feature shows": markets.echo,
    "nonlinear: memory 0.8, volatility 2%, fee 0.15%": partial(
        markets.nonlinear, edge=0.2, memory=0.8, volatility=0.02, fee=0.0015
    ),
    "nonlinear: memory 0.95, volatility 0.5%, fee 0.05%": partial(
        markets.nonlinear, edge=0.2, memory=0.95, volatility=0.005, fee=0.0005
    ),
}


def ours(market, seed, **settings):
    began = time.perf_counter()
    task = {"short": True} if len(market.frames) == 1 else {"task": "rotation"}
    agent = btdqn.train(market.early, **task, interest=0, fee=market.fee, seed=seed, **settings)
    seconds = time.perf_counter() - began
    return market.score_agent(agent), seconds


def theirs(market, seed, make, steps=STEPS):
    model = make(peers.Table(market.early, market.fee), seed)
    seconds = peers.learn(model, steps)
    return market.score(peers.weights_held(model, peers.Table(market.frames, market.fee))), seconds


def medians(learner, known, **options):
    """(score, seconds) over one market for each seed."""
    return tuple(np.median([learner(market, seed, **options) for seed, market in enumerate(known)], axis=0))


def budgeted(market, seed, steps, decay):
    """btdqn given the peer's means: that many steps, with updates in proportion, and a weight decay."""
    episodes, rounds, updates = steps // 256, 3, 300 * steps // BUDGETS[-1]
    schedule = {
        "episodes": episodes,
        "parallel": -(-episodes // rounds),
        "updates": updates // rounds,
    }
    return ours(market, seed, **schedule, weight_decay=decay, epochs=0)


def tuned_peer(market, seed, steps, decay):
    return theirs(market, seed, partial(peers.tuned, decay=decay), steps)


def least_squares(market, seed):
    """Regress the next return on the same features, and switch when it outweighs the cost over the best horizon."""
    began, early = time.perf_counter(), peers.Table(market.early, market.fee)
    assets = early.weights.shape[1]
    inputs = early.features[:-1].reshape(-1, early.features.shape[1] // assets)
    slopes = np.linalg.lstsq(inputs, early.returns.ravel())[0]

    def weights(table, horizon):
        forecast = table.features.reshape(len(table.features), assets, -1) @ slopes
        return markets.switching(horizon * forecast, market.fee)

    def profit(horizon):
        held = weights(early, horizon)[:-1]
        return (held * early.returns).sum() - market.fee * np.abs(np.diff(held, axis=0)).sum()

    horizon, seconds = max((1, 2, 4, 8, 16, 32), key=profit), time.perf_counter() - began
    return market.score(weights(peers.Table(market.frames, market.fee), horizon)), seconds


def defaults():
    learners = {
        "Peer as shipped": partial(theirs, make=peers.shipped),
        "Least squares": least_squares,
        "btdqn's defaults": ours,
        "With `gamma=0`": partial(ours, gamma=0),
    }
    rows = []
    for name, make in RACED.items():
        known = [make(seed) for seed in SEEDS]
        rows.append([name, *(_cell(*medians(learner, known)) for learner in learners.values())])
    return table(["Market", *learners], rows)


def race():
    """Both search the same budgets and three weight decays on some markets, and are then scored on others."""
    rows = []
    for name, make in RACED.items():
        chosen_on, known = ([make(seed) for seed in seeds] for seeds in (TUNING_SEEDS, SEEDS))
        grids = {
            learner: {(steps, decay): medians(learner, chosen_on, steps=steps, decay=decay)
                      for steps in BUDGETS for decay in decays}
            for learner, decays in ((tuned_peer, (0.3, 1.0, 3.0)), (budgeted, (0.04, 0.12, 0.36)))
        }  # fmt: skip
        goal = min(max(grid.values())[0] for grid in grids.values()) - 0.01
        best, soonest = [], []
        for learner, grid in grids.items():
            quickest = min((key for key in grid if grid[key][0] >= goal), key=lambda key: grid[key][1])
            for found, (steps, decay) in ((best, max(grid, key=grid.get)), (soonest, quickest)):
                found.append(medians(learner, known, steps=steps, decay=decay))
        rows.append([name, *(_cell(*run) for run in best + soonest), f"{soonest[0][1] / soonest[1][1]:.1f}"])
    return table(["Market", "Peer's best", "btdqn's best", "Peer's quickest", "btdqn's quickest", "Times sooner"], rows)


def _cell(score, seconds):
    return f"{score:.2f} in {seconds:.2f} s"


def same_work():
    """One net of 32 units, taken-action targets, 16 episodes side by side, a batch of 512 every 64 steps."""
    market, steps = markets.trend(0), 16 * 256 * 12
    lean = peers.Table(market.early, market.fee)
    plain = {"head": "joint", "hidden": (), "head_hidden": 32, "members": 1, "dueling": False, "double": False}
    plain |= {"targets": "taken", "min_evidence": None, "short": True, "batch": 512, "replay": 100_000, "epochs": 0}
    plain |= {"episodes": 16 * 12, "episode_bars": 256, "parallel": 16, "update_every": 4, "updates": 1}
    times = fastest(
        {
            "Peer at its best": lambda: peers.tuned(lean, 0, 1.0).learn(steps),
            "btdqn, one update after every 4 bars": lambda: btdqn.train(market.early, **plain),
            "btdqn, 16 updates after every 64 bars": lambda: btdqn.train(
                market.early, **plain | {"update_every": 64, "updates": 16}
            ),
        }
    )
    slowest = times["Peer at its best"]
    return table(
        ["The same work", "Steps a second", "Times the peer"],
        [[name, f"{steps / t:,.0f}", f"{slowest / t:.1f}"] for name, t in times.items()],
    )


def varied():
    rows = []
    for name, make in VARIED.items():
        scores = [ours(make(seed), seed)[0] for seed in range(10)]
        rows.append([name, f"{np.median(scores):.2f}", f"{min(scores):.2f}"])
    return table(["Market", "Median of 10 seeds", "Worst"], rows)


def common_recipe():
    """Stable-Baselines3 on gym-anytrading's own stock, trained on the first 70% and traded long or flat on the rest."""
    from gym_anytrading.datasets import STOCKS_GOOGL as frame
    from gym_anytrading.envs import StocksEnv
    from stable_baselines3 import DQN

    bars, split, rows = (
        btdqn.read_bars(frame),
        int(0.7 * len(frame)),
        {"Peer on gym-anytrading": [], "btdqn's defaults": []},
    )
    for seed in range(3):
        model = DQN("MlpPolicy", StocksEnv(frame, 10, (10, split)), seed=seed, device="cpu")
        seconds = peers.learn(model)
        env, sides, over = StocksEnv(frame, 10, (split, len(frame))), [], False
        observation = env.reset(seed=seed)[0]
        while not over:
            sides.append(int(model.predict(observation, deterministic=True)[0]))
            observation, _, _, over, _ = env.step(sides[-1])
        equity = peers.traded(bars.iloc[split:], [*sides, sides[-1]], 0.001)
        rows["Peer on gym-anytrading"].append((*_figures(equity), seconds))
        began = time.perf_counter()
        agent = btdqn.train(bars.iloc[:split], seed=seed)
        seconds, result = time.perf_counter() - began, btdqn.backtest(agent, bars)
        rows["btdqn's defaults"].append((*_figures(result.equity), seconds))
    rows["Buy-and-hold"] = [(*_figures(result.benchmark), 0)]
    cells = {name: np.median(runs, axis=0) for name, runs in rows.items()}
    return table(
        ["GOOGL, after fees", "Return", "Sharpe ratio", "Training, s"],
        [[name, f"{gain:+.0%}", f"{sharpe:.2f}", f"{seconds:.1f}"] for name, (gain, sharpe, seconds) in cells.items()],
    )


def _figures(equity):
    figures = btdqn.analyzers.performance(equity)
    return figures["total_return"], figures["sharpe"]


def main():
    torch.set_num_threads(1)
    ours(markets.trend(0), 0, updates=1)  # loads the compiled simulator
    for part in (defaults, race, same_work, varied, common_recipe):
        print(part(), flush=True)


if __name__ == "__main__":
    main()
