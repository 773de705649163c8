"""The drop-in strategy."""

import math
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.errors import BtdqnWarning, SettingsError
from btdqn.feeds.internals import feed_names, intraday_resampler, is_clone, minimum_periods
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.portfolio.costs import Costs, is_limited
from btdqn.rl_core.trader import Trader
from btdqn.settings import split_list, suggestion
from btdqn.settings.groups import MOST_FEE
from btdqn.strategies.bar_buffer import BarBuffer, open_buffer
from btdqn.strategies.feed_reader import FeedReader
from btdqn.strategies.order_manager import OrderManager
from btdqn.strategies.overlay import Overlay
from btdqn.strategies.schedule import as_schedule, bar_size_complaint

SIZE_BARS = 20  # from which the bar size is read


class DQNStrategy(bt.Strategy):
    """Trades a btdqn agent in any Cerebro.

    Params:
      agent: a path, an `Agent`, or a `{start: agent}` schedule.
      feeds: names or numbers of the feeds to trade. By default those named like the agent's assets, else the first.
        An allocation trades them all.
      fraction: share of the broker's value to trade with.
      in_sample: trade also on bars that the agent has seen.
      delay: act on what the market showed this many bars ago.
      cooldown: bars for which the agent does not buy back what your own order, such as a stop, has sold. By default
        its horizon, 1 / (1 - gamma). If you give it, it also follows a position that `adjust` has closed.
      trust: columns to act on even where they leave their range in training, or stand still.

    Override `adjust` to veto or resize. A subclass with its own `start` or `next` must call this one's.
    """

    params = (
        *(("agent", None), ("feeds", None), ("fraction", 1.0), ("in_sample", False), ("delay", 0)),
        *(("cooldown", None), ("trust", ())),
    )

    first_decision: float | None = None  # Backtrader's time of that bar; the analyzers start there
    _trader: Trader | None = None

    def adjust(self, target: dict[str, float]) -> Mapping[str, float] | None:
        """Called at every decision with the units that the agent would hold. Return them, others, or None to veto."""
        return target

    @property
    def refused(self) -> int:
        """How many of its orders the broker has refused."""
        return self._manager.refused

    @property
    def q_values(self) -> dict[str, float]:
        """The value of each action at the latest decision; empty while the agent is not deciding."""
        return dict(zip(self._actions, self._trader.q.tolist(), strict=True)) if self._trader else {}

    @property
    def target(self) -> dict[str, float]:
        """The units that it means to hold after the latest decision; empty while the agent is not deciding."""
        return dict(zip(self._names, self._trader.target.tolist(), strict=True)) if self._trader else {}

    @property
    def reasons(self) -> dict[str, Any]:
        """The inputs that weighed most in the latest decision, with what each added; for an allocation, by asset."""
        return self._trader.reasons() if self._trader else {}

    @cached_property
    def schedule(self) -> list[tuple[int, Agent]]:
        trusted = split_list(self.p.trust) if isinstance(self.p.trust, str) else self.p.trust
        return [(start, agent.trusting(trusted)) for start, agent in as_schedule(self.p.agent)]

    @cached_property
    def traded_feeds(self) -> list[bt.AbstractDataBase]:
        """One feed for each of the agent's assets, in the agent's order."""
        assets = self.schedule[0][1].assets
        asked = self.p.feeds
        if asked is None:
            feeds = [feed for feed in self.datas if not (self._universe and is_clone(feed))]
        else:
            feeds = [self._feed(one) for one in (asked if isinstance(asked, list | tuple) else [asked])]
        distinct = list({id(feed): feed for feed in feeds}.values())
        if self._universe:
            return distinct
        if asked is not None and not len(distinct) == len(feeds) <= len(assets):
            raise SettingsError(f"feeds must name {len(assets)} different feeds, one for each asset of the agent.")
        return [feeds[index] for index in match_assets(assets, self._names_of(feeds))]

    @property
    def trades_spread(self) -> bool:
        """Whether the traded feeds are the legs of one spread, which the analyzers count as one trade."""
        return self.schedule[0][1].task.spread

    @property
    def universe_bar(self) -> Panel | None:
        """An allocation's latest bar, with each asset's listing. From these the analyzers work out its benchmark."""
        return self._buffer.around(0, 0) if self._universe and self._buffer.count else None

    @property
    def price_limit(self) -> float | None:
        return self.schedule[-1][1].settings.price_limit

    @cached_property
    def _universe(self) -> bool:
        return self.schedule[0][1].task.universe

    def _feed(self, which: object) -> bt.AbstractDataBase:
        if id(which) in map(id, self.datas):
            return which
        names = feed_names(self)
        for number, feed in enumerate(self.datas):
            if isinstance(which, str | int) and which in (number, names[number]):
                return feed
        known = [name or str(number) for number, name in enumerate(names)]
        raise SettingsError(f"Cerebro has no feed {which!r}.{suggestion(which, known)}")

    def _names_of(self, feeds: list[bt.AbstractDataBase]) -> list[str]:
        names = dict(zip(map(id, self.datas), feed_names(self), strict=True))
        return [names[id(feed)] for feed in feeds]

    def start(self) -> None:
        self._check_params()
        feeds = self.traded_feeds
        first = self.schedule[0][1]
        given = self._names_of(feeds)
        unnamed = [f"data{number}" for number in range(len(feeds))] if self._universe else first.assets
        names = [name or asset for name, asset in zip(given, unnamed, strict=True)]
        counts = Counter(names)
        self._names = [name if counts[name] == 1 else f"{name} {number}" for number, name in enumerate(names, 1)]
        self._starts = [start for start, _ in self.schedule]
        self._others = [agent.is_other(given) for _, agent in self.schedule]
        self._warm_ups = [
            agent.warm_up(other) + self.p.delay for (_, agent), other in zip(self.schedule, self._others, strict=True)
        ]
        self._watched = max((own.dead_after for _, agent in self.schedule for own in agent.ranges.values()), default=0)
        self._fraction = float(self.p.fraction)
        self._manager = OrderManager(self, feeds)
        self._overlay = Overlay(self._manager)
        self._adjusts = getattr(self.adjust, "__func__", None) is not DQNStrategy.adjust
        self._buffer = self._open_buffer()
        self._active = -1  # the number of the agent whose turn it is
        self._until = 0  # the count of bars up to which it has read its inputs
        self._said: set[str] = set()
        self._statuses: dict[int, int] = {}
        if self._manager.simulated:
            self._manager.withhold_fills(self._can_fill)
        else:  # Cerebro's callback, so that a subclass may have a `notify_data` of its own
            self.env.adddatacb(lambda feed, status, *args, **kwargs: self._statuses.update({id(feed): status}))
        if self.p.feeds is None and len(self.datas) > 1 and self._others[0] and not (first.made_up or self._universe):
            pairs = ", ".join(f"{name} for {asset}" for name, asset in zip(names, first.assets, strict=True))
            self.warn("assets", f"The agent learned on assets by other names, and trades {pairs}. Choose with feeds=.")
        if any(joiner and not joiner.p.boundoff for joiner in map(intraday_resampler, feeds)):
            self.warn(
                "resampled",
                "Backtrader takes a stamp for a bar's end, and joins the bar of 10:00 to those before it. If the feed "
                "stamps starts, the agent gets other bars than in btdqn.backtest. For the same ones, resample a "
                "btdqn.feeds.make_feed, or pass boundoff=0.5 and adjbartime=False.",
            )
        if self.env.sizers:
            self.warn(
                "sizer", "The agent sizes its own orders and ignores the sizer. Use fraction=, or override adjust."
            )

    def _check_params(self) -> None:
        if not isinstance(self.p.fraction, Real) or not 0 < float(self.p.fraction) <= 1:
            raise SettingsError(f"fraction is a share of the equity, above 0 and at most 1, not {self.p.fraction!r}.")
        if self.p.in_sample not in (True, False):
            raise SettingsError(f"in_sample is True or False, not {self.p.in_sample!r}.")
        for name, bars in (("delay", self.p.delay), ("cooldown", self.p.cooldown or 0)):
            if not isinstance(bars, int) or bars < 0:
                raise SettingsError(f"{name} is a whole number of bars, 0 or more, not {bars!r}.")

    def _open_buffer(self) -> BarBuffer:
        settings = self.schedule[0][1].settings
        pairs = zip(self.traded_feeds, self._names, strict=True)
        readers = [FeedReader(feed, name, settings.data_columns) for feed, name in pairs]
        return open_buffer(self, readers, settings, self._universe, max(*self._warm_ups, SIZE_BARS, self._watched))

    def _can_fill(self, asset: int, size: float) -> bool:
        feed = self.traded_feeds[asset]
        limited = self._costs.price_limit and is_limited(self._costs, size, feed.open[0], self._buffer.close[asset])
        return not limited and self._buffer.had_trades(asset, feed.volume[0])

    def warn(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warnings.warn(message, BtdqnWarning, stacklevel=2)

    def prenext(self) -> None:
        # Cerebro also waits for feeds that only ride along, such as a benchmark that starts late.
        if self._universe or all(
            period == 1 or len(feed) >= period for feed, period in zip(self.datas, minimum_periods(self), strict=True)
        ):
            self.next()
        else:
            self._buffer.advance()

    def next(self) -> None:
        try:
            buffer = self._buffer
        except AttributeError:
            raise SettingsError(f"{type(self).__name__}.start must call super().start().") from None
        if not buffer.advance():
            # Feeds that stamp a day differently are one bar apart for a moment.
            if self._trader and len(buffer.skipped) > 1:
                self._mind_limits(self._trader)
            return
        if buffer.count > self._until:
            self._look()
        trader = self._trader
        if trader is None:
            return
        manager = self._manager
        equity = manager.broker.getvalue() * self._fraction
        if not manager.sync(trader.agent.rules, lapse=self._universe):
            trader.settle(buffer.close, equity, new_bar=True)
        elif self._adjusts or manager.foreign or self._overlay.is_active:
            self._decide_under_own_rules(trader, equity)
            self._send(trader)
        elif trader.step(buffer.row, buffer.close, equity, new_bar=True):
            self._send(trader)

    def _send(self, trader: Trader) -> None:
        self._manager.send(trader.target, trader.agent.rules.sequence, self._buffer.has_ended)

    def _decide_under_own_rules(self, trader: Trader, equity: float) -> None:
        buffer = self._buffer
        overlay = self._overlay
        bars = round(1 / (1 - trader.agent.settings.discount)) if self.p.cooldown is None else self.p.cooldown
        overlay.follow_foreign_orders(buffer.count + bars, buffer.close)
        overlay.show()
        trader.step(buffer.row, buffer.close, equity, new_bar=True)
        own = trader.target.copy()
        wanted = self._adjusted()
        if wanted is not None:
            for asset in np.flatnonzero((own * self._manager.units > 0) & (wanted == 0)) if self.p.cooldown else ():
                overlay.cooling[int(asset)] = buffer.count + 1 + bars, np.sign(own[asset])
            wanted = overlay.cooled(wanted, buffer.count, self.trades_spread)
        trader.target[:] = overlay.settle(own, wanted, buffer.close, equity, trader)

    def _adjusted(self) -> np.ndarray | None:
        """The answer of `adjust`. An asset that it leaves out stays as it is."""
        proposed = self.target
        if (wanted := self.adjust(dict(proposed))) is None:
            return None
        if not isinstance(wanted, Mapping):
            raise SettingsError(f"adjust must return None, or units by asset like {proposed}, not {wanted!r}.")
        units = list((dict(zip(self._names, self._manager.units, strict=True)) | dict(wanted)).values())
        if len(units) > len(proposed) or not all(isinstance(one, Real) and math.isfinite(one) for one in units):
            raise SettingsError(f"adjust must return None, or finite units for {self._names}, not {wanted}.")
        return np.array(units, float)

    def _mind_limits(self, trader: Trader) -> None:
        """While a feed is stale the agent does not decide, but a limit that is reached still closes its positions."""
        self.warn(
            "ragged",
            f"Since {pd.Timestamp(self._buffer.now)}, some feeds have bars that others lack. The agent decides only "
            "at times that all have; in between it keeps its positions, unless a limit closes them.",
        )
        close = np.array([feed.close[0] for feed in self.traded_feeds])
        if self._manager.sync(trader.agent.rules) and trader.enforce(close, self.broker.getvalue() * self._fraction):
            self._send(trader)

    def _look(self) -> None:
        """Find the active agent, and have it read this bar and those after it that are loaded and its own."""
        buffer = self._buffer
        active = bisect_right(self._starts, buffer.now) - 1
        if self._trader is None or active != self._active or not self._manager.simulated:
            if not self._may_decide(active, buffer.now):
                self._stand_down()
                return
            if self._trader is None or active != self._active:
                self._active = active
                self._trader = self._hand_over(active)
        agent = self._trader.agent
        stop = min(buffer.row + agent.block, buffer.loaded)
        if active + 1 < len(self._starts):
            stop = int(np.searchsorted(buffer.prices.times[:stop], self._starts[active + 1]))
        if "sized" not in self._said:
            self._check_bar_size(agent, buffer.around(SIZE_BARS, SIZE_BARS))
        if agent.ranges:
            agent.check_columns(buffer.around(self._watched, stop - buffer.row - 1), min(buffer.row, self._watched))
        self._trader.look(buffer.prices, buffer.row, stop)
        self._until = buffer.count + stop - buffer.row - 1

    def _may_decide(self, active: int, now: int) -> bool:
        if active < 0:
            return False
        agent = self.schedule[active][1]
        if now <= agent.seen_until and not self.p.in_sample:
            if "seen" not in self._said:
                self.warn(
                    "seen",
                    f"The agent has seen the bars up to {agent.seen_dates[-1][1]}, so the strategy stays flat until "
                    "then. Pass in_sample=True to trade them; results on them say nothing about the future.",
                )
            return False
        if self.first_decision is None and agent.ranges and not len(agent.rows_with_columns(self._buffer.around(0, 0))):
            return False
        # A real broker must not be sent orders for the history with which a live feed begins.
        behind = any(self._statuses.get(id(feed)) == feed.DELAYED for feed in self.traded_feeds)
        return not behind and self._buffer.count >= self._warm_ups[active]

    def _stand_down(self) -> None:
        """Close what an earlier agent left, unless the feed has only fallen behind."""
        trader = self._trader
        if trader and self._manager.simulated and self._manager.sync(trader.agent.rules):
            trader.target[:] = 0
            self._send(trader)
        self._trader = None
        self._overlay = Overlay(self._manager)

    def _hand_over(self, active: int) -> Trader:
        agent = self.schedule[active][1]
        if self._others[active]:
            agent = agent.refitted(self._buffer.around(agent.settings.refit_bars, 0))
        agent = agent.on(self._names) if self._universe else agent
        if self.first_decision is None:
            self.first_decision = self.datetime[0]
        self._actions = agent.actions
        self._costs = self._costs_of(agent)
        return Trader(agent, self._costs, self._manager.account, self.p.delay)

    def _costs_of(self, agent: Agent) -> Costs:
        """The broker's, with a warning where the agent was made for others."""
        fees, slippage = self._manager.rates(self._buffer.close, self.broker.getvalue() * self._fraction)
        fee = float(np.median(fees))
        nearest = max(fee, 0)  # an agent cannot learn with a rebate
        if not np.isclose(nearest, agent.settings.fee, rtol=0.2, atol=1e-6):
            retrain = f", or train it with fee={nearest:.3g}" if nearest <= MOST_FEE else ""
            self.warn(
                "fee",
                f"The broker's commission is {fee:.3%}, but the agent was made for {agent.settings.fee:.3%}. Call "
                f"broker.setcommission(commission={agent.settings.fee:g}){retrain}.",
            )
        if self._manager.simulated and slippage < agent.fit.slippage / 2 > agent.settings.fee / 4:
            self.warn(
                "slippage",
                f"The broker's slippage is {slippage:.3%}, but the agent was made for {agent.fit.slippage:.3%}. Call "
                f"broker.set_slippage_perc({agent.fit.slippage:g}, slip_out=True).",
            )
        return Costs.fixed(agent.settings, len(fees))._replace(fee=fees, slippage=float(slippage))

    def _check_bar_size(self, agent: Agent, prices: Panel) -> None:
        if len(prices) > SIZE_BARS // 2:
            self._said.add("sized")
            if complaint := bar_size_complaint(agent, pd.to_datetime(prices.times)):
                self.warn("size", complaint)

    def stop(self) -> None:
        if self._manager.simulated:
            self._manager.release_fills()
        if self._trader:
            self._manager.sync(self._trader.agent.rules)
        if self.first_decision is None and self._buffer.count < self._warm_ups[0]:
            self.warn(
                "short",
                f"The agent never decided: it needs {self._warm_ups[0]} bars, and the feeds have "
                f"{self._buffer.count} in common. Start them earlier; it may warm up on bars that it has seen.",
            )
        elif self.first_decision is None and self._buffer.now < self._starts[0]:
            self.warn("late", "The agent never decided: its schedule starts after the feeds end.")
        elif self.first_decision is None and "seen" not in self._said and (columns := self.schedule[0][1].guarded):
            self.warn("empty", f"The agent never decided: it waited for values of {', '.join(columns)}.")
