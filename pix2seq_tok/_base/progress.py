"""The one progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def progress(title: str, total: int | None = None, *, shown: bool | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error, and yield `advance(steps=1)`. A bar inside another stands below it.

    Args:
        title: The words before the bar.
        total: The number of steps, if it is known.
        shown: By default the bar shows only in a terminal, and leaves nothing behind.
    """
    if not (sys.stderr.isatty() if shown is None else shown):
        yield lambda steps=1: None
        return
    with ExitStack() as stack:
        display = _display.get()
        is_nested = display is not None
        if not is_nested:
            display = stack.enter_context(_new_display(transient=not shown))
            stack.callback(_display.reset, _display.set(display))
        task = display.add_task(title, total=total)
        if is_nested:
            stack.callback(display.remove_task, task)
        yield lambda steps=1: display.advance(task, steps)


def _new_display(transient: bool) -> Any:
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=transient,
        redirect_stdout=sys.stdout.isatty(),  # Rich would send a piped result to the terminal
    )
