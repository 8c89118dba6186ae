"""Study files: a comparison written in YAML."""

from pathlib import Path
from typing import Any

import yaml

from hp_core.errors import UserError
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
    path = local_copy(location)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{location} is larger than {MAX_BYTES:,} bytes, so it is not a study file.")
    try:
        with path.open("rb") as file:
            fields = yaml.load(file, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{location} is not valid YAML in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise UserError(f"{location} must hold keys such as `model`, `data`, `arms` and `metrics`.")
    study = Comparison.parse({"name": Path(location).stem, **fields}, location)

    def beside(name: str) -> str:
        return name if name == "digits" or "://" in name else str(path.parent / Path(name).expanduser())

    features = study.evaluation.features
    if features.judge.endswith(".safetensors"):
        study = study.replace(
            evaluation=study.evaluation.replace(features=features.replace(judge=beside(features.judge)))
        )
    return study.replace(model=beside(study.model), data=beside(study.data))
