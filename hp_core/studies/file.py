"""Study files: a comparison written in YAML."""

import re
from pathlib import Path
from typing import Any

import yaml

from hp_core.errors import UserError
from hp_core.steps.locations import shown
from hp_core.steps.source import local_copy
from hp_core.studies.comparison import Comparison

MAX_BYTES = 2**20


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, of which YAML would keep the last in silence."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def read_study(location: str) -> Comparison:
    """Its name is the file's, unless it has one. Paths in it are relative to the file."""
    path, location = local_copy(location), shown(location)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{location} is larger than {MAX_BYTES:,} bytes, so it is not a study file.")
    try:
        with path.open("rb") as file:
            fields = yaml.load(file, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{location} is not valid YAML in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise UserError(f"{location} must hold keys such as `model`, `data`, `arms` and `metrics`.")
    study = Comparison.parse({"name": re.sub(r"^\W|[^\w .-]", "_", Path(location).stem)[:80], **fields}, location)
    for arm in study.arms:
        for key in sorted(arm.model_fields_set & {"training", "projector"}):
            if getattr(arm, key) is None:
                raise UserError(
                    f"{location}: `{key}` is empty in arm {arm.name!r}. Give it settings or {{}}, or remove it."
                )

    def beside(name: str) -> str:
        if name == "digits" or "://" in name:
            return name
        if "://" in location:
            return f"{location.rpartition('/')[0]}/{name}"
        return str(path.parent / Path(name).expanduser())

    features = study.evaluation.features
    if features.judge.endswith(".safetensors"):
        study = study.replace(
            evaluation=study.evaluation.replace(features=features.replace(judge=beside(features.judge)))
        )
    return study.replace(model=beside(study.model), data=beside(study.data))
