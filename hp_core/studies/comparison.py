"""A comparison of ways to treat one pretrained model. Built-in studies and users' study files are both this."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from hp_core.checkpoints.step import ModelStep, import_model
from hp_core.data.dataset import Dataset, dataset
from hp_core.directions.discover import DirectionSpec, Discover, discover
from hp_core.directions.traversal import Traverse
from hp_core.errors import UserError
from hp_core.metrics.evaluation import Evaluation, MetricSpec
from hp_core.models.projectors import ProjectorSpec
from hp_core.report.layout import Cell, Exhibit, Section
from hp_core.sampling.draws import population
from hp_core.sampling.seeds import Sample
from hp_core.spec import Spec
from hp_core.steps.job import Progress, silent
from hp_core.training.steps import Finetune
from hp_core.training.stylegan import StyleGANSpec

SHOWN_SAMPLES, TRAVERSED_SAMPLES = 48, 4


class Arm(Spec):
    name: str = Field(min_length=1, coerce_numbers_to_str=True)
    training: StyleGANSpec | None = None
    """If absent, the pretrained model as it is."""
    projector: ProjectorSpec | None = None
    directions: DirectionSpec = DirectionSpec()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.projector and not self.training:
            raise UserError("An arm with a projector needs `training`. To swap it in alone, give `steps: 0`.")
        if self.training and self.training.seed:
            raise UserError("An arm takes no seed of its own: use --seed, and `repeats` for several.")
        return self

    def model(self, pretrained: ModelStep, data: Dataset, seed: int, name: str) -> ModelStep:
        if self.training is None:
            return pretrained
        training = self.training.replace(seed=seed)
        return Finetune(model=pretrained, data=data, training=training, projector=self.projector, name=name)

    def in_words(self, directions: Discover) -> str:
        parts = [f"{self.training.steps:,} steps of batch {self.training.batch}" if self.training else "unchanged"]
        if self.projector:
            parts.append(f"projectors of rank {self.projector.rank}, {self.projector.start} start")
        return "; ".join([*parts, f"{directions.spec.method} directions"])


class Comparison(Spec):
    name: str = Field(pattern=r"^\w[\w .-]{0,79}$", coerce_numbers_to_str=True)
    """It also names the study's tables."""
    summary: str = ""
    model: str
    data: str
    arms: tuple[Arm, ...] = Field(min_length=1)
    metrics: tuple[str, ...] = Field(min_length=1)
    evaluation: MetricSpec = MetricSpec()
    repeats: PositiveInt = Field(default=1, le=1000)
    """How many seeds each arm runs with, counting up from the run's own."""

    @model_validator(mode="after")
    def _arms_differ(self) -> Self:
        names = [arm.name for arm in self.arms]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"Two arms are named {twice[0]!r}. Give each its own name.")
        return self

    def sections(self, first_seed: int, reading: Progress = silent) -> tuple[Section]:
        return (self.section(first_seed, reading),)

    def section(self, first_seed: int, reading: Progress = silent) -> Section:
        pretrained = import_model(self.model)
        generator = pretrained.outline.generator
        data = dataset(self.data, generator.size, generator.channels, progress=reading)
        runs = [list(self._runs(arm, pretrained, data, first_seed)) for arm in self.arms]
        height, width = generator.size
        return Section(
            name=self.name,
            summary=self.summary,
            inputs=(
                f"Pretrained model: {generator.architecture}, {height}x{width} px, file "
                f"{pretrained.source.digest[:12]}. Data: {data.count:,} images."
            ),
            data=data,
            cells=tuple(cell for seeds in runs for cell, _ in seeds),
            exhibits=tuple(_exhibit(arm, *seeds[0]) for arm, seeds in zip(self.arms, runs, strict=True)),
        )

    def _runs(self, arm: Arm, pretrained: ModelStep, data: Dataset, first_seed: int) -> Iterator[tuple[Cell, Discover]]:
        for seed in range(first_seed, first_seed + self.repeats):
            name = f"({arm.name}, seed {seed})" if self.repeats > 1 else f"({arm.name})"
            model = arm.model(pretrained, data, seed, name)
            directions = discover(model, arm.directions, name)
            subject = population(model, seed, data, name)
            scores = Evaluation(self.metrics, self.evaluation, subject, data, directions).scores()
            yield Cell(study=self.name, arm=arm.name, seed=seed, scores=tuple(scores)), directions


def _exhibit(arm: Arm, cell: Cell, directions: Discover) -> Exhibit:
    model = directions.model
    return Exhibit(
        cell=cell,
        recipe=arm.in_words(directions),
        trained=model if arm.training else None,
        samples=Sample(model=model, seeds=tuple(range(SHOWN_SAMPLES))),
        traversal=Traverse(model=model, directions=directions, seeds=tuple(range(TRAVERSED_SAMPLES))),
    )
