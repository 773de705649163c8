"""An ensemble's values on one bar, in NumPy. On so little work torch spends ten times as long on its calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from btdqn.rl_core.dqn.encoders import Mlp
from btdqn.rl_core.dqn.network import Network, one_thread
from btdqn.settings import Settings

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "silu": lambda x: x * (0.5 + 0.5 * np.tanh(x / 2)),
}
MOST_TERMS = 1500  # codes and inputs of all groups; measuring the head takes their square in memory


@dataclass(frozen=True)
class FoldedEnsemble:
    """The cost head and the blend are linear in the codes and inputs, and so fold into one matrix for each group."""

    selected: np.ndarray  # (members, inputs, 1)
    layers: list[tuple[np.ndarray, np.ndarray]]
    activation: Callable[[np.ndarray], np.ndarray]
    head: np.ndarray  # (groups, exposure, codes + inputs + 1)

    @classmethod
    @torch.inference_mode()
    @one_thread()
    def of(cls, network: Network, settings: Settings, blend: np.ndarray) -> Self | None:
        """Of a trained network, if it is a small MLP. The matrices are measured on the head, a term at a time."""
        groups, history, channels = network.shape
        encoder = network.encoder
        codes = network.members * encoder.width * groups
        terms = codes + history * channels * groups
        trained = not next(network.parameters()).requires_grad
        if not (trained and isinstance(encoder, Mlp) and (network.shared or groups == 1) and terms <= MOST_TERMS):
            return None
        selected = torch.ones(network.members, history, channels, 1, dtype=torch.float64)
        selected *= 1 if network.selected is None else network.selected
        probes = torch.eye(terms, terms + 1, dtype=torch.float64)  # the last is all zeros
        shown = (
            probes[:codes].view(network.members, encoder.width, -1),
            probes[codes:].view(history, channels, -1) * selected,
        )
        volatilities = torch.eye(groups, dtype=torch.float64)[..., None].expand(-1, -1, terms + 1)
        head = np.array([np.tensordot(blend, network.head(*shown, own).numpy(), 1) for own in volatilities])
        head[..., :-1] -= head[..., -1:]
        layers = [(layer.weight.numpy(), layer.bias.numpy()) for layer in encoder.layers]  # type: ignore[operator]
        return cls(selected.flatten(1, 2).numpy(), layers, ACTIVATIONS[settings.activation], head)

    def values(self, inputs: np.ndarray, volatility: np.ndarray) -> np.ndarray:
        """Inputs (groups, history, channels, 1) and volatility (groups,) -> (exposure, 1)."""
        inputs = inputs.reshape(len(inputs), -1).T
        codes = inputs * self.selected
        for weight, bias in self.layers:
            codes = self.activation(weight @ codes + bias)
        return (volatility @ (self.head @ np.concatenate([codes.ravel(), inputs.ravel(), [1.0]])))[:, None]
