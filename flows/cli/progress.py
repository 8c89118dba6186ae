"""Progress bars with the time remaining: one for each piece of work, over all its shards."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, Task, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from flows.cli.console import err
from hp_core.steps.runner import Plan, Watcher

LOG_SECONDS = 30
"""Where there is no terminal to draw in, a running bar prints a line this often."""


@contextmanager
def progress_bars(work: Plan) -> Iterator[Watcher]:
    titles = {step.key: step.title for step in work.pending}
    shards = Counter(titles.values())
    fractions: dict[str, dict[str, float]] = {title: {} for title in shards}
    bars: dict[str, TaskID] = {}
    logged: dict[str, float] = {}
    remaining = TimeRemainingColumn(elapsed_when_finished=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), remaining
    progress = Progress(*columns, console=err, disable=not err.is_terminal, speed_estimate_period=300)

    def log(task: Task) -> None:
        if task.finished:
            err.print(f"{task.description}: done")
        elif time.monotonic() - logged.setdefault(task.description, time.monotonic()) >= LOG_SECONDS:
            logged[task.description] = time.monotonic()
            err.print(f"{task.description}: {task.percentage:.0f}%, {remaining.render(task).plain} left")

    def watch(key: str, fraction: float) -> None:
        title = titles.get(key)
        if title is None or fraction <= fractions[title].get(key, -1):
            return
        fractions[title][key] = fraction
        if title not in bars:
            bars[title] = progress.add_task(title, total=shards[title])
        progress.update(bars[title], completed=sum(fractions[title].values()))
        if progress.disable:
            log(progress.tasks[bars[title]])

    with progress:
        yield watch


@contextmanager
def passing_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A bar for work outside any step. It leaves no trace."""
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task(title, total=1, visible=False)
        yield lambda fraction: progress.update(bar, completed=fraction, visible=True)
