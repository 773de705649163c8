"""Files from the browser. An asset is named after its file, so an upload keeps its name wherever it can."""

import filecmp
import os
import re
from collections.abc import AsyncIterable
from itertools import count
from pathlib import Path, PurePosixPath

from btdqn.errors import StorageError
from btdqn.storage import replacing
from btdqn.web.workspace import (
    FORBIDDEN,
    LONGEST_NAME,
    PRICE_FILES,
    Missing,
    Workspace,
    of_kind,
    shortened,
    stem_and_ending,
)

UPLOADS = "data"


class TooLarge(StorageError):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(f"An upload may be {most_bytes:,} bytes. Copy the file into the folder.")


def cleaned(name: str) -> str:
    """The nearest name that the app's folder can hold, and that the reader does not skip in a folder."""
    stem, ending = stem_and_ending(re.sub(f"[{FORBIDDEN}]", "_", name).strip())
    return (shortened(stem.lstrip(".~ "), LONGEST_NAME - len(ending)) or "prices") + ending


def new_folder(space: Workspace, name: str) -> Path:
    """An empty one, so that the files of two uploads never mix in a universe."""
    folder = space.unused(UPLOADS, shortened(cleaned(name)))
    folder.mkdir(parents=True)
    return folder


async def receive(space: Workspace, folder: str, name: str, chunks: AsyncIterable[bytes], most_bytes: int) -> Path:
    of_kind(PurePosixPath(name := cleaned(name)), PRICE_FILES)
    if folder != UPLOADS and not (folder.startswith(f"{UPLOADS}/") and space.path(folder).is_dir()):
        raise Missing(f"There is no folder {folder} among the uploads.")
    incoming = space.root / f".upload-{os.urandom(8).hex()}"
    try:
        with incoming.open("xb") as stream:
            async for chunk in chunks:
                if stream.tell() + len(chunk) > most_bytes:
                    raise TooLarge(most_bytes)
                stream.write(chunk)
        if not incoming.stat().st_size:
            raise StorageError(f"{name} is empty. Export or download it again.")
        return _keep(space, incoming, folder, name)  # it awaits nothing, so two uploads cannot take one place
    finally:
        incoming.unlink(missing_ok=True)


def _keep(space: Workspace, incoming: Path, folder: str, name: str) -> Path:
    places = (space.path(f"{folder}/{f'version-{n}/' * (n > 1)}{name}") for n in count(1))
    while os.path.lexists(place := next(places)):
        if place.is_file() and filecmp.cmp(place, incoming, shallow=False):
            return place
    with replacing(place) as scratch:
        incoming.replace(scratch)
    return place
