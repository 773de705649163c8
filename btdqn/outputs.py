"""What may be replaced: only that which the same kind of command wrote. The checks are quick, to precede the work."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from btdqn.errors import StorageError
from btdqn.storage import cache_folder, check_format, check_writable, expanded, reading_together, replacing

Kind = Literal["run", "backtest", "tune", "paper"]  # the command that writes such a folder

RUN_FORMAT = 4  # under 1, the summary lists no checksums; before 3, trades have no reasons; before 4, fills no cost
AGENT, SUMMARY, REPORT = "agent.safetensors", "summary.json", "report.html"
JOURNAL, POINTER, DATABASE = "journal.jsonl", "study.json", "study.db"
TABLES = ("curves", "positions", "fills", "bars", "episodes", "epochs")
REASONS, AGENTS = "reasons.parquet", "agents"  # why each trade was opened; the folder of a paper run's agents

# How the files of a run begin.
_STARTS = {
    **{f"{table}.parquet": b"PAR1" for table in TABLES},
    REASONS: b"PAR1",
    "equity.csv": b"time,equity,benchmark",
    "trades.csv": b"asset,side,entry_time,exit_time,bars,size,entry_price,exit_price",
}
# The file from which a command resumes, which is there before any summary.
_STATES: dict[Kind, str] = {"tune": POINTER, "paper": JOURNAL}
_HOLDS = {"run": "a run", "backtest": "a backtest", "tune": "a study", "paper": "a paper run"}


def kind_of(summary: Mapping[str, Any]) -> Kind:
    """Of a summary as it is stored."""
    if summary.get("engine") == "paper":
        return "paper"
    if "tuning" in summary:
        return "tune"
    return "run" if "folding" in summary or summary["has_agent"] else "backtest"


def agent_file(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """For a run's folder, the agent that it keeps; for a paper run's, the latest."""
    if not os.path.isdir(folder := expanded(path)):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return path
    return max(
        folder.glob(f"{AGENTS}/[0-9]*.safetensors") if (folder / JOURNAL).exists() else (), default=folder / AGENT
    )


def verdict_beside(agent: str | os.PathLike[str]) -> dict[str, Any]:
    """That of the run which keeps this agent. Empty if there is none."""
    file = expanded(agent_file(agent))
    summary = _summary(file.with_name(SUMMARY)) if file.name == AGENT else None
    return (summary or {}).get("verdict") or {}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_folder(folder: str | os.PathLike[str], kind: Kind, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse a folder in which that command would replace another's work, a user's file or one of its `inputs`."""
    folder = expanded(folder)
    check_writable(folder, folder=True)
    # A paper run keeps the agent that it finds, and refuses another than its own.
    names = [SUMMARY, REPORT, *_STARTS, *([AGENT] if kind in ("run", "tune") else [])]
    with reading_together(folder) as place:
        _check_run_files(folder, _summary(place(SUMMARY)), kind, names)
    for source in filter(os.path.isfile, map(expanded, inputs)):
        if any((folder / name).exists() and source.samefile(folder / name) for name in names):
            raise StorageError(f"Writing to {folder} would replace the input {source}. Choose another folder.")


def check_saving(folder: Path, summary: Mapping[str, Any], names: Collection[str]) -> None:
    """The last check before these files, of a run with this summary, enter a folder that is held for them."""
    stored, kind = _summary(folder / SUMMARY), kind_of(summary)
    _check_run_files(folder, stored, kind, names)
    # Its agent would be left beside another's figures, or a paper run's journal beside another agent.
    unmatched = not summary["has_agent"] or (kind == "paper" and AGENT in names)
    if unmatched and stored and stored["has_agent"] and (folder / AGENT).exists():
        raise StorageError(f"{folder} holds an agent that this result does not have. Choose another folder.")


def _check_run_files(folder: Path, stored: Mapping[str, Any] | None, kind: Kind, names: Iterable[str]) -> None:
    states = [other for other, name in _STATES.items() if _is_state(folder / name)]
    for held in states + ([kind_of(stored)] if stored else []):
        if held != kind:
            raise StorageError(f"{folder} holds {_HOLDS[held]}, not {_HOLDS[kind]}. Choose another folder.")
    if stored:
        check_format(stored["format"], RUN_FORMAT, folder)
    foreign = [name for name in names if os.path.lexists(folder / name) and not _is_of_run(folder / name, stored)]
    if kind in _STATES and kind not in states and _head(folder / _STATES[kind]):
        foreign.append(_STATES[kind])
    if kind == "tune" and kind not in states and (head := _head(folder / DATABASE, 2**20)):
        foreign += [] if b"CREATE TABLE studies" in head else [DATABASE]  # one of Optuna's only gains a study
    if foreign:
        raise StorageError(
            f"{folder} holds files that are yours or were changed, and would be replaced: {', '.join(foreign)}. "
            "Move them, or choose another folder."
        )


