"""Running a command's steps: in this process, or on Prefect and Dask."""

import os
from collections.abc import Callable, Sequence

from flows.cli.console import err
from flows.cli.progress import progress_bars
from hp_core.steps import runner
from hp_core.steps.runtime import Runtime
from hp_core.steps.step import Step


def execute(name: str, targets: Sequence[Step], runtime: Runtime, in_flow: Callable[[], None] | None = None) -> None:
    """A command runs as a flow if it has workers or a scheduler, or something to do `in_flow` after its steps."""
    work = runner.plan(targets, runtime)
    if not work.pending:
        err.print("Ran 0 steps: everything was cached in the store.")
        return
    work.check(runtime)
    with progress_bars(work) as watch:
        if in_flow or runtime.workers or runtime.scheduler:
            _as_flow(name, work, runtime, watch, in_flow or (lambda: None))
        else:
            _here(work, runtime, watch)
    err.print(f"Ran {len(work.pending)} steps" + (f"; {len(work.cached)} were cached." if work.cached else "."))


def _here(work: runner.Plan, runtime: Runtime, watch: runner.Watcher) -> None:
    if runtime.threads:
        import torch

        torch.set_num_threads(runtime.threads)
    runner.run_here(work, runtime, watch)


def _as_flow(name: str, work: runner.Plan, runtime: Runtime, watch: runner.Watcher, then: Callable[[], None]) -> None:
    # The command shows progress and errors itself. Prefect's log still reaches its UI.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    err.print("Starting Prefect and Dask.")
    from flows.launch import launch

    launch(name, work, runtime, watch, lambda url: err.print(f"Prefect UI: {url}"), then)
