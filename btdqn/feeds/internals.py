"""All that btdqn needs of Backtrader's objects and cannot get from one public call. Nothing of theirs is replaced."""

import math

import backtrader as bt


def accept_unchecked(broker: bt.brokers.BackBroker) -> None:
    """Accept the order that was just submitted, without the check on submission.

    That check prices an order at the last close, and refuses switches that the open allows.
    """
    if broker.submitted and broker.p.checksubmit:
        broker.submit_accept(broker.submitted.pop())


def feed_names(strategy: bt.Strategy) -> list[str]:
    """The name of each of a strategy's feeds, or "". As in Cerebro, a name given twice belongs to the later feed."""
    names = {id(strategy.getdatabyname(name)): name for name in strategy.getdatanames()}
    return [names.get(id(feed), "") for feed in strategy.datas]


def is_clone(feed: bt.AbstractDataBase) -> bool:
    """Whether it shows another feed's bars, on another timeframe."""
    return bool(feed._clone)


def timeframe(feed: bt.AbstractDataBase) -> int:
    """Of the bars that it delivers, after any resampling."""
    return feed._timeframe


def intraday_resampler(feed: bt.AbstractDataBase) -> bt.Resampler | bt.Replayer | None:
    """The filter that joins its bars into longer ones within the day, if it has one."""
    joiners = (own for own, _, _ in feed._filters if isinstance(own, bt.Resampler | bt.Replayer))
    return next((own for own in joiners if own.subdays), None)


def minimum_periods(strategy: bt.Strategy) -> list[int]:
    """For each feed, the bars that the strategy's indicators need."""
    return strategy._minperiods


def parameters_of(kind: bt.MetaStrategy) -> list[str]:
    return list(kind.params._getkeys())


def observed_strategy(observer: bt.Observer) -> bt.Strategy:
    return observer._owner


def clear_ticks(feed: bt.AbstractDataBase) -> None:
    """Make the broker read the bar's own prices: a feed's last resampled bar keeps the ticks of the one before."""
    feed._tick_nullify()


def next_time(feed: bt.AbstractDataBase) -> float | None:
    """When the next bar of a feed that has no new one comes: infinity if it has ended, None if that cannot be known.

    Cerebro loads each feed's next bar to learn its time, and steps back if it is early.
    """
    clock = feed.lines.datetime
    if feed.islive() or clock.mode == clock.QBuffer:
        return None
    return clock.array[len(clock)] if clock.buflen() > len(clock) else math.inf
