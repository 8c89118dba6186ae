"""Running a plan inside a Prefect flow, with each step as a task on Dask."""

import uuid

from prefect.futures import PrefectFuture
from prefect_dask.task_runners import DaskTaskRunner

from hp_core.steps.runner import Finish, Plan, Watcher, drive, unwatched
from hp_core.steps.runtime import Runtime
from hp_core.steps.step import Step
from tasks.stages import TASKS, Order


def run_on_dask(work: Plan, runtime: Runtime, address: str, watch: Watcher = unwatched) -> None:
    """Every task's result is read, so a failed task fails the flow."""
    topic = f"hp-progress-{uuid.uuid4().hex}"
    futures = []  # Dask forgets a task whose future is dropped

    with DaskTaskRunner(address=address) as runner:
        runner.client.subscribe_topic(topic, lambda event: watch(*event[1]))

        def start(step: Step, finish: Finish) -> None:
            def ended(future: PrefectFuture[None]) -> None:
                try:
                    future.result()
                except BaseException as error:  # a cancelled task's is not an Exception
                    finish(error)
                else:
                    finish(None)

            futures.append(runner.submit(TASKS[step.stage], {"order": Order(step, runtime, topic)}))
            futures[-1].add_done_callback(ended)

        drive(work, start, watch)
