"""The ensemble of Q-networks: an encoder for the market, and one of two heads for the account."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from btdqn.errors import SettingsError, setting
from btdqn.rl_core.dqn.encoders import ENCODERS, Dense, LayerFactory, Stack
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.settings import Settings

ACTIVATIONS_AT_ONCE = 150_000  # so that a block of bars stays in the processor's cache
LINEAR_GAIN = 0.02  # on a linear model's output: the same optimiser then moves it less, and shrinks it more


class State(NamedTuple):
    inputs: Tensor  # (groups, history, channels, batch)
    volatility: Tensor  # (groups, batch)
    accounts: Tensor  # (batch, branches, ...): afterstates for the cost head, and exposures for the joint head


def device_named(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise SettingsError(f"{setting('device')} must be cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise SettingsError(
            f"{setting('device', name)}, but torch finds no such GPU here. Use {setting('device', 'cpu')}."
        )
    return torch.device(name)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, which make results depend on the machine and hang after a fork."""
    with ExitStack() as stack:
        if (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, threads)
        yield


def duel(outputs: Tensor) -> Tensor:
    """The state's value, which comes first on axis 1, plus each advantage less their mean."""
    value, advantages = outputs.split([1, outputs.shape[1] - 1], 1)
    return advantages + (value - advantages.mean(1, keepdim=True))


