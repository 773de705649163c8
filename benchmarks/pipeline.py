"""How often a whole default walk-forward says "better" on synthetic markets with and without an edge."""

from collections import Counter
from functools import partial

import btdqn
from benchmarks.common import table
from btdqn.workers import Workers

MARKETS = {
    "Noise, long or flat": ("noise", {}),
    "Noise, with shorts and no fee": ("noise", {"short": True, "fee": 0}),
    "Noise, made to trade, with shorts and no fee": ("noise", {"short": True, "fee": 0, "min_evidence": None}),
    "A planted trend, long or flat": ("trend", {}),
    "A planted trend, with shorts": ("trend", {"short": True}),
}


def outcome(kind, seed, settings):
    return btdqn.walk_forward(f"synthetic:{kind},seed={seed}", seed=seed, workers=1, **settings).verdict.outcome


def main():
    rows = []
    for name, (kind, settings) in MARKETS.items():
        counts = Counter(Workers().run([partial(outcome, kind, seed, settings) for seed in range(20)]))
        tested, better = 20 - counts["only held"] - counts["never traded"], counts.pop("better", 0)
        rows.append([name, tested, better, ", ".join(f"{n} {word}" for word, n in counts.most_common())])
    print(table(["20 markets of 20,000 bars", "Traded, and so tested", "Better", "Other verdicts"], rows))


if __name__ == "__main__":
    main()
