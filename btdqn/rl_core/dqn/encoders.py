"""Encoders: many small independent networks, evaluated as batched matrix products.

Each maps (copies, history, channels, batch) to (copies, width, batch). The batch comes last because it is the one
long axis, along which everything vectorises.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from btdqn.settings import Settings

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh,
    "silu": nn.functional.silu,
}


@dataclass
class LayerFactory:
    """Makes weights and dropout masks. All randomness comes from `generator`, never from torch's global one."""

    settings: Settings
    generator: torch.Generator

    def uniform(self, bound: float, *shape: int) -> nn.Parameter:
        return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=self.generator))

    def dropout(self, x: Tensor, training: bool) -> Tensor:
        if not (training and self.settings.dropout):
            return x
        keep = 1 - self.settings.dropout
        return x * (torch.rand(x.shape, generator=self.generator) < keep).to(x) / keep


class Dense(nn.Module):
    """(copies, inputs, batch) -> (copies, outputs, batch). A `gain` of 0 starts every output at zero."""

    def __init__(self, factory: LayerFactory, copies: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = factory.uniform(gain * inputs**-0.5, copies, outputs, inputs)
        self.bias = factory.uniform(gain * inputs**-0.5, copies, outputs, 1)

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x, beta=scale, alpha=scale)


class Stack(nn.Module):
    """Dense layers, each followed by the activation and dropout."""

    def __init__(self, factory: LayerFactory, copies: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.factory, self.width, self.activation = factory, widths[-1], ACTIVATIONS[factory.settings.activation]
        self.layers = nn.ModuleList(Dense(factory, copies, *pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.factory.dropout(self.activation(layer.forward(x)), self.training)
        return x


class Mlp(Stack):
    """With no hidden widths, the linear encoder."""

    def __init__(self, factory: LayerFactory, copies: int, history: int, channels: int) -> None:
        hidden = factory.settings.hidden if factory.settings.encoder == "mlp" else ()
        super().__init__(factory, copies, [history * channels, *hidden])

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(1, 2))


class Cnn(nn.Module):
    """For each hidden width a convolution of 3 bars with a stride of 2, then a dense layer over what is left."""

    def __init__(self, factory: LayerFactory, copies: int, history: int, channels: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList()
        for width in factory.settings.hidden:
            size = min(3, history)
            self.filters.append(Stack(factory, copies, [size * channels, width]))
            history, channels = (history - size + 1) // 2 + 1, width
        self.out, self.width = Stack(factory, copies, [history * channels, channels]), channels

    def forward(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        for layer in self.filters:
            size = min(3, x.shape[2])
            padded = nn.functional.pad(x, (0, 0, (x.shape[2] - size) % 2, 0))  # so that a patch ends at the latest bar
            patches = padded.unfold(2, size, 2).permute(0, 1, 4, 2, 3)
            x = layer(patches.flatten(1, 2).flatten(2)).unflatten(2, patches.shape[3:])
        return self.out(x.flatten(1, 2))


class Recurrent(nn.Module):
    """Torch's own RNN, GRU or LSTM, a layer for each hidden width; the code is the last hidden state."""

    def __init__(
        self, cell: Callable[..., nn.Module], factory: LayerFactory, copies: int, history: int, channels: int
    ) -> None:
        super().__init__()
        self.factory, self.width = factory, factory.settings.hidden[-1]
        widths = list(pairwise([channels, *factory.settings.hidden]))
        # Built without memory, so that their own initialisation draws nothing from the global generator.
        self.copies = nn.ModuleList(
            nn.ModuleList(cell(*pair, device="meta") for pair in widths) for _ in range(copies)
        ).to_empty(device="cpu")
        for weights in self.parameters():
            weights.data.copy_(factory.uniform(self.width**-0.5, *weights.shape))

    def forward(self, x: Tensor) -> Tensor:
        codes = []
        for layers, states in zip(self.copies, x.transpose(2, 3), strict=True):
            for layer in layers.children():
                states = layer(states)[0]
            codes.append(states[-1].T)
        return self.factory.dropout(torch.stack(codes), self.training)


class Transformer(nn.Module):
    """One block of self-attention with learned positions. Only the latest bar's output is read, so only it asks."""

    def __init__(self, factory: LayerFactory, copies: int, history: int, channels: int) -> None:
        super().__init__()
        self.width = width = factory.settings.hidden[0]
        self.heads = 4 if width % 4 == 0 else 1
        self.embed, self.positions = (
            Dense(factory, copies, channels, width),
            factory.uniform(0.5, copies, width, history, 1),
        )
        self.keys_values = Dense(factory, copies, width, 2 * width)
        self.query, self.mix = Dense(factory, copies, width, width), Dense(factory, copies, width, width)
        self.feed = Stack(factory, copies, [width, *factory.settings.hidden[1:], width])

    def forward(self, x: Tensor) -> Tensor:
        copies, history, _, batch = x.shape
        tokens = self.embed(x.transpose(1, 2).flatten(2)).unflatten(2, (history, batch)) + self.positions
        latest = tokens[:, :, -1]
        keys, values = self.keys_values(tokens.flatten(2)).view(copies, 2, self.heads, -1, history, batch).unbind(1)
        scores = (self.query(latest).view(copies, self.heads, -1, 1, batch) * keys).sum(2, keepdim=True)
        attended = ((scores * keys.shape[2] ** -0.5).softmax(3) * values).sum(3)
        latest = latest + self.mix(attended.flatten(1, 2))
        return latest + self.feed(latest * torch.rsqrt(latest.square().mean(1, keepdim=True) + 1e-5))


ENCODERS: dict[str, Callable[[LayerFactory, int, int, int], Mlp | Cnn | Recurrent | Transformer]] = {
    "linear": Mlp,
    "mlp": Mlp,
    "cnn": Cnn,
    "rnn": partial(Recurrent, nn.RNN),
    "gru": partial(Recurrent, nn.GRU),
    "lstm": partial(Recurrent, nn.LSTM),
    "transformer": Transformer,
}
