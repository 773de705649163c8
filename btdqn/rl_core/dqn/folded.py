"""An ensemble's values on one bar, in compiled code. On so little work torch spends nearly all its time on calls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from btdqn.rl_core.dqn.encoders import Mlp
from btdqn.rl_core.dqn.network import Network, one_thread
from btdqn.rl_core.jit import jit
from btdqn.rl_core.market.inputs import Inputs
from btdqn.settings import Settings

ACTIVATIONS = ("relu", "tanh", "silu")
RELU, TANH, SILU = range(len(ACTIVATIONS))
MOST_TERMS = 1500  # codes and inputs of all groups; measuring the head takes their square in memory


@dataclass(frozen=True)
class FoldedEnsemble:
    """The cost head and the blend are linear in the codes and inputs, and so fold into one matrix for each group."""

    selected: np.ndarray  # (members, inputs)
    layers: np.ndarray  # (layers, members, outputs, inputs + 1): padded with zeros, and with the bias last
    widths: np.ndarray  # of each layer's output
    activation: int
    head: np.ndarray  # (groups, exposure, codes + inputs + 1)

    @classmethod
    @torch.inference_mode()
    @one_thread()
    def of(cls, network: Network, settings: Settings, blend: np.ndarray, bias: np.ndarray) -> Self | None:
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
        head[:, : len(bias), -1:] += bias / groups
        widths = np.array([layer.weight.shape[1] for layer in encoder.layers], np.int64)  # type: ignore[index]
        widest = widths.max(initial=history * channels)
        layers = np.zeros((len(widths), network.members, widest, widest + 1))
        for padded, layer in zip(layers, encoder.layers, strict=True):
            weight, offset = (parameter.numpy() for parameter in layer.parameters())
            padded[:, : weight.shape[1], : weight.shape[2]] = weight
            padded[:, : weight.shape[1], -1:] = offset
        return cls(selected.flatten(1).numpy(), layers, widths, ACTIVATIONS.index(settings.activation), head)

    def values(self, inputs: Inputs) -> np.ndarray:
        """(1, exposure), from the inputs of one bar."""
        shown = inputs.channels if inputs.relative is None else inputs.at(np.arange(1))[..., 0].swapaxes(0, 1).copy()
        return _values(shown, inputs.volatility, self.selected, self.layers, self.widths, self.activation, self.head)


@jit(fastmath={"reassoc", "contract"})
def _values(
    inputs: np.ndarray,
    volatility: np.ndarray,
    selected: np.ndarray,
    layers: np.ndarray,
    widths: np.ndarray,
    activation: int,
    head: np.ndarray,
) -> np.ndarray:
    """`inputs` are (history, groups, channels), and `volatility` (1, groups)."""
    history, groups, channels = inputs.shape
    count = history * channels
    terms = np.ones(head.shape[2])  # the codes, then the inputs, and a 1 for the bias
    first_input = len(terms) - 1 - count * groups
    for member, group in np.ndindex(len(selected), groups):
        code = np.empty(count)
        for index in range(count):
            value = inputs[index // channels, group, index % channels]
            code[index] = value * selected[member, index]
            terms[first_input + index * groups + group] = value
        for layer, width in enumerate(widths):
            code = _layer(layers[layer, member], width, activation, code)
        for index in range(len(code)):
            terms[(member * len(code) + index) * groups + group] = code[index]
    values = np.zeros((1, head.shape[1]))
    for group, exposure in np.ndindex(head.shape[:2]):
        total = 0.0
        for term in range(len(terms)):
            total += head[group, exposure, term] * terms[term]
        values[0, exposure] += volatility[0, group] * total
    return values


@jit(fastmath={"reassoc", "contract"})
def _layer(weights: np.ndarray, width: int, activation: int, code: np.ndarray) -> np.ndarray:
    out = np.empty(width)
    for unit in range(width):
        total = weights[unit, -1]
        for index in range(len(code)):
            total += weights[unit, index] * code[index]
        if activation == RELU:
            out[unit] = max(total, 0.0)
        else:
            out[unit] = np.tanh(total) if activation == TANH else total * (0.5 + 0.5 * np.tanh(total / 2))
    return out
