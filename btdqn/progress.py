"""The callbacks through which long work reports how far it is."""

from collections.abc import Callable

Progress = Callable[[int, int], object]  # (done, total)
Stages = Callable[[str, int, int], object]  # (stage, done, total)
