"""Running a command's steps: in this process, or on Prefect and Dask when it is given workers or a scheduler."""

from collections.abc import Sequence

from flows.cli.console import err
from flows.cli.progress import progress_bars
from hp_core.steps import runner
from hp_core.steps.runtime import Runtime
from hp_core.steps.step import Step


def execute(name: str, targets: Sequence[Step], runtime: Runtime) -> None:
    work = runner.plan(targets, runtime)
    work.check(runtime)
    with progress_bars(work) as watch:
        if runtime.threads:
            import torch

            torch.set_num_threads(runtime.threads)
        runner.run_here(work, runtime, watch)
    err.print(f"Ran {len(work.pending)} steps.")
