"""Removing files in two steps: the app says what would go, and removes just that once it is confirmed."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from btdqn.errors import StorageError
from btdqn.escapes import printable
from btdqn.outputs import resumable_kind, run_files, state_files
from btdqn.storage import LOCK, claimed
from btdqn.web.workspace import AGENT_FILES, PRICE_FILES, Workspace, is_run


def remove(space: Workspace, names: Sequence[str], confirm: str | None, in_use: Collection[Path]) -> dict[str, Any]:
    """Price files, folders of them, agents and runs. Whatever else such a folder holds is kept.

    A paper run or a study first loses its saved run alone. Removed again, it loses what it would go on from.
    """
    files = list(dict.fromkeys(file for name in names for file in _files_of(space, name)))
    folders = [folder for folder in map(space.path, names) if folder.is_dir()]
    folders += [file.parent for file in files if file.parent.parent in folders]  # a paper run's agents
    locks = [folder / LOCK for folder in set(folders) if (folder / LOCK).is_file() and resumable_kind(folder)]
    for lock in locks:
        with claimed(lock.parent):  # which refuses while a command is working there
            pass
    for file in filter(lambda file: file in in_use or file.parent in in_use, files):
        raise StorageError(f"A job is using {space.name(file)}. Wait for it to end, or cancel it.")
    kept = {other for folder in folders for other in folder.iterdir()} - {*files, *folders, *locks}
    states = [(str(file), file.lstat().st_size, file.lstat().st_mtime_ns) for file in files]
    token = hashlib.sha256(ascii(states).encode()).hexdigest()
    if confirm not in (None, token):
        raise StorageError("The files have changed since you were asked, so none was removed. Try again.")
    if confirm:
        for file in files:
            file.unlink()
        for lock in (lock for lock in locks if not resumable_kind(lock.parent)):
            lock.unlink(missing_ok=True)
        for folder in sorted(set(folders) - {space.root}, reverse=True):
            with suppress(OSError):  # it is not empty
                folder.rmdir()
    listed = {"files": [*map(space.name, files)], "kept": sorted(printable(space.name(path)) for path in kept)}
    return listed | {"token": token, "removed": bool(confirm)}


def _files_of(space: Workspace, name: str) -> list[Path]:
    path = space.path(name)
    if path.is_dir() and is_run(path):
        return run_files(space.run(name))
    if path != space.root and (files := state_files(path)):
        return [space.path(space.name(file)) for file in files]
    for folder in (folder for folder in (path, *path.parents) if folder.is_relative_to(space.root)):
        if (folder == path.parent and is_run(folder)) or resumable_kind(folder):
            raise StorageError(
                f"{name} is part of the run {space.name(folder)}, and is not removed alone. Remove the run."
            )
    return space.files_in(path) if path.is_dir() else [space.file(name, PRICE_FILES + AGENT_FILES)]
