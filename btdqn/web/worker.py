"""One job's process: its spec comes in on standard input, and its status goes out as lines of JSON."""

import json
import os
import shutil
import sys
import threading
import traceback
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter

from btdqn.errors import BtdqnError
from btdqn.escapes import guard_streams
from btdqn.web.job_specs import JobSpec
from btdqn.web.wording import with_labels
from btdqn.web.workspace import Workspace


def main(folder: str, out: str) -> None:
    guard_streams()
    spec: JobSpec = TypeAdapter(JobSpec).validate_json(sys.stdin.buffer.readline() or _leave(out))
    threading.Thread(target=lambda: os.read(sys.stdin.fileno(), 1) or _leave(out), daemon=True).start()
    space, channel = Workspace(folder), sys.stdout

    def tell(**status: Any) -> None:
        try:
            print(json.dumps(status), file=channel, flush=True)
        except BrokenPipeError:
            _leave(out)

    @lru_cache(maxsize=1)  # training repeats itself after every update
    def progress(stage: str, done: int, total: int) -> None:
        tell(stage=stage, done=done, total=total)

    try:
        with redirect_stdout(sys.stderr):
            tell(state="done", **spec.do(space, Path(out), progress))
    except BtdqnError as error:
        scratch = f"{Path(out).parent}{os.sep}"
        message, shown = (space.relative(text.replace(scratch, "")) for text in (str(error), with_labels(error)))
        tell(state="failed", message=message, shown={"lines": [{"text": shown}]})
    except Exception as error:
        traceback.print_exc()
        tell(state="failed", message=f"{type(error).__name__}: {error}")


def _leave(out: str) -> NoReturn:
    """The app is gone, even if by a signal that it could not catch, and nobody will fetch the result."""
    shutil.rmtree(Path(out).parent, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