def run_files(folder: Path) -> list[Path]:
    """Those of a run's files that are as it wrote them, the summary last. A paper run needs its agent to resume."""
    names = [*_STARTS, *[AGENT] * (not _is_state(folder / JOURNAL)), REPORT, SUMMARY]
    stored = _summary(folder / SUMMARY)
    return [folder / name for name in names if stored and _is_of_run(folder / name, stored)]


def resumable_kind(folder: Path) -> Kind | None:
    """The command that would go on from what the folder holds, with or without a saved run."""
    return next((kind for kind, name in _STATES.items() if _is_state(folder / name)), None)


def state_files(folder: Path) -> list[Path]:
    """What that command would go on from. The file that marks the folder comes last."""
    agents = sorted(folder.glob(f"{AGENTS}/[0-9]*.safetensors"))
    files = {"tune": [folder / DATABASE, folder / POINTER], "paper": [*agents, folder / AGENT, folder / JOURNAL]}
    return [file for file in files.get(resumable_kind(folder) or "", ()) if file.is_file()]


def _is_of_run(path: Path, stored: Mapping[str, Any] | None) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name == REPORT:  # `btdqn report` writes it anew
        return _is_page(path)
    if not stored or path.name == SUMMARY:
        return bool(stored)
    if "checksums" in stored:
        return stored["checksums"].get(path.name) == checksum(path)
    return stored["has_agent"] and _is_agent(path) if path.name == AGENT else _head(path).startswith(_STARTS[path.name])


def check_agent_file(path: str | os.PathLike[str]) -> None:
    """Refuse to write an agent over anything but an agent that was saved by itself."""
    path = _check_file(path, _is_agent, "an agent")
    if path.name == AGENT and path.exists():
        with reading_together(path.parent) as place:
            stored = _summary(place(SUMMARY))
        held = "paper" if _is_state(path.parent / JOURNAL) else stored and stored["has_agent"] and kind_of(stored)
        if held:
            raise StorageError(f"{path} is the agent of {_HOLDS[held]}, so it is not overwritten. Choose another file.")


def check_report_file(path: str | os.PathLike[str], summary: Mapping[str, Any] | None) -> None:
    """Refuse to write the page of a run with this summary, or a comparison, over anything but a page of btdqn's."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise StorageError(f"Cannot write a report to {path}. Give a file name that ends in .html.")
    path = _check_file(path, _is_page, "a report of btdqn's")
    if path.name == REPORT and path.exists() and (stored := _summary(path.parent / SUMMARY)):
        keys = ("engine", "assets", "start", *(() if kind_of(stored) == "paper" else ("agent",)))  # a paper run grows
        if not summary or any(stored.get(key) != summary.get(key) for key in keys):
            raise StorageError(f"{path} is the report of another run, so it is not overwritten. Choose another file.")


def check_export_file(path: str | os.PathLike[str]) -> None:
    """Refuse to write downloaded bars over anything but what `exporting` left there."""
    _check_file(path, lambda path: _receipt(path, path).exists(), "a file as `btdqn fetch` wrote it")


@contextmanager
def exporting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """`replacing`, for downloaded bars. They look like any user's CSV, so the cache keeps a receipt for the file."""
    check_export_file(path := expanded(path))
    earlier = _receipt(path, path) if path.exists() else None
    with replacing(path) as scratch:
        yield scratch
        receipt = _receipt(path, scratch)
        with suppress(OSError):  # without one, the file counts as the user's
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()
    if earlier and earlier != receipt:
        with suppress(OSError):
            earlier.unlink()


def _receipt(path: Path, content: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve()) + checksum(content).encode()).hexdigest()
    return cache_folder() / "exports" / name


def _check_file(path: str | os.PathLike[str], is_ours: Callable[[Path], bool], what: str) -> Path:
    check_writable(path := expanded(path), folder=False)
    # An empty file, such as `tempfile` makes, holds nothing to lose.
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise StorageError(f"{path} is not {what}, so it is not overwritten. Move it, or choose another file.")
    return path


def _head(path: Path, size: int = 100) -> bytes:
    """Nothing where there is no file to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(size)
    return b""


def _is_agent(path: Path) -> bool:
    return _head(path)[8:].startswith(b'{"__metadata__":{"btdqn":')  # after the length of the header


def _is_page(path: Path) -> bool:
    head = _head(path, 2**20)  # the title may name thousands of assets
    return head.lstrip().startswith(b"<!doctype html>") and " · btdqn</title>".encode() in head


def _is_state(path: Path) -> bool:
    """Whether it begins as a study's pointer or a journal does, which a kill may have torn."""
    head = _head(path).translate(None, b"0123456789")
    starts = (b'{"format": , "name": ', b'{"format": , "cash": ')
    return bool(head) and any(head.startswith(start) or start.startswith(head) for start in starts)


def _summary(path: Path) -> dict[str, Any] | None:
    """None unless it is that of a run."""
    with suppress(OSError, ValueError, RecursionError):
        found = json.loads(path.read_bytes()) if b'"format"' in _head(path) else None
        if isinstance(found, dict) and found.keys() >= {"format", "engine", "has_agent"}:
            return found
    return None
