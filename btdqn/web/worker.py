"""One job's process: its spec comes in on standard input, and its status goes out as lines of JSON."""

import json
import os
import sys
import traceback
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from btdqn.errors import BtdqnError
from btdqn.escapes import guard_streams
from btdqn.web.job_specs import JobSpec
from btdqn.web.workspace import Workspace


def main(folder: str, out: str) -> None:
    guard_streams()
    spec: JobSpec = TypeAdapter(JobSpec).validate_json(sys.stdin.buffer.read())
    space, channel = Workspace(folder), sys.stdout

    def tell(**status: Any) -> None:
        print(json.dumps(status), file=channel, flush=True)

    @lru_cache(maxsize=1)  # training repeats itself after every update
    def progress(stage: str, done: int, total: int) -> None:
        tell(stage=stage, done=done, total=total)

    try:
        with redirect_stdout(sys.stderr):
            tell(state="done", **spec.do(space, Path(out), progress))
    except BtdqnError as error:
        tell(state="failed", message=str(error).replace(f"{space.root}{os.sep}", ""))
    except Exception as error:
        traceback.print_exc()
        tell(state="failed", message=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
