"""A Prefect task for each stage. They add names, retries and progress; the work is all in the step."""

import time
from typing import Any, get_args

from distributed import get_worker
from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from hp_core.errors import RunError
from hp_core.steps.job import execute
from hp_core.steps.runtime import Runtime
from hp_core.steps.shards import Shard
from hp_core.steps.step import Stage, Step

PROGRESS_SECONDS = 0.5


class Order:
    """What travels to a worker. It is a plain class, so that Prefect does not walk the graph inside it."""

    def __init__(self, step: Step, runtime: Runtime, topic: str) -> None:
        self.step, self.runtime, self.topic = step, runtime, topic

    @property
    def name(self) -> str:
        return self.step.title + (f" {self.step.start}-{self.step.stop}" if isinstance(self.step, Shard) else "")


def run_step(order: Order) -> None:
    import torch

    torch.set_num_threads(order.runtime.threads or 1)
    worker, reported = get_worker(), 0.0
    record = worker.state.tasks[worker.get_current_task()]

    def progress(fraction: float) -> None:
        nonlocal reported
        if record.state == "cancelled":  # Dask cannot interrupt a running task, so it has to notice for itself
            raise RunError("The run that asked for this step has ended.")
        if time.monotonic() - reported >= PROGRESS_SECONDS:
            reported = time.monotonic()
            worker.log_event(order.topic, [order.step.key, min(fraction, 0.999)])  # only the flow says it is done

    progress(0.0)
    execute(order.step, order.runtime, progress)


def _may_pass(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
    """Storage and network faults are worth a retry. A step that failed otherwise would fail again."""
    return isinstance(state.result(raise_on_failure=False), OSError)


TASKS: dict[Stage, Task[[Order], None]] = {
    stage: task(
        name=stage,
        task_run_name="{order.name}",
        retries=2,
        retry_delay_seconds=[2.0, 10.0],
        retry_condition_fn=_may_pass,
        cache_policy=NO_CACHE,  # the store is the cache
        persist_result=False,
    )(run_step)
    for stage in get_args(Stage)
}
