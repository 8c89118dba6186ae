"""Prefect flows, the local server and cluster, and the `hp` command line."""

import tasks  # noqa: F401  (turns telemetry off before any module here imports Prefect)
