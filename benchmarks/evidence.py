"""Whether the evidence of a single asset's agent is honest on noise, and steady when the agent is resumed."""

from functools import partial

import numpy as np

import btdqn
from benchmarks.common import market_files, table
from btdqn.workers import Workers


def _t(seed):
    bars = btdqn.read_bars(f"synthetic:noise,bars=5000,seed={seed}")
    return btdqn.train(bars, fee=0, interest=0, short=seed % 2 == 1, seed=seed, epochs=0).evidence.t


def main():
    t = np.array(Workers().run([partial(_t, seed) for seed in range(400)]))
    hundreds = ", ".join(f"{mean:+.2f}" for mean in t.reshape(-1, 100).mean(axis=1))
    row = [f"{t.mean():+.2f}", hundreds, f"{t.std():.2f}", f"{np.mean(t > btdqn.Settings().min_evidence):.1%}"]
    headings = ["Mean t on 400 noise series without costs", "Of each hundred", "Deviation", "Pass the gate"]
    print(table(headings, [row]), flush=True)

    bars = btdqn.read_bars(*market_files("AAPL.csv"))
    agents = [btdqn.train(bars.iloc[:-50])]
    for end in range(len(bars) - 45, len(bars) + 1, 5):
        agents.append(btdqn.train(bars.iloc[:end], resume=agents[-1]))
    changes = int(np.count_nonzero(np.diff([agent.holds for agent in agents])))
    row = [", ".join(f"{agent.evidence.t:.2f}" for agent in agents), changes]
    print(table(["t on AAPL, resumed ten times with five more bars", "Changes between trading and holding"], [row]))


if __name__ == "__main__":
    main()
