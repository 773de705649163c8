"""The app's folder. Every name from the browser becomes a path here, and only here."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, islice
from pathlib import Path, PurePath
from typing import Any

from btdqn.errors import StorageError
from btdqn.feeds.files.formats import SUFFIXES as PRICE_FILES
from btdqn.feeds.files.formats import price_files
from btdqn.outputs import JOURNAL, POINTER, SUMMARY, TABLES, resumable_kind, state_files
from btdqn.reports.report import agent_figure, benchmark_figure, verdict_in_brief, verdicts
from btdqn.reports.terminal import is_withheld
from btdqn.storage import expanded

AGENT_FILES = (".safetensors",)
DEEPEST, MOST_FOLDERS = 3, 2000  # that a listing looks through
LONGEST_NAME = 200  # bytes
FORBIDDEN = r"\x00-\x1f\ud800-\udfff\\/:"  # not allowed, or meaning a drive or a folder on Windows
_PART = re.compile(f"[^.{FORBIDDEN}][^{FORBIDDEN}]*")  # a leading dot hides a file or climbs out
# What the list of runs says of a folder that a command can go on from, while it has no saved run.
RESUMABLE = {
    "tune": "A study's trials, without a report. btdqn tune goes on from them; Remove deletes them.",
    "paper": "A paper run's journal and agents, without a report. btdqn paper goes on from them; Remove deletes them.",
}


class Missing(StorageError):
    """A name that stands for nothing."""


class Workspace:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.realpath(expanded(folder)))
        if not os.path.isdir(self.root):  # noqa: PTH112 (Path.is_dir raises on a name too long)
            raise StorageError(f"There is no folder {folder}. Give one that holds, or is to hold, your price files.")

    def path(self, name: str) -> Path:
        """An absolute `Path`, which the reader never takes for a download. "." is the app's folder itself."""
        if name != "." and not (_is_plain(name) and self._holds(self.root / name)):
            raise StorageError(
                f"{name!r} is not a name inside the app's folder. No part may start with a dot, hold a colon or a "
                f"backslash, pass {LONGEST_NAME} bytes, or link to somewhere else."
            )
        return self.root / name

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def relative(self, message: str) -> str:
        return message.replace(f"{self.root}{os.sep}", "")

    def file(self, name: str, kinds: tuple[str, ...]) -> Path:
        if not os.path.isfile(path := self.path(name)):  # noqa: PTH113 (Path.is_file raises on a name too long)
            raise Missing(f"There is no file {name} in the app's folder.")
        of_kind(path, kinds)
        return path

    def source(self, name: str) -> Path:
        """A price file, or a folder of them."""
        if not os.path.isdir(path := self.path(name)):  # noqa: PTH112
            return self.file(name, PRICE_FILES)
        for file in price_files(path):
            self.path(self.name(file))
        return path

    def check_distinct(self, names: Sequence[str]) -> None:
        """Files of one name are versions of one asset, which the reader would take for two."""
        seen: dict[str, str] = {}
        for file in (file for name in names for file in price_files(self.source(name))):
            if (asset := stem_and_ending(file.name)[0]) in seen:
                raise StorageError(
                    f"{seen[asset]} and {self.name(file)} are both {asset}, which would be traded twice. Untick or "
                    "remove one of them. If they are different assets, give one file another name."
                )
            seen[asset] = self.name(file)

    def files_in(self, folder: Path) -> list[Path]:
        """The price files that a listing shows in that folder."""
        return [self.root / one["name"] for one in self.listing()["data"] if (self.root / one["name"]).parent == folder]

    def run(self, name: str) -> Path:
        if not os.path.isfile(summary := self.path(f"{name}/{SUMMARY}")):  # noqa: PTH113
            raise Missing(f"There is no run {name} in the app's folder. It may have been moved or removed.")
        folder = summary.parent
        for link in filter(Path.is_symlink, folder.iterdir()):
            self.path(self.name(link))
        return folder

    def unused(self, folder: str, stem: str, suffix: str = "") -> Path:
        """Where to put something new, so that nothing is replaced."""
        if "/" in stem:
            raise StorageError(f"The name {stem!r} cannot hold a slash.")
        places = (self.path(f"{folder}/{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
        return next(place for place in places if not os.path.lexists(place))

    def listing(self) -> dict[str, list[dict[str, Any]]]:
        """Price files by name, and agents and runs with the newest first."""
        found: dict[str, list[dict[str, Any]]] = {"data": [], "agents": [], "runs": []}
        for path, state, in_run in self._files():
            about = {"name": self.name(path), "bytes": state.st_size, "modified": state.st_mtime}
            if path.suffix.lower() in AGENT_FILES:
                found["agents"].append(about)
            elif not in_run and not _is_state_file(path):
                found["data"].append(about)
            elif not in_run and path.parent != self.root:
                said = RESUMABLE.get(resumable_kind(path.parent) or "")
                found["runs"].append({"name": self.name(path.parent), "modified": about["modified"], "resumable": said})
            elif path.name == SUMMARY and path.parent != self.root and (brief := _brief(path, state.st_mtime_ns)):
                found["runs"].append({"name": self.name(path.parent), "modified": about["modified"]} | brief)
        newest = {kind: sorted(found[kind], key=lambda one: -one["modified"]) for kind in ("agents", "runs")}
        return {"data": sorted(found["data"], key=lambda one: one["name"].lower())} | newest

    def _files(self) -> Iterator[tuple[Path, os.stat_result, bool]]:
        for top, inner, files in islice(os.walk(self.root), MOST_FOLDERS):
            depth, in_run = len((folder := Path(top)).relative_to(self.root).parts), is_run(folder)
            inner[:] = [name for name in sorted(inner) if depth < DEEPEST and _is_plain(name)]
            for name in files:
                if name.lower().endswith(PRICE_FILES + AGENT_FILES) and _is_plain(name):
                    with suppress(OSError):  # it went meanwhile
                        if (path := folder / name).is_file() and (not path.is_symlink() or self._holds(path)):
                            yield path, path.stat(), in_run


def is_run(folder: Path) -> bool:
    """A user's file may be named like the summary, so that alone does not tell."""
    return all(os.path.lexists(folder / name) for name in (SUMMARY, f"{TABLES[0]}.parquet"))


def _is_state_file(path: Path) -> bool:
    return path.name in (JOURNAL, POINTER) and path in state_files(path.parent)


def of_kind(path: PurePath, kinds: tuple[str, ...]) -> None:
    if path.suffix.lower() not in kinds:
        raise StorageError(f"{path.name} is not of the right kind. Its name must end in {', '.join(kinds)}.")


def stem_and_ending(name: str) -> tuple[str, str]:
    """Of a price file's name, which may have two endings, as in .csv.gz."""
    stem, ending = name, ""
    while (suffix := stem[stem.rfind(".") :]).lower() in PRICE_FILES and ending.count(".") < 2:
        stem, ending = stem.removesuffix(suffix), suffix + ending
    return stem, ending


def shortened(stem: str, room: int = LONGEST_NAME - 20) -> str:
    """At most `room` bytes of it. By default a number and an ending still fit."""
    return stem.encode()[:room].decode(errors="ignore")


def _is_plain(name: str) -> bool:
    return all(_PART.fullmatch(part) and len(part.encode()) <= LONGEST_NAME for part in name.split("/"))


@lru_cache(maxsize=MOST_FOLDERS)  # the page asks for the listing every few seconds
def _brief(path: Path, modified: int) -> dict[str, Any] | None:
    """What the list of runs shows; None if btdqn did not write this summary."""
    try:
        summary = json.loads(path.read_bytes())
        returns = [figure(summary, "total_return") for figure in (agent_figure, benchmark_figure)]
        return {key: summary[key] for key in ("assets", "task", "sample", "made_up", "start", "end")} | {
            "verdict": verdict_in_brief(summary),
            "outcome": summary["verdict"] and summary["verdict"]["outcome"],
            "tone": verdicts(summary)[0][0],
            "fee": summary["costs"]["fee"],
            "total_return": summary["agent"]["total_return"],
            "benchmark_return": summary["benchmark"]["total_return"],
            "benchmark_asset": summary.get("benchmark_asset"),
            # The flaw that withholds a verdict may have made the returns too.
            "shown": ["withheld"] * 2 if is_withheld(summary) else returns,
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