class CostHead(nn.Module):
    """A value for each term of an exposure, learned in units of the bar's volatility and returned in log returns.

    With `calibrate`, each member has a linear model that reads the inputs directly. These come after the members.
    """

    def __init__(self, factory: LayerFactory, rules: Rules, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        settings, self.groups, self.terms = factory.settings, shape[0], rules.terms
        self.members, self.dueling = settings.members, settings.dueling
        widths = [width, shape[1] * shape[2]] if settings.calibrate else [width]
        by_asset = task_of(settings).by_asset
        common = self.dueling + rules.slots - self.groups * by_asset
        copies = self.members * (1 if settings.shared else self.groups)
        self.common = nn.ModuleList(Dense(factory, self.members, size, common * self.terms, gain=0) for size in widths)
        self.own = nn.ModuleList(Dense(factory, copies, size, self.terms, gain=0) for size in widths if by_asset)

    def forward(self, codes: Tensor, inputs: Tensor, volatility: Tensor) -> Tensor:
        """Codes and inputs as the encoder has them, and volatility (groups, batch) -> (members, exposure, batch)."""
        common, own, sources = list(self.common), list(self.own), (codes, inputs.flatten(1, 2))
        if not own:
            values = _side_by_side(common, sources) * volatility
        else:
            pooled = [by_group(source, self.members, self.groups).mean(1) for source in sources[: len(common)]]
            rest = (_side_by_side(common, pooled) * volatility.mean(0)).unflatten(1, (-1, self.terms))
            assets = by_group(_side_by_side(own, sources), len(rest), self.groups) * volatility[:, None]
            cash = self.dueling + 1  # the slots are cash, each asset, and for a rotation their equal weights
            values = torch.cat([rest[:, :cash], assets, rest[:, cash:] + assets.mean(1, keepdim=True)], 1).flatten(1, 2)
        values = values.unflatten(1, (-1, self.terms))
        return (duel(values) if self.dueling else values).transpose(1, 2).flatten(1, 2)


def _side_by_side(layers: Sequence[nn.Module], sources: Sequence[Tensor]) -> Tensor:
    outputs = layers[0].forward(sources[0])
    return torch.cat([outputs, layers[1].forward(sources[1], LINEAR_GAIN)]) if len(layers) > 1 else outputs


class JointHead(nn.Module):
    """The classic head: the codes of all assets and an embedding of the account go through an MLP."""

    def __init__(self, factory: LayerFactory, rules: Rules, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        settings, self.dueling, self.groups = factory.settings, factory.settings.dueling, shape[0]
        members, hidden = settings.members, () if settings.encoder == "linear" else settings.head_hidden
        first, *rest = [*hidden, len(rules.moves) + self.dueling]
        # A dense layer over two joined inputs is the sum of two, so the market's half is computed once for a bar.
        self.market = Dense(factory, members, self.groups * width, first, gain=1 if hidden else 0.1)
        self.account = Dense(factory, members, rules.slots * rules.terms, first, gain=0.5 if hidden else 0.1)
        self.stack = Stack(factory, members, hidden or [first])
        self.out = Dense(factory, members, hidden[-1], rest[-1], gain=0.1) if hidden else None

    def forward(self, codes: Tensor, inputs: Tensor, volatility: Tensor) -> Tensor:
        return self.market.forward(by_group(codes, len(self.market.bias), self.groups).flatten(1, 2))

    def q(self, market: Tensor, accounts: Tensor) -> Tensor:
        """(members, width, batch) and (batch or 1, branches, exposure) -> (members, actions, branches, batch)."""
        members, _, batch = market.shape
        bars, branches, size = accounts.shape
        x = self.account.forward(accounts.permute(2, 1, 0).reshape(1, size, -1).expand(members, -1, -1))
        x = x + market if branches == 1 else (x.view(members, -1, branches, bars) + market[:, :, None]).flatten(2)
        if self.out is not None:
            x = self.stack.factory.dropout(self.stack.activation(x), self.training)
            x = self.out.forward(self.stack.forward(x))
        return (duel(x) if self.dueling else x).view(members, -1, branches, batch)


def by_group(x: Tensor, members: int, groups: int) -> Tensor:
    """(members, groups, width, batch), whether the groups had an encoder each or shared one."""
    if len(x) == members * groups:
        return x.unflatten(0, (members, groups))
    return x.unflatten(2, (groups, -1)).transpose(1, 2)


class Network(nn.Module):
    def __init__(self, settings: Settings, rules: Rules, shape: tuple[int, ...], seed: int = 0) -> None:
        """`shape` is that of one bar's inputs: (groups, history, channels)."""
        super().__init__()
        factory = LayerFactory(settings, torch.Generator().manual_seed(seed))
        self.shape = shape
        self.members = settings.members
        self.shared = settings.shared
        groups = shape[0]
        self.encoder = ENCODERS[settings.encoder](factory, self.members * (1 if self.shared else groups), *shape[1:])
        self.head = (CostHead if settings.head == "cost" else JointHead)(factory, rules, shape, self.encoder.width)
        per_bar = self.members * groups * self.encoder.width * shape[1] ** 0.5
        self.block = max(64, int(ACTIVATIONS_AT_ONCE / per_bar))  # bars to evaluate at once
        self.selected: Tensor | None
        self.register_buffer("selected", None, persistent=False)

    def select(self, channels: ArrayLike | None) -> "Network":
        """Show each member only its own `channels` (members, channels)."""
        if channels is not None and not np.all(channels):
            copies = 1 if self.shared else self.shape[0]
            self.selected = torch.tensor(np.repeat(channels, copies, axis=0), dtype=torch.float32)[:, None, :, None]
        return self

    def placed(self, device: torch.device | str, dtype: torch.dtype) -> "Network":
        self.kind = np.float64 if dtype is torch.float64 else np.float32
        self.gpu = None if str(device) == "cpu" else device
        return self.to(device, dtype).eval()

    def tensor(self, array: np.ndarray) -> Tensor:
        """A contiguous tensor of the network's type, on its device."""
        tensor = torch.from_numpy(np.ascontiguousarray(array, self.kind))
        return tensor.to(self.gpu) if self.gpu else tensor

    def forward(self, state: State) -> Tensor:
        """Q-values (batch, branches, actions, members) of several accounts on each bar."""
        return self.q(self.values(state.inputs, state.volatility), state.accounts)

    def values(self, inputs: Tensor, volatility: Tensor) -> Tensor:
        """All that can be known of some bars without an account: (members and their linear models, width, batch)."""
        groups = self.shape[0]
        if groups > 1 and not self.shared:
            inputs = inputs.repeat(self.members, 1, 1, 1)
        else:
            inputs = inputs.permute(1, 2, 0, 3).flatten(2) if groups > 1 else inputs
            inputs = inputs.expand(self.members, -1, -1, -1)
        if self.selected is not None:
            inputs = inputs * self.selected
        return self.head.forward(self.encoder.forward(inputs), inputs, volatility)

    def q(self, values: Tensor, accounts: Tensor) -> Tensor:
        """The cost head's Q is an afterstate's exposure times the values, less its cost."""
        if isinstance(self.head, JointHead):
            return self.head.q(values, accounts).permute(3, 2, 1, 0)
        values = nn.functional.pad(values, (0, 0, 0, 1), value=1.0).permute(2, 1, 0).contiguous()
        return torch.bmm(accounts.flatten(1, 2), values).unflatten(1, accounts.shape[1:3])
