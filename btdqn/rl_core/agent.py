"""A trained agent, and its file: one safetensors file, with no pickle in it."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.torch
import torch

from btdqn.errors import BtdqnError, DataError, StorageError, flag
from btdqn.outputs import check_agent_file
from btdqn.rl_core.defaults import with_task
from btdqn.rl_core.dqn.allocator import Allocator
from btdqn.rl_core.dqn.network import Network
from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.evidence.out_of_fold import HYSTERESIS, Evidence
from btdqn.rl_core.market.assets import asset_key, listed
from btdqn.rl_core.market.cross_section import channel_names
from btdqn.rl_core.market.inputs import input_names, lookback
from btdqn.rl_core.market.landmarks import Landmarks
from btdqn.rl_core.market.panel import DAY, FIELDS, Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.market.ranges import Range
from btdqn.rl_core.market.spans import merge_spans
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import Task, task_of
from btdqn.settings import Settings
from btdqn.storage import check_format, expanded, replacing

FORMAT = 3


@dataclass(frozen=True, eq=False, repr=False)
class Agent:
    """The fields' names are the keys of the file."""

    settings: Settings
    assets: tuple[str, ...]
    bar_seconds: float
    made_up: bool  # last trained on a synthetic market, so every real asset is another asset
    seen: tuple[tuple[int, int], ...]  # first and last time, in Unix nanoseconds, of each span it learned from
    fit: Preprocessing
    unit: float  # the size of a reward in training
    cuts: list[list[int]]  # fold edges: which members left out which bars
    evidence: Evidence | None
    blend: Blend
    shape: tuple[int, ...]  # of one bar's inputs
    weights: dict[str, torch.Tensor]
    episodes: dict[str, list[float]]  # reward, profit, loss and epsilon of each training episode
    epochs: dict[str, list[float]]  # after which episode it was evaluated, its return then, and buy-and-hold's
    facts: dict[str, Any] = field(default_factory=dict)  # about the training bars, such as a pair's cointegration
    landmarks: Landmarks = ()  # by which it knows the bars that it learned from under other dates
    selected: list[list[bool]] | None = None  # for each member, the input channels that passed the screening
    slopes: list[float] | None = None  # of a linear rule that stands in for an allocation's networks
    ranges: dict[str, Range] = field(default_factory=dict)  # of the user's columns in training
    centres: list[float] | None = None  # each input channel's mean in training

    def __repr__(self) -> str:
        return f"<Agent: {self.description}>"

    @property
    def description(self) -> str:
        dates = ", ".join(f"{first} to {last}" for first, last in self.seen_dates) or "a made-up market"
        return f"{self.settings.task} of {listed(self.assets)}, trained on {dates}; {self.stance}"

    @property
    def holds(self) -> bool:
        """Whether it found too little evidence to trade, and does what the user would have done without it."""
        needed = self.settings.min_evidence
        return needed is not None and (self.evidence is None or self.evidence.t <= self.evidence.gate(needed))

    @property
    def shrinkage(self) -> float:
        """How far its evidence lets an allocation move from the benchmark: James and Stein's factor, 0 at the gate."""
        needed = self.settings.min_evidence
        if needed is None or self.evidence is None or needed <= 0:
            return 1.0
        return 0.0 if self.holds else 1 - (needed / self.evidence.t) ** 2

    @property
    def stance(self) -> str:
        """Whether it trades, and why."""
        if self.settings.min_evidence is None or self.evidence is None:
            return "it trades its learned policy without asking for evidence"
        idle, idles = ("staying flat", "it stays flat") if self.task.spread else ("holding", "it only holds")
        does = idles if self.holds else "it trades"
        if self.task.universe and not self.holds:
            does += f" at {self.shrinkage:.0%} of full strength"
        if self.holds and not self.task.spread and (self.settings.max_hold or self.settings.stop_loss):
            does += ", buying again after each exit that its limits force"
        gate = f"{self.settings.min_evidence:g}"
        if self.evidence.incumbent:
            gate += f" (less {HYSTERESIS:g}, as it was trading before)"
        return (
            f"{does}: on training bars that it left out, its policy scored t = {self.evidence.t:.2f} against {idle}, "
            f"and min_evidence is {gate}"
        )

    @property
    def task(self) -> Task:
        return task_of(self.settings)

    @property
    def actions(self) -> list[str]:
        return list(self.task.action_space(self.settings, self.assets, self.fit.hedge).actions)

    @property
    def seen_until(self) -> int:
        """The end of the last bar that it has seen, less a little, since stamps are rounded and months differ."""
        if not self.seen:
            return int(np.iinfo(np.int64).min)
        length = int(self.bar_seconds * 1e9)
        return self.seen[-1][1] + (27 * length // 30 if length > 7 * DAY else length - min(length // 100, 10**9))

    @property
    def seen_dates(self) -> list[tuple[str, ...]]:
        return [tuple(map(self._when, span)) for span in self.seen]

    def _when(self, time: int) -> str:
        unit = "D" if self.bar_seconds * 1e9 >= DAY else "m"
        return str(np.datetime64(int(time), "ns").astype(f"datetime64[{unit}]")).replace("T", " ")

    def having_seen(self, first: int, last: int) -> Self:
        """The same agent, which also counts the bars from `first` to `last` as seen."""
        return replace(self, seen=tuple(merge_spans([*self.seen, (first, last)])))

    def bars_beside(self, times: np.ndarray) -> int:
        """About how many of the bars behind its evidence lie outside the span of `times`."""
        length = sum(last - first for first, last in self.seen)
        inside = sum(max(0, min(last, int(times[-1])) - max(first, int(times[0]))) for first, last in self.seen)
        return round(self.evidence.bars * (1 - inside / length)) if self.evidence and length else 0

    def linear(self) -> Self:
        """An allocation's ridge regression, trading in place of its networks."""
        return replace(self.ungated(), slopes=self.facts["ridge"])

    def on(self, names: Sequence[str]) -> Self:
        """The same agent, for assets by these names."""
        return self if self.assets == tuple(names) else replace(self, assets=tuple(names))

    @cached_property
    def block(self) -> int:
        """Bars to evaluate at once."""
        return min(8192, 2**18 // len(self.assets))

    def ungated(self) -> Self:
        """The same agent, trading its learned policy whatever the evidence."""
        return replace(self, settings=self.settings.updated(min_evidence=None))

    def is_other(self, names: Sequence[str]) -> bool:
        """Whether these are other assets than its own. One without a name is taken for its own, if that is real."""
        if self.task.universe:
            own, given = set(map(asset_key, self.assets)), set(map(asset_key, names))
            return not own & given and (self.made_up or (any(own) and any(given)))
        pairs = [(asset_key(own), asset_key(name)) for own, name in zip(self.assets, names, strict=True)]
        return any(own != name and (self.made_up or bool(own and name)) for own, name in pairs)

    def lookback(self, other_assets: bool = False) -> int:
        """Bars that must come before the one on which it decides."""
        refit = other_assets and self.is_fitted
        return max(lookback(self.settings), self.settings.refit_bars * refit)

    def warm_up(self, other_assets: bool = False) -> int:
        """Bars that it needs for its first decision, with the one on which it decides."""
        return self.lookback(other_assets) + 1

    @property
    def channel_names(self) -> list[str]:
        if self.task.universe:
            return channel_names(self.settings)
        return input_names(self.settings, self.assets if self.task.spread else ())

    @cached_property
    def channels(self) -> dict[str, list[int]]:
        """Each input by name, with those of its channels that some member sees."""
        found: dict[str, list[int]] = {}
        for channel, name in enumerate(self.channel_names):
            own = found.setdefault(name.removeprefix("standing in ") if "column " in name else name, [])
            if not self.selected or any(member[channel] for member in self.selected):
                own.append(channel)
        return found

    def trusting(self, columns: Collection[str]) -> Self:
        """The same agent, which takes these columns as they come."""
        trusted = {column.casefold() for column in columns}
        kept = {name: own for name, own in self.ranges.items() if name.casefold() not in trusted}
        return self if kept == self.ranges else replace(self, ranges=kept)

    @property
    def guarded(self) -> dict[str, Range]:
        """The ranges of the columns that it acts on."""
        return {name: own for name, own in self.ranges.items() if self.channels[f"column {name}"]}

    def rows_with_columns(self, prices: Panel) -> np.ndarray:
        """Those from the first on which each column that it acts on has had a value. An indicator starts late."""
        fields = [len(FIELDS) + prices.columns.index(name) for name in self.guarded]
        return np.flatnonzero(np.logical_or.accumulate(np.isfinite(prices.bars[:, fields]).any(axis=2)).all(axis=1))

    def check_columns(self, prices: Panel, first: int, patience: int = 3) -> None:
        """Refuse to act, from the row `first` on, on a column that is not the one that it learned from.

        A value far out must last for `patience` bars, so that one spike does not end a long test.
        """
        for name, own in self.guarded.items():
            if fault := own.fault(prices, name, first, patience):
                raise DataError(
                    f"The agent stopped on {self._when(prices.times[fault[0]])}: the column {name!r} {fault[1]}. "
                    "Make it as it was made for training, or train anew. If it is right, and the agent should act on "
                    f"it, say so with {flag('trust', name)}."
                )

    @property
    def is_fitted(self) -> bool:
        """Whether its inputs depend on the price level of its own assets."""
        if self.task.universe:
            return False
        scaled = self.settings.scaler not in ("none", "sigmoid")
        scalers = [name for name in self.fit.scalers if (self.fit.reverts if name == "level" else scaled)]
        return bool(scalers) or self.settings.hedge or self.settings.account_inputs == "units"

    def refitted(self, leading: Panel) -> Self:
        """The agent for other assets, with its scalers and hedge fitted on the bars up to its first decision."""
        if not self.is_fitted:
            return self
        fit = Preprocessing.measure(leading := leading[-self.settings.refit_bars :], self.settings, self.task.spread)
        fit = replace(fit, gap=max(fit.gap, self.fit.gap), slippage=self.fit.slippage, reverts=self.fit.reverts)
        ranges = {name: own.widened(Range.of(leading, name)) for name, own in self.ranges.items()}
        return replace(self, fit=fit, ranges=ranges)

    def suited_to(self, leading: Panel) -> Self:
        """The agent that trades these assets from the last of these bars on."""
        return (self.refitted(leading) if self.is_other(leading.names) else self).on(leading.names)

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.settings, self.task.action_space(self.settings, self.assets, self.fit.hedge), self.fit)

    @cached_property
    def policy(self) -> Any:
        """Decides in float64, so that a batch and a single bar break near ties the same way."""
        network = Network(self.settings, self.rules, self.shape)
        network.load_state_dict(self.weights)
        network.select(self.selected).placed("cpu", torch.float64).requires_grad_(False)
        if self.task.universe:
            return Allocator(network, self.settings, self.fit, self.shrinkage, self.slopes)
        return Policy(network, self.settings, self.fit, self.blend)

    def _try_out(self) -> None:
        """Value two bars. Compiled code checks no bounds, so parts that do not fit must show here."""
        with_task(self.settings, len(self.assets))
        bars = lookback(self.settings) + 2
        ones = np.ones((bars, len(FIELDS) + len(self.settings.columns), len(self.assets)))
        self.policy.forecast(self.policy.inputs(Panel.of(self.assets, np.arange(bars), ones)), np.arange(2))
        if self.ranges.keys() - {*self.settings.columns} or len(self.centres or [0] * self.shape[2]) != self.shape[2]:
            raise ValueError("what it knows of its inputs does not fit them")
        if not all(weights.isfinite().all() for weights in self.weights.values()):
            raise ValueError("its weights are not finite")

    def __getstate__(self) -> dict[str, bytes]:
        # Other processes get the file's bytes: torch would pass tensors in shared memory, which dies with a worker.
        return {"file": self.to_bytes()}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        vars(self).update(vars(self.from_bytes(state["file"], "a pickle")))

    def to_bytes(self) -> bytes:
        about = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "weights"}
        about["blend"] = {"weights": self.blend.weights, "lean": self.blend.bias}
        text = json.dumps({"format": FORMAT} | about, default=asdict)
        return safetensors.torch.save(self.weights, metadata={"btdqn": text})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent's file. It replaces only an agent that was saved by itself."""
        check_agent_file(path)
        with replacing(path) as scratch:
            scratch.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.from_bytes(expanded(path).read_bytes(), os.fspath(path))
        except OSError as error:
            raise StorageError(f"Cannot read the agent {path}: {error.strerror}.") from error

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        try:
            weights = safetensors.torch.load(data)
        except safetensors.SafetensorError as error:
            raise StorageError(
                f"{name} is truncated, or is not a safetensors file ({error}). Give a file that `btdqn train` wrote."
            ) from error
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        if "btdqn" not in (header.get("__metadata__") or {}):
            raise StorageError(f"{name} is a safetensors file, but not a btdqn agent.")
        try:
            about = json.loads(header["__metadata__"]["btdqn"])
            check_format(about.pop("format", None), FORMAT, name)
            about |= {
                "settings": Settings(**{"screening": None} | about["settings"]),
                "fit": Preprocessing(**{"slippage": about["settings"]["slippage"]} | about["fit"]),  # format 1 has none
                "blend": Blend(about["blend"]["weights"], about["blend"]["lean"]),
                "evidence": about["evidence"] and Evidence(**about["evidence"]),
                "seen": tuple(map(tuple, about["seen"])),
                "landmarks": tuple((int(checksum), int(later)) for checksum, later in about.get("landmarks", ())),
                "ranges": {name: Range(*own) for name, own in about.get("ranges", {}).items()},
                "assets": tuple(about["assets"]),
                "shape": tuple(about["shape"]),
            }
            agent = cls(weights=weights, **about)
            agent._try_out()
        except StorageError:
            raise
        except (BtdqnError, AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise StorageError(f"The agent in {name} is damaged: {str(error).splitlines()[0]}") from error
        return agent
