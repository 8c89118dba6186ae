"""The Dask cluster of a run: the user's, or a local one on loopback that ends with the run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from hp_core.errors import UserError
from hp_core.nn.device import device_of
from hp_core.steps.job import open_store
from hp_core.steps.runtime import Runtime
from tasks import health

LOOPBACK = "127.0.0.1"
WORKER_BYTES = 3 * 2**30
MOST_WORKERS = 16
CONNECT_SECONDS, FIRST_WORKER_SECONDS = 10, 300


def default_workers(runtime: Runtime) -> int:
    if device_of(runtime).type != "cpu":
        return 1
    return max(1, min(CPU_COUNT // (runtime.threads or 1), MEMORY_LIMIT // WORKER_BYTES, MOST_WORKERS))


@contextmanager
def scheduler(runtime: Runtime) -> Iterator[str]:
    """The address of a cluster whose workers can take steps."""
    if runtime.scheduler:
        _check_workers(runtime.scheduler, runtime)
        yield runtime.scheduler
        return
    threads = str(runtime.threads or 1)
    environment = {f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")}
    # Dask's default makes malloc return memory at once, so that every activation would fault its pages in anew.
    environment |= {"MALLOC_TRIM_THRESHOLD_": None, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "6640")}  # type: ignore[dict-item]
    settings = {
        "distributed.nanny.pre-spawn-environ": environment,
        "distributed.scheduler.http.routes": [],  # no dashboard: it would load Bokeh for a page that nobody is told of
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=runtime.workers or default_workers(runtime),
            threads_per_worker=1,
            memory_limit=0,  # memory-mapped shards count as used, and would get a healthy worker killed
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=["tasks.stages"],
        ) as cluster,
    ):
        yield cluster.scheduler_address


def _check_workers(address: str, runtime: Runtime) -> None:
    try:
        with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            with open_store(runtime.store).probing() as probe:
                faults = client.run(health.fault, runtime, health.code_digest(), probe, on_error="return")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot use the Dask scheduler at {address}: {error}. Check --scheduler.") from None
    except ImportError as error:
        raise UserError(f"A worker of {address} cannot import hp ({error}). Install it on every worker.") from None
    for worker, fault in faults.items():
        if fault is not None:
            raise UserError(f"The worker {worker} cannot take steps. {fault}")
