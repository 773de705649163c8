"""The app's folder. Every name from the browser becomes a path here, and only here."""

import json
import os
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from btdqn.errors import StorageError
from btdqn.feeds.files.formats import SUFFIXES as PRICE_FILES
from btdqn.outputs import SUMMARY
from btdqn.reports.report import verdict_in_brief
from btdqn.storage import expanded

AGENT_FILES = (".safetensors",)
DEEPEST, MOST_FOLDERS = 3, 2000  # that a listing looks through
LONGEST_NAME = 200  # bytes
# A leading dot hides a file or climbs out. The rest are not allowed, or mean a drive or a folder, on Windows.
_PART = re.compile(r"[^.\x00-\x1f\ud800-\udfff\\/:][^\x00-\x1f\ud800-\udfff\\/:]*")


class Missing(StorageError):
    """A name that stands for nothing."""


class Workspace:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.realpath(expanded(folder)))
        if not os.path.isdir(self.root):  # noqa: PTH112 (Path.is_dir raises on a name too long)
            raise StorageError(f"There is no folder {folder}. Give one that holds, or is to hold, your price files.")

    def path(self, name: str) -> Path:
        """An absolute `Path`, which the reader never takes for a download."""
        if not self._allows(name):
            raise StorageError(
                f"{name!r} is not a name inside the app's folder. No part may start with a dot, hold a colon or a "
                f"backslash, pass {LONGEST_NAME} bytes, or link to somewhere else."
            )
        return self.root / name

    def _allows(self, name: str) -> bool:
        plain = all(_PART.fullmatch(part) and len(part.encode()) <= LONGEST_NAME for part in name.split("/"))
        return plain and Path(os.path.realpath(self.root / name)).is_relative_to(self.root)

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def file(self, name: str, kinds: tuple[str, ...]) -> Path:
        if not os.path.isfile(path := self.path(name)):  # noqa: PTH113 (Path.is_file raises on a name too long)
            raise Missing(f"There is no file {name} in the app's folder.")
        return of_kind(path, kinds)

    def run(self, name: str) -> Path:
        folder = self.file(f"{name}/{SUMMARY}", (".json",)).parent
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
        for path, in_run in self._files():
            about = {"name": self.name(path), "bytes": path.stat().st_size, "modified": path.stat().st_mtime}
            if path.suffix.lower() in AGENT_FILES:
                found["agents"].append(about)
            elif path.name == SUMMARY and (brief := _brief(path)):
                found["runs"].append({"name": self.name(path.parent), "modified": about["modified"]} | brief)
            elif path.suffix.lower() in PRICE_FILES and not in_run:
                found["data"].append(about)
        newest = {kind: sorted(found[kind], key=lambda one: -one["modified"]) for kind in ("agents", "runs")}
        return {"data": sorted(found["data"], key=lambda one: one["name"].lower())} | newest

    def _files(self) -> Iterator[tuple[Path, bool]]:
        for folder, inner, files in islice(os.walk(self.root), MOST_FOLDERS):
            depth = len(Path(folder).relative_to(self.root).parts)
            inner[:] = [name for name in sorted(inner) if depth < DEEPEST and not name.startswith(".")]
            for path in (Path(folder, name) for name in files if name.lower().endswith(PRICE_FILES + AGENT_FILES)):
                if (depth or path.name != SUMMARY) and self._allows(self.name(path)) and path.is_file():
                    yield path, depth > 0 and SUMMARY in files


def of_kind(path: Path, kinds: tuple[str, ...]) -> Path:
    if path.suffix.lower() not in kinds:
        raise StorageError(f"{path.name} is not of the right kind. Its name must end in {', '.join(kinds)}.")
    return path


def _brief(path: Path) -> dict[str, Any] | None:
    """What the list of runs shows; None if btdqn did not write this summary."""
    try:
        summary = json.loads(path.read_bytes())
        return {key: summary[key] for key in ("assets", "task", "sample", "made_up", "start", "end")} | {
            "verdict": verdict_in_brief(summary),
            "fee": summary["costs"]["fee"],
            "total_return": summary["agent"]["total_return"],
            "benchmark_return": summary["benchmark"]["total_return"],
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
