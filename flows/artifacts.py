"""Results in the Prefect UI."""

import re

from prefect.artifacts import create_table_artifact

from hp_core.report import tables
from hp_core.report.page import Report
from hp_core.steps.runtime import Runtime


def publish(report: Report, runtime: Runtime) -> None:
    """A table artifact for each study."""
    for study, scores in report.results(runtime).groupby("study", sort=False):
        rows = [{str(name): cell for name, cell in row.items()} for row in tables.readable(scores).to_dict("records")]
        create_table_artifact(rows, key="scores-" + re.sub("[^a-z0-9]+", "-", str(study).lower()))
