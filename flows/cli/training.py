"""Commands that make models."""

from typing import TYPE_CHECKING

from flows.cli import console
from flows.cli.options import DEFAULTS, Common, Count, Settings, image_size, settings

if TYPE_CHECKING:
    from hp_core.steps.step import Step


def train(
    recipe: str,
    data: str,
    /,
    *,
    out: str,
    steps: int = 10_000,
    batch: Count | None = None,
    size: str | None = None,
    assignments: Settings = (),
    common: Common = DEFAULTS,
) -> None:
    """Train a model from scratch. A stopped run resumes when the command is repeated.

    Parameters
    ----------
    recipe
        stylegan2 or classifier.
    data
        A dataset, or `digits`.
    out
        The model file to write (.safetensors).
    steps
        Training steps.
    batch
        Images in each step.
    size
        Crop and resize the images to N or HEIGHTxWIDTH.
    assignments
        Any other setting, as key=value. Repeat it for more.
    """
    from hp_core.data.dataset import dataset
    from hp_core.training.scratch import RECIPES

    spec = RECIPES[recipe].parse(settings(assignments, steps=steps, batch=batch, seed=common.seed), "Settings")
    _make_model("train", spec.step(dataset(data, image_size(size))), out, common)


def _make_model(name: str, step: "Step", out: str, common: Common) -> None:
    import pandas as pd

    from flows.cli.execute import execute
    from hp_core.checkpoints.step import MODEL_FILE
    from hp_core.steps.deliver import deliver_file, destination
    from hp_core.steps.job import fetch
    from hp_core.training.loop import HISTORY_FILE

    runtime, path = common.runtime(), destination(out)
    execute(name, [step], runtime)
    deliver_file(step, MODEL_FILE, runtime, path)
    last = pd.read_csv(fetch(step, runtime) / HISTORY_FILE).groupby("name", sort=False)["value"].last()
    console.out.print(*(f"{name} {value:.4g}" for name, value in last.items()), sep=", ")
    console.out.print(f"Wrote {path}")
