"""The checkpoint from which training resumes exactly. Random draws and data order follow from the step alone."""

from pathlib import Path
from typing import Any

import torch

from hp_core.steps.tensor_file import TensorFormat, under
from hp_core.training.recipe import Recipe

FORMAT = TensorFormat("training state", 1)

History = list[tuple[int, str, float]]
"""Step, name and value."""


def save(recipe: Recipe[Any], step: int, history: History, path: Path) -> None:
    tensors = recipe.state_dict(prefix="recipe.")
    for name, optimiser in recipe.optimisers.items():
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{name}.{index}.{moment}": value for moment, value in moments.items()}
    FORMAT.write(path, {"step": step, "history": history}, tensors)


def restore(recipe: Recipe[Any], path: Path) -> tuple[int, History]:
    header, tensors = FORMAT.read(path)
    recipe.load_state_dict(under("recipe.", tensors))
    for name, optimiser in recipe.optimisers.items():
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in under(f"optimiser.{name}.", tensors).items():
            index, moment = key.split(".")
            # Fused optimisers walk memory, so a moment must be laid out like its parameter.
            laid_out = value.clone() if moment == "step" else torch.empty_like(parameters[int(index)]).copy_(value)
            moments.setdefault(int(index), {})[moment] = laid_out
        optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return header["step"], [tuple(row) for row in header["history"]]
