"""A run's folder: the files that users open, and all that its report is rebuilt from."""

import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from btdqn import analyzers
from btdqn.errors import StorageError
from btdqn.escapes import as_csv
from btdqn.outputs import AGENT, REASONS, RUN_FORMAT, SUMMARY, TABLES, check_saving, checksum
from btdqn.storage import check_format, expanded, reading_together, replacing_together
from btdqn.studies.record import Record
from btdqn.studies.result import Result


def store_run(
    result: Result, folder: str | os.PathLike[str], more: Mapping[str, Callable[[Path], object]] | None = None
) -> None:
    """Write a result, and `more` files by name. They replace a run of the same kind all at once, and nothing else."""
    folder = expanded(folder)
    curves = pd.DataFrame({"equity": result.equity, "benchmark": result.benchmark}).rename_axis("time")
    summary = {"format": RUN_FORMAT, **result.summary, "has_agent": result.agent is not None}
    tables = {
        "curves": curves,
        "positions": result.positions,
        "fills": result.fills,
        "bars": pd.concat({name: bars.reset_index(drop=True) for name, bars in result.bars.items()}, axis=1),
        "episodes": result.episodes,
        "epochs": result.epochs,
    }
    try:
        with replacing_together(folder, last=SUMMARY) as stage:
            for name, table in tables.items():
                table.to_parquet(stage / f"{name}.parquet")
            result.trades.filter(["entry_time", "asset", "q_values", "reasons"]).to_parquet(stage / REASONS)
            as_csv(curves.reset_index(), stage / "equity.csv")
            as_csv(result.trades, stage / "trades.csv")
            kept = _stage_agent(result, folder, stage)
            summary["checksums"] = {file.name: checksum(file) for file in sorted(stage.iterdir())}
            for name, write in (more or {}).items():
                write(stage / name)
            (stage / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")
            names = sorted(file.name for file in stage.iterdir() if not (kept and file.name == AGENT))
            check_saving(folder, summary, names)
    except OSError as error:
        raise StorageError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def _stage_agent(result: Result, folder: Path, stage: Path) -> bool:
    """Whether the folder has this agent already. Its file then stays as it is, whichever release wrote it."""
    if not result.agent:
        return False
    content = result.agent.to_bytes()
    with suppress(StorageError):
        if (folder / AGENT).is_file() and result.agent.load(folder / AGENT).to_bytes() == content:
            shutil.copyfile(folder / AGENT, stage / AGENT)
            return True
    (stage / AGENT).write_bytes(content)
    return False


def load_run(folder: str | os.PathLike[str], *, agent: bool = True) -> Result:
    """The result that `btdqn run` or `btdqn backtest --out` wrote to a folder. Only its `agent` needs torch."""
    with reading_together(folder := expanded(folder)) as place:
        result, has_agent = _read(folder, place)
        if agent and has_agent and place(AGENT).exists():
            from btdqn.rl_core.agent import Agent

            result.agent = Agent.load(place(AGENT))
    return result


def _read(folder: Path, place: Callable[[str], Path]) -> tuple[Result, bool]:
    if not os.path.isfile(place(SUMMARY)):  # noqa: PTH113 (Path.is_file raises on a name too long)
        raise StorageError(f"{folder} is not a run: it has no {SUMMARY}. Give a folder that `btdqn run --out` wrote.")
    try:
        summary = json.loads(place(SUMMARY).read_text(encoding="utf-8"))
        check_format(summary.pop("format", None), RUN_FORMAT, folder)
        why = pd.read_parquet(place(REASONS)) if REASONS in summary.pop("checksums", ()) else pd.DataFrame()
        curves, positions, fills, bars, episodes, epochs = (pd.read_parquet(place(f"{n}.parquet")) for n in TABLES)
        frames = {name: bars[name].set_axis(curves.index) for name in summary["assets"]}
        closes = pd.DataFrame({name: own["close"] for name, own in frames.items()})
        has_agent = summary.pop("has_agent")
        record = Record(curves["equity"], positions, fills, closes, summary["costs"]["interest"])
        result = Result.of(record, curves["benchmark"], frames, summary, reasons=why if "reasons" in why else None)
        if "interest" not in summary["agent"]:  # format 1, whose statistics count each leg, before interest
            result.trades = analyzers.round_trips(fills, closes)
        result.verdict  # noqa: B018 (a damaged one must be refused here)
    except (OSError, ValueError, KeyError, AttributeError, TypeError, RecursionError) as error:
        raise StorageError(f"The run in {folder} is damaged or incomplete: {error}") from error
    return replace(result, episodes=episodes, epochs=epochs), has_agent
