"""A ridge regression on a universe's inputs: the linear rule that the networks must beat."""

import numpy as np

from btdqn.rl_core.dqn.pooled import PooledReplay
from btdqn.rl_core.evidence.folds import FOLDS

PENALTIES = 10.0 ** np.arange(-3, 2.5, 0.5)  # for each row, on inputs of about unit variance


def ridge(replay: PooledReplay, gamma: float) -> list[float]:
    """Slopes of the discounted return on the latest bar's inputs. Contiguous folds choose the penalty."""
    later = replay.returns.copy()
    for bar in range(len(later) - 2, -1, -1):
        later[bar] += gamma * later[bar + 1]
    inputs, returns = replay.inputs.rows[:, -1], later[replay.inputs.scored]
    inputs = inputs - inputs.mean(axis=0, dtype=float).astype(inputs.dtype)
    folds = list(zip(np.array_split(inputs, FOLDS), np.array_split(returns.astype(inputs.dtype), FOLDS), strict=True))
    grams, moments = np.array([x.T @ x for x, _ in folds], float), np.array([y @ x for x, y in folds], float)

    def slopes(kept: np.ndarray, penalty: float) -> np.ndarray:
        shrinkage = penalty * len(inputs) * kept.mean() * np.eye(inputs.shape[1])
        return np.linalg.solve(grams[kept].sum(axis=0) + shrinkage, moments[kept].sum(axis=0))

    def error(penalty: float) -> float:
        fitted = [slopes(np.arange(FOLDS) != fold, penalty) for fold in range(FOLDS)]
        return sum(b @ gram @ b - 2 * b @ moment for b, gram, moment in zip(fitted, grams, moments, strict=True))

    return slopes(np.ones(FOLDS, bool), min(PENALTIES, key=error)).tolist()
