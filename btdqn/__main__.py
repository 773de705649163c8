"""The `btdqn` program."""

import atexit
import gc

from btdqn.cli import main


def run() -> None:
    # Torch, Numba and pandas make a million objects that never die. Looking them over takes a second of each command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main(prog_name="btdqn")


if __name__ == "__main__":
    run()
