"""From what a user names to the report step at the top of its graph."""

import warnings
from dataclasses import replace

from hp_core.checkpoints.step import import_model
from hp_core.errors import UserError, unknown
from hp_core.report.page import Report
from hp_core.steps.job import Progress, silent
from hp_core.steps.locations import file_name, shown
from hp_core.studies.file import read_study
from hp_core.studies.scales import SETTINGS, STUDIES, Scale

ABLATIONS = ("initialisation", "rank")


def groups() -> dict[str, tuple[str, ...]]:
    everything = sorted(STUDIES, key=ABLATIONS.__contains__)
    return {"reproduce-all": tuple(everything), "nightly-ablations": ABLATIONS}


def descriptions() -> dict[str, str]:
    studies = {name: (STUDIES[name].__doc__ or "").partition("\n")[0] for name in groups()["reproduce-all"]}
    return studies | {name: f"Runs {', '.join(members)}." for name, members in groups().items()}


def build(
    study: str,
    scale: Scale | None = None,
    seed: int = 0,
    model: str | None = None,
    data: str | None = None,
    reading: Progress = silent,
) -> Report:
    """`study` is a built-in study, a group of them, or a YAML file. `model` and `data` replace the study's own.

    `reading` follows the first pass over the data's files.
    """
    inputs = {name: value for name, value in {"model": model, "data": data}.items() if value is not None}
    if file_name(study).lower().endswith((".yaml", ".yml")):
        comparison = read_study(study).replace(**inputs)
        if scale == "smoke":
            comparison = SETTINGS["smoke"].shrunk(comparison)
        elif scale is not None:
            warnings.warn(f"At {scale} scale a study file runs as it is written.", stacklevel=2)
        return Report(
            name=comparison.name,
            scale="smoke" if scale == "smoke" else None,
            sections=(comparison.section(seed, reading),),
        )
    if study not in descriptions():
        raise unknown("study", shown(study), descriptions())
    scale = scale or "demo"
    if inputs and scale != "paper":
        raise UserError(
            f"At {scale} scale, studies use the built-in digits and their judges. For your own --model and --data, "
            "use --scale paper or write a study file."
        )
    if model is not None and import_model(model).outline.projectors:
        raise UserError(f"{shown(model)} already has projectors. The built-in studies start from a model without any.")
    setting = replace(SETTINGS[scale], **inputs)  # type: ignore[arg-type]
    sections = tuple(STUDIES[name](setting).section(seed, reading) for name in groups().get(study, (study,)))
    return Report(name=study, scale=scale, sections=sections)
