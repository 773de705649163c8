"""Styled text and progress bars. Only they send control codes to the terminal, and only their own."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.segment import Segment
from rich.text import Text

from btdqn.escapes import PrintableStream, printable, raw_stream
from btdqn.progress import Stages


class _PrintableConsole(Console):
    def render_str(self, text: str, **how: Any) -> Text:
        return super().render_str(printable(text), **how)  # before it is measured, so that tables stay aligned

    def render(self, *what: Any, **how: Any) -> Iterator[Segment]:
        for segment in super().render(*what, **how):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


def console(*, stderr: bool = False) -> Console:
    """Names and notes are users' text, so nothing in them is read as markup or as a control code."""
    stream = raw_stream(sys.stderr if stderr else sys.stdout)
    return _PrintableConsole(file=stream, markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bars() -> Iterator[Stages]:
    """A callback (stage, done, total) that draws on standard error."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console(stderr=True), redirect_stdout=False)
    tasks: dict[str, TaskID] = {}

    def show(stage: str, done: int, total: int) -> None:
        if not tasks:
            drawing.enter_context(bars)
            # Rich now takes in standard error, to print it above the bars, and would obey the codes in it.
            drawing.enter_context(redirect_stderr(PrintableStream(sys.stderr)))
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage)
        bars.update(tasks[stage], completed=done, total=total)

    with ExitStack() as drawing:
        yield show
