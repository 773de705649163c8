"""`tune`: search settings by walk-forward on the early bars, and judge the winner once on the last."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from btdqn import analyzers
from btdqn.errors import BtdqnError, DataError, SettingsError, extra, setting
from btdqn.feeds.clock import time_name
from btdqn.feeds.market import Data, Market
from btdqn.outputs import POINTER, check_folder
from btdqn.progress import Stages
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import with_task
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.landmarks import landmarks_of
from btdqn.settings import Settings
from btdqn.storage import claimed, expanded
from btdqn.studies.backtesting import backtest
from btdqn.studies.result import Result
from btdqn.studies.terms.counts import check_counts
from btdqn.studies.terms.folding import Folding, split_folding
from btdqn.studies.terms.options import MOST_SEARCHED
from btdqn.studies.terms.trading import Terms
from btdqn.studies.training import check_used, with_inputs
from btdqn.studies.tuning.space import Space, column_choices, default_space, read_space, size, with_trial
from btdqn.studies.tuning.trials import COMPLETE, FAILED, PRUNED, Trial, TrialSettings, pruning_thresholds, run_trial
from btdqn.studies.tuning.winner import write_winner
from btdqn.studies.walk_forward import train_chain
from btdqn.workers import Workers

with extra("tune"):
    from btdqn.studies.tuning import search
    from btdqn.studies.tuning.study_storage import EARLIER_TASK, SPACE_OF_FORMAT_1, StudyStorage, defaults_of


def tune(
    data: Data,
    out: str | os.PathLike[str],
    *,
    trials: int = 50,
    space: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    choose_columns: bool = False,
    holdout: float = 0.2,
    storage: str | None = None,
    workers: Workers | Executor | int | None = None,
    progress: Stages | None = None,
    preset: str | None = None,
    **options: Any,
) -> Result:
    """Bring the study in the folder `out` up to `trials` trials, and return its winner's result on the held-out bars.

    `space` is a TOML file or a mapping of the settings to search, `holdout` the share of the bars that no trial sees,
    and `storage` an Optuna URL in place of SQLite in the folder. `choose_columns` also tries each of the user's
    columns in and out. Other keywords are those of `train`, and the folding options of `walk_forward`. The winner's
    settings are written to best.toml in the folder.
    """
    older = defaults_of(out)
    folding, options = split_folding(options)
    check_counts({"trials": MOST_SEARCHED}, trials=trials)
    check_folder(out, "tune")
    if not (isinstance(holdout, float) and 0 < holdout < 1):
        raise SettingsError(
            f"{setting('holdout')} is the share of the bars to keep out, between 0 and 1, not {holdout!r}."
        )
    own = None if space is None else read_space(space, options.keys() - {"columns"})
    # All the columns of the space are read, and each trial takes its own.
    assets, settings = with_inputs(data, preset, options, Settings(**older), [*chain(*(own or {}).get("columns", ()))])
    resumed = (expanded(out) / POINTER).exists()
    if not settings.task and len(assets) > 1 and (older or (resumed and settings.max_position < 1)):
        settings = settings.updated(task=EARLIER_TASK)
    market = Market.of(assets, settings)
    if not resumed:  # a study goes on with the settings that it began with
        check_used(settings, market, options.keys())
    pool = Workers.of(workers)
    early = market[: len(market) - round(len(market) * holdout)]
    if len(market) - len(early) < 2:
        raise DataError(f"Too few bars: of {len(market)}, fewer than 2 are held out. Give a longer history.")
    common = TrialSettings(settings, folding.spans(early, settings, merging=bool(older)), folding.continuing)
    searched = own or default_space(with_task(settings, len(market.names)), options, common.spans[0][0].stop)
    if older and not own:
        searched = {name: SPACE_OF_FORMAT_1.get(name, values) for name, values in searched.items()}
    defaults = [] if own else [json.loads(json.dumps({name: getattr(settings, name) for name in searched}))]
    if choose_columns:
        choices = column_choices(settings.columns, searched)
        searched, defaults = searched | choices, [first | dict.fromkeys(choices, True) for first in defaults]
    terms = {name: value for name, value in asdict(settings).items() if name not in searched}
    terms |= {f"the space of {name}": values for name, values in searched.items()}
    terms |= folding.as_dict() | {"holdout": holdout, "the data": _fingerprint(market)}
    report = progress or (lambda stage, done, total: None)

    with claimed(out) as folder, search.quiet(), closing(StudyStorage(folder, storage, searched, terms)) as study:
        _search(study, pool, early, common, searched, defaults, int(min(trials, size(searched))), report)
        tried = sorted(study.trials.values(), key=lambda trial: trial.number)
        best = max((trial for trial in tried if trial.state == COMPLETE), key=lambda trial: trial.sharpe or 0.0)
        agent = _train(early, common, folding, best, pool, report)
        looks = study.judge(best.number)
        written = write_winner(folder, settings, best, tried)
    report("Held-out bars", 0, 1)
    market = market.only(agent.settings.columns)
    result = backtest(agent, market, start=market.index[len(early)], trials=looks, thorough=True, workers=pool)
    report("Held-out bars", 1, 1)

    found = _findings(tried, best, early, common) | {"holdout_start": result.summary["start"]}
    notes = _sentences(found, tried, best, looks, is_default=bool(defaults) and best.number == 0)
    if len(tried) < trials:
        notes.append(f"The space holds only {len(tried)} different trials.")
    result.summary["notes"].extend([*notes, written])
    result.summary |= {"tuning": found, "preset": preset, "folding": folding.as_dict() | {"folds": len(common.spans)}}
    result.agent = agent
    return result


def _fingerprint(market: Market) -> str:
    prices, names = market.prices, ", ".join(market.names)
    digest = hashlib.sha256(market.times.tobytes() + prices.bars.tobytes())
    if prices.universe:
        digest.update(prices.listing.tobytes() + prices.members.tobytes() + names.encode(errors="replace"))
        names = listed(market.names)
    span = " to ".join(time_name(time) for time in market.index[[0, -1]])
    return f"{len(market):,} bars of {names} from {span}, checksum {digest.hexdigest()[:12]}"


def _search(
    study: StudyStorage,
    pool: Workers,
    early: Market,
    common: TrialSettings,
    space: Space,
    defaults: list[dict[str, Any]],
    trials: int,
    report: Stages,
) -> None:
    """Run the trials that the study lacks. Workers get the early bars alone."""

    def keep(trial: Trial) -> None:
        study.add(trial)
        report("Trials", len(study.trials), total)

    total = len({*study.trials, *range(trials)})
    report("Trials", len(study.trials), total)
    for wave in search.waves(trials):
        if study.trials.keys() >= set(wave):
            continue
        earlier = [study.trials[number] for number in range(wave.start)]
        drawn = chain([] if earlier else defaults, search.proposals(space, earlier, common.settings.seed))
        job = partial(run_trial, pool.share(early), common, thresholds=pruning_thresholds(earlier))
        planned = zip(wave, drawn, strict=False)
        pool.run([partial(job, n, changes) for n, changes in planned if n not in study.trials], finished=keep)
        if all(trial.state == FAILED for trial in study.trials.values()):
            break
    if all(trial.state == FAILED for trial in study.trials.values()):
        study.discard()  # so that the mended command can use the folder
        raise SettingsError(
            f"All {len(study.trials)} trials failed. The first: {study.trials[min(study.trials)].error}"
        )


def _train(early: Market, common: TrialSettings, folding: Folding, best: Trial, pool: Workers, report: Stages) -> Agent:
    """The agent that the winner's walk-forward would have trained next."""
    rows = slice(len(early) - common.spans[0][1] if folding.rolling else 0, len(early) - folding.gap)
    spans = [*(span for span, _ in common.spans if folding.continuing), rows]
    job = partial(train_chain, pool.share(early), with_trial(common.settings, best.settings), spans)
    agent = pool.run([job], partial(report, "Training the winner"))[0][-1]
    agent = replace(agent, landmarks=landmarks_of(early.prices))  # the trials saw them all
    return agent if early.synthetic else agent.having_seen(early.times[0], early.times[-1])


