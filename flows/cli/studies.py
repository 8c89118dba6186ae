"""Commands that run and plan studies."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from flows.cli import console
from flows.cli.options import DEFAULTS, Common, Count
from hp_core.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from hp_core.report.page import Report

Scale = Literal["smoke", "demo", "paper"]
Files = Annotated[tuple[str, ...], Parameter(name="--input", show_default=False)]


def demo(*, out: str = "results/demo", batch: Count | None = None, common: Common = DEFAULTS) -> None:
    """Run the main job on built-in digits: SeFa, plain fine-tuning and the projector, scored and reported.

    Parameters
    ----------
    out
        The folder for results.csv, the tables and report.html.
    batch
        Images scored at once. It changes results by rounding only.
    """
    run("projector", scale="demo", out=out, batch=batch, common=common)


def run(
    study: str,
    /,
    *,
    scale: Scale | None = None,
    out: str | None = None,
    model: str | None = None,
    data: str | None = None,
    files: Files = (),
    batch: Count | None = None,
    common: Common = DEFAULTS,
) -> None:
    """Run a study on Prefect and Dask. Work that the store already has is not done again.

    Parameters
    ----------
    study
        A name that `hp plan` lists, or a YAML file.
    scale
        demo by default. A study file runs as written, unless this is smoke.
    out
        The folder for results.csv, the tables and report.html; results/STUDY by default.
    model
        The pretrained checkpoint, at paper scale or in place of a study file's.
    data
        Its images.
    files
        NAME=LOCATION, for the studies of translators at paper scale. Repeat it for more; `hp plan` lists the names.
    batch
        Images scored at once. It changes results by rounding only.
    """
    from flows.cli.execute import execute
    from hp_core.steps.deliver import deliver_folder, destination

    def publish_tables() -> None:
        from flows.artifacts import publish

        publish(report, runtime)

    runtime, report = common.runtime(batch), _build(study, scale, common.seed, model, data, files)
    suffix = "" if report.scale in (None, "demo") else f"-{report.scale}"
    folder = destination(out or f"results/{report.name}{suffix}", folder=True)
    execute(report.name, [report], runtime, publish_tables)
    deliver_folder([report], runtime, folder)
    show_results(report.results(runtime))
    console.out.print(f"Wrote {folder / 'results.csv'}, {folder / 'tables'} and {folder / 'report.html'}")


def plan(
    study: str | None = None,
    /,
    *,
    scale: Scale | None = None,
    model: str | None = None,
    data: str | None = None,
    files: Files = (),
    common: Common = DEFAULTS,
) -> None:
    """Show what a study would run, what is cached and what input is missing. Alone, list the studies.

    Parameters
    ----------
    study
        A study's name, or a YAML file.
    scale
        demo by default. A study file runs as written, unless this is smoke.
    model
        The pretrained checkpoint, at paper scale or in place of a study file's.
    data
        Its images.
    files
        NAME=LOCATION, for the studies of translators at paper scale. Repeat it for more; `hp plan` lists the names.
    """
    import pandas as pd

    from hp_core.studies.build import descriptions
    from hp_core.studies.scales import MissingInputError
    from hp_core.studies.survey import absent_weights, survey

    if study is None:
        console.show(pd.DataFrame(descriptions().items(), columns=["study", "what it compares"]))
        return
    try:
        runtime, report = common.runtime(), _build(study, scale, common.seed, model, data, files)
    except MissingInputError as missing:
        console.out.print(str(missing))
        return
    table = survey(report, runtime)
    console.show(table)
    console.out.print(f"{table['to run'].sum()} steps would run, and {table['cached'].sum()} are cached.")
    for weights in absent_weights(report, runtime):
        state = f"Missing from {runtime.weights}" if runtime.weights else "To download"
        console.out.print(f"{state}: {weights.file}, from {weights.url}")


def _build(study: str, scale: Scale | None, seed: int, model: str | None, data: str | None, files: Files) -> "Report":
    from flows.cli.progress import passing_bar
    from hp_core.studies.build import build

    named = {name: location for name, _, location in (file.partition("=") for file in files) if location}
    if len(named) != len(files):
        raise UserError("--input takes NAME=LOCATION, such as --input afhq=data/afhq, and each name once.")
    with passing_bar("read images") as progress:
        report = build(study, scale, seed, model, data, progress, named)
    console.note(note for section in report.sections for note in section.data.notes)
    return report


def show_results(frame: "pd.DataFrame") -> None:
    from hp_core.report import tables

    for study, scores in frame.groupby("study", sort=False):
        console.show(tables.readable(scores), str(study))
        for caveat in tables.caveats(scores):
            console.warn(caveat)
