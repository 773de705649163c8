"""A run's folder: the files that users open, and all that its report is rebuilt from."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from btdqn.analyzers.significance.verdict import Verdict
from btdqn.errors import StorageError
from btdqn.storage import check_format
from btdqn.studies.result import Result

FORMAT = 2
AGENT, SUMMARY = "agent.safetensors", "summary.json"


def store_run(
    result: Result, folder: str | os.PathLike[str], more: Mapping[str, Callable[[Path], object]] | None = None
) -> None:
    """Write a result, and `more` files by name. Earlier files are replaced only once all the new ones are whole."""
    folder = Path(folder)
    curves = pd.DataFrame({"equity": result.equity, "benchmark": result.benchmark}).rename_axis("time")
    summary = {"format": FORMAT, **result.summary, "has_agent": result.agent is not None}
    tables = {
        "curves": curves,
        "positions": result.positions,
        "fills": result.fills,
        "bars": pd.concat({name: bars.reset_index(drop=True) for name, bars in result.bars.items()}, axis=1),
        "episodes": result.episodes,
        "epochs": result.epochs,
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            stage = Path(scratch)
            for name, table in tables.items():
                table.to_parquet(stage / f"{name}.parquet")
            _write_csv(curves.reset_index(), stage / "equity.csv")
            _write_csv(result.trades, stage / "trades.csv")
            if result.agent:
                result.agent.save(stage / AGENT)
            for name, write in (more or {}).items():
                write(stage / name)
            (stage / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False), encoding="utf-8")
            for file in list(stage.iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise StorageError(f"Cannot write the run to {folder}: {error.strerror or error}.") from error


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    # A spreadsheet would run a name that starts like a formula.
    text = table.select_dtypes(["str", "object"]).replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True)
    table.assign(**text).to_csv(path, index=False)


def load_run(folder: str | os.PathLike[str], *, agent: bool = True) -> Result:
    """The result that `btdqn run` or `btdqn backtest --out` wrote to a folder. Only its `agent` needs torch."""
    folder = Path(folder)
    if not (folder / SUMMARY).is_file():
        raise StorageError(f"{folder} is not a run: it has no {SUMMARY}. Give a folder that `btdqn run --out` wrote.")
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
        check_format(summary.pop("format", None), FORMAT, folder)
        curves, positions, fills, bars, episodes, epochs = (
            pd.read_parquet(folder / f"{name}.parquet")
            for name in ("curves", "positions", "fills", "bars", "episodes", "epochs")
        )
        frames = {name: bars[name].set_axis(curves.index) for name in summary["assets"]}
        result = Result(curves["equity"], curves["benchmark"], positions, fills, frames, summary)
        has_agent, said = summary.pop("has_agent"), summary["verdict"]
        result.verdict = said and Verdict(**said | {"interval": said["interval"] and tuple(said["interval"])})
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise StorageError(f"The run in {folder} is damaged or incomplete: {error}") from error
    result.summary, result.episodes, result.epochs = summary, episodes, epochs
    if agent and has_agent and (folder / AGENT).exists():
        from btdqn.rl_core.agent import Agent

        result.agent = Agent.load(folder / AGENT)
    return result