def _findings(tried: Sequence[Trial], best: Trial, early: Market, common: TrialSettings) -> dict[str, Any]:
    """How much of the winner's score is the luck of having picked it. Pruned trials count."""
    first = common.spans[0][1]
    benchmark = analyzers.bar_returns(Terms.of(early, common.settings, first).benchmark(first))
    scored = {trial.number: trial.returns for trial in tried if trial.returns is not None}
    returns = pd.DataFrame(scored, benchmark.index, dtype=float)
    deflated = overfitting = None
    with suppress(BtdqnError):  # too few trials or bars
        overfitting = analyzers.overfitting_probability(returns)
    with suppress(BtdqnError):
        deflated = analyzers.deflated_lead(returns, best.number, benchmark, risk_free=common.settings.risk_free)
    table = [
        {key: getattr(trial, key) for key in ("number", "state", "sharpe", "settings")}
        | ({} if trial.held is None else {"held": trial.held})
        for trial in tried
    ]
    return {
        "trials": len(tried),
        "pruned": sum(trial.state == PRUNED for trial in tried),
        "best": best.settings,
        "deflated_sharpe": deflated,
        "overfitting_probability": overfitting,
        "table": table,
    }


def _sentences(
    found: Mapping[str, Any], tried: Sequence[Trial], best: Trial, looks: int, is_default: bool
) -> list[str]:
    chosen = " ".join(f"{name}={_typed(value)}" for name, value in best.settings.items())
    notes = [
        f"The winner of {len(tried)} trials ({found['pruned']} pruned) is trial {best.number}, with a Sharpe ratio of "
        f"{best.sharpe:.2f} on the early bars: {'the settings that it began with' if is_default else chosen}.",
        f"The figures and the verdict are from the bars that no trial saw, from {found['holdout_start']} on.",
    ]
    if (deflated := found["deflated_sharpe"]) is not None:
        notes.append(
            f"Deflated Sharpe ratio: {deflated:.0%} confidence that its lead over buy-and-hold on the early bars is "
            "above the best that luck gives in as many trials. Ask for 95%."
        )
    else:
        notes.append(
            "There is no deflated Sharpe ratio: on the early bars the winner only held, sat in cash or traded too "
            "little, so it has no lead over buy-and-hold to test."
        )
    if (overfitting := found["overfitting_probability"]) is not None:
        notes.append(
            f"Probability of overfitting: {overfitting:.0%}, which is how often the best trial on half of the early "
            "bars was below the median on the rest. Picking at random gives 50%."
        )
    if looks > 1:
        notes.append(f"{looks} winners of this study have met the held-out bars, and the verdict allows for that.")
    if failed := [trial for trial in tried if trial.state == FAILED]:
        notes.append(f"Trials that failed: {len(failed)}. The first, trial {failed[0].number}: {failed[0].error}")
    return notes


def _typed(value: Any) -> str:
    """A setting's value as `--set` takes it."""
    if isinstance(value, list):
        return ",".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()
