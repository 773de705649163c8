"""What every stored thing shares: atomic writes, a format version, and a lock and fixed terms for resuming."""

import filecmp
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from btdqn.errors import SettingsError, StorageError

LOCK = ".lock"  # which `claimed` leaves in a folder
STAGING = ".btdqn-saving"


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def cache_folder() -> Path:
    return expanded(os.environ.get("BTDQN_CACHE") or platformdirs.user_cache_dir("btdqn"))


def check_writable(path: Path, *, folder: bool) -> None:
    """Refuse a path at which no file, or folder, can be written. It is tried out, and nothing is left behind."""
    real = Path(os.path.realpath(path))
    existing = next(filter(os.path.lexists, (real, *real.parents)))
    if existing.is_dir() != (folder or existing != real):
        shown = path if existing == real else existing
        raise StorageError(f"Cannot write {path}: {shown} is a {'folder' if existing.is_dir() else 'file'}.")
    if existing.is_file():
        return check_writable(path.parent, folder=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as probe:
            Path(probe, real.relative_to(existing)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    path = expanded(path)
    scratch = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            _sync(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error


@contextmanager
def replacing_together(folder: Path, last: str) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace those of their names in `folder` only if the block succeeds.

    All the old files leave before a new one enters, and `last` is there only while the others are. Wherever a kill
    falls, the files that the folder lacks wait in its staging folder, for `reading_together` and the next writer.
    """
    folder.mkdir(parents=True, exist_ok=True)
    old, new = folder / STAGING / "old", folder / STAGING / "new"
    with _locked(folder):
        _settle(folder, last)
        try:
            old.mkdir(parents=True)
            new.mkdir()
            yield new
            for file in sorted(new.iterdir(), key=lambda file: file.name != last):
                _sync(file)
                there = folder / file.name
                if there.exists() and (file.name == last or not filecmp.cmp(file, there, shallow=False)):
                    there.rename(old / file.name)
            old.rename(old.with_name("replaced"))  # the one step at which the new files come to count
            _settle(folder, last)
        except BaseException:  # also Ctrl-C while the new files enter
            _settle(folder, last)
            raise


@contextmanager
def reading_together(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Yield a function that says where each file of `replacing_together` is. None is replaced meanwhile."""
    with _locked(folder):
        waiting = _waiting(folder)
        yield lambda name: waiting.get(name, folder / name)


def _waiting(folder: Path) -> dict[str, Path]:
    stages = filter(os.path.isdir, (folder / STAGING / "old", folder / STAGING / "new"))
    return {file.name: file for file in stage.iterdir()} if (stage := next(stages, None)) else {}


def _settle(folder: Path, last: str) -> None:
    """Move in the files that wait, never over one that is there, and remove the staging folder."""
    for name, file in sorted(_waiting(folder).items(), key=lambda item: item[0] == last):
        if not os.path.lexists(folder / name):
            file.rename(folder / name)
    for stage in (folder / STAGING / "new", folder / STAGING):  # half-written files must never be left without "old"
        with suppress(FileNotFoundError):
            shutil.rmtree(stage)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's other readers and writers. It needs no lock file, so a folder may be read-only."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):  # Windows and some network drives cannot lock a folder
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _sync(path: Path) -> None:
    with path.open("r+b") as written:
        os.fsync(written.fileno())


def check_format(found: object, newest: int, what: object) -> None:
    """Refuse a stored thing whose format version this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise StorageError(f"{what} has no btdqn format version, so btdqn did not write it.")
    if found > newest:
        raise StorageError(f"{what} has format version {found}, and this btdqn reads up to {newest}. Upgrade btdqn.")


@contextmanager
def claimed(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """The folder, for this caller alone. The system frees it if the process is killed."""
    import filelock  # here, since it loads asyncio and would slow `btdqn --help`

    folder = expanded(folder)
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"Another btdqn is working in {folder}. Stop it, or choose another folder.") from None
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield folder
    finally:
        lock.release()


def check_same(what: str, began: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on with other terms than the stored ones, naming each that differs."""
    now = json.loads(json.dumps(now))
    changes = [
        f"{name} was {_shown(began, name)} and is now {_shown(now, name)}"
        for name in {**began, **now}
        if _shown(began, name) != _shown(now, name)
    ]
    if changes:
        raise SettingsError(f"{what} cannot be resumed: {'; '.join(changes)}. Undo that, or choose another folder.")


def without_secrets(text: str) -> str:
    """Text, such as a word of a command, with any URL's user, password and options taken out."""
    scheme, marks, rest = text.partition("://")
    # A password may hold a ? and an option an @; with both, no part is sure to be the host.
    return scheme + marks + ("" if re.search(r"\?.*@", rest) else rest.rpartition("@")[2].partition("?")[0])


def _shown(terms: Mapping[str, Any], name: str) -> str:
    return json.dumps(terms[name], sort_keys=True, ensure_ascii=False) if name in terms else "not set"
