"""Commands that make models."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flows.cli import console
from flows.cli.data import read_dataset
from flows.cli.options import DEFAULTS, Common, Count, Settings, image_size, names, settings
from hp_core.errors import UserError

if TYPE_CHECKING:
    from hp_core.steps.step import Step

USUAL_STEPS = 10_000


def train(
    recipe: str,
    data: str,
    /,
    *,
    out: str,
    steps: int | None = None,
    batch: Count | None = None,
    size: str | None = None,
    assignments: Settings = (),
    common: Common = DEFAULTS,
) -> None:
    """Train a model from scratch. A stopped run resumes when the command is repeated.

    Parameters
    ----------
    recipe
        stylegan2, stylegan3-t, stylegan3-r, stargan2, smooth-stargan2, tunit, homogan, classifier or
        lpips-star.
    data
        A dataset, or `digits`.
    out
        The model file to write (.safetensors).
    steps
        Training steps; by default the preset's for a translator, and otherwise 10,000.
    batch
        Images in each step.
    size
        Crop and resize the images to N or HEIGHTxWIDTH.
    assignments
        Any other setting, as key=value. Repeat it for more.
    """
    from hp_core.training.scratch import RECIPES

    if steps is None and RECIPES[recipe].model_fields["steps"].is_required():
        steps = USUAL_STEPS
    spec = RECIPES[recipe].parse(settings(assignments, steps=steps, batch=batch, seed=common.seed), "Settings")
    _make_model("train", spec.step(read_dataset(data, image_size(size))), out, common)


def finetune(
    model: str,
    data: str,
    /,
    *,
    steps: int,
    out: str,
    projector: bool = True,
    rank: Count | None = None,
    start: Literal["nearest", "random"] | None = None,
    layers: str | None = None,
    batch: Count | None = None,
    assignments: Settings = (),
    common: Common = DEFAULTS,
) -> None:
    """Put Householder projectors into a model and fine-tune it. A stopped run resumes when the command is repeated.

    Parameters
    ----------
    model
        A model file with its discriminator, or `digits`.
    data
        A dataset, or `digits`. It is brought to the model's size.
    steps
        Training steps. The paper takes 1% of the original training.
    out
        The model file to write (.safetensors).
    projector
        Turn it off for plain fine-tuning.
    rank
        Directions in each layer; 10 by default.
    start
        The projectors' first weights; nearest by default.
    layers
        Comma-separated names, such as b8.conv0,b16.conv0; the paper's choice by default.
    batch
        Images in each step; 32 by default.
    assignments
        Any other setting, as key=value, such as lr=0.001 or projector.full=true. Repeat it for more.
    """
    from hp_core.checkpoints.step import import_model
    from hp_core.models.projectors import ProjectorSpec
    from hp_core.training.steps import Finetune
    from hp_core.training.stylegan import StyleGANSpec

    shape = settings((), rank=rank, start=start, layers=layers and names(layers))
    options = settings(assignments, steps=steps, batch=batch, seed=common.seed, projector=shape)
    shape = options.pop("projector")
    if shape and not projector:
        raise UserError("--no-projector cannot go with --rank, --start, --layers or other projector settings.")
    training, pretrained = StyleGANSpec.parse(options, "Settings"), import_model(model)
    generator = pretrained.outline.generator
    step = Finetune(
        model=pretrained,
        data=read_dataset(data, generator.size, generator.channels),
        training=training,
        projector=ProjectorSpec.parse(shape, "Projector settings") if projector else None,
    )
    _make_model("finetune", step, out, common, model)


def _make_model(name: str, step: "Step", out: str, common: Common, *inputs: str) -> None:
    import pandas as pd

    from flows.cli.execute import execute
    from hp_core.checkpoints.step import MODEL_FILE
    from hp_core.steps.deliver import deliver_file, destination
    from hp_core.steps.job import fetch
    from hp_core.training.loop import HISTORY_FILE

    suffix = ".safetensors" if Path(out).suffix else None  # no ending is fine, but another would mislead
    runtime, path = common.runtime(), destination(out, suffix=suffix, inputs=inputs)
    execute(name, [step], runtime)
    deliver_file(step, MODEL_FILE, runtime, path)
    last = pd.read_csv(fetch(step, runtime) / HISTORY_FILE).groupby("name", sort=False)["value"].last()
    console.out.print(*(f"{name} {value:.4g}" for name, value in last.items()), sep=", ")
    console.out.print(f"Wrote {path}")
