"""From what a user names to the report step at the top of its graph."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from hp_core.checkpoints.step import import_model
from hp_core.errors import UserError, unknown
from hp_core.report.page import Report
from hp_core.steps.job import Progress, silent
from hp_core.steps.locations import file_name, shown
from hp_core.studies.file import read_study
from hp_core.studies.inputs import Inputs
from hp_core.studies.scales import SETTINGS, STUDIES, MissingInputError, Scale, Setting, Study

ABLATIONS = ("initialisation", "rank")
STYLE_SPACES = (
    "style-space",
    "translations",
    "style-regularisers",
    "smoothness-metrics",
    "path-frames",
    "interpolation",
    "style-compactness",
    "style-sweeps",
    "translators",
)


def groups() -> dict[str, tuple[str, ...]]:
    first = ("projector", *ABLATIONS, *STYLE_SPACES)
    everything = (*first, *(name for name in STUDIES if name not in first))
    return {"reproduce-all": everything, "smooth-style-spaces": STYLE_SPACES, "nightly-ablations": ABLATIONS}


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
    files: Mapping[str, str] | None = None,
) -> Report:
    """`study` is a built-in study, a group of them, or a YAML file. `model` and `data` replace the study's own.

    `reading` follows the first pass over the data's files. `files` are the `Inputs` of the studies of translators.
    """
    inputs = {name: value for name, value in {"model": model, "data": data}.items() if value is not None}
    named = Inputs.parse({name.replace("-", "_"): where for name, where in (files or {}).items()}, "--input")
    if files and scale != "paper":
        raise UserError("--input is for built-in studies at --scale paper.")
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
    setting = replace(SETTINGS[scale], scale=scale, inputs=named, **inputs)  # type: ignore[arg-type]
    sections = tuple(section for member in _members(study, setting) for section in member.sections(seed, reading))
    return Report(name=study, scale=scale, sections=sections)


def _members(study: str, setting: Setting) -> list[Study]:
    """Every missing input is named at once, before any data is read."""
    members, missing = [], []
    for name in groups().get(study, (study,)):
        try:
            members.append(STUDIES[name](setting))
        except MissingInputError as error:
            missing += error.options
    if missing:
        raise MissingInputError(study, list(dict.fromkeys(missing)))
    return members
