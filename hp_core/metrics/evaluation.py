"""What is to be scored and how, and the registry that turns metric names into steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from hp_core.data.dataset import Dataset
from hp_core.directions.discover import DirectionSpec, DirectionStep, discover
from hp_core.errors import UserError
from hp_core.metrics.score import Score
from hp_core.registry import Registry
from hp_core.sampling.draws import Population
from hp_core.sampling.paths import Space
from hp_core.spec import Spec
from hp_core.steps.source import Source


class PathSpec(Spec):
    """How PPL and PIPL sample. What is absent comes from the preset."""

    preset: Literal["paper", "nvidia", "rosinality"] = "paper"
    samples: PositiveInt | None = None
    space: Space = "w"
    sampling: Literal["full", "end"] | None = None
    crop: bool = False
    """Keep only the face: rows 3/8 to 7/8 and columns 2/8 to 6/8."""
    ppl_epsilon: float = Field(default=1e-4, ge=1e-5)
    """Below the limit, float32 rounding would outweigh the step."""
    pipl_epsilon: PositiveFloat | None = None
    """If absent, the paper's for the architecture."""


class AttributeSpec(Spec):
    judge: str | None = None
    """If absent, `strokes` for a grey model."""
    samples: PositiveInt = 2000
    strength: PositiveFloat = 3.0
    """The largest step, in standard deviations of w along the direction."""
    steps: PositiveInt = 2
    """On each side of zero."""


class FeatureSpec(Spec):
    judge: str = "inception"
    """For `fd`, `kid`, `precision` and `recall`: a name, a classifier file, or `package.module:function`."""
    samples: PositiveInt = 50_000


class MetricSpec(Spec):
    features: FeatureSpec = FeatureSpec()
    paths: PathSpec = PathSpec()
    attributes: AttributeSpec = AttributeSpec()


@dataclass(frozen=True)
class Evaluation:
    metrics: tuple[str, ...]
    spec: MetricSpec
    subject: Population | Dataset
    reference: Dataset | Source | None = None
    """Real images, or their statistics in an .npz file."""
    directions: DirectionStep | None = None

    def scores(self) -> list[Score]:
        if not self.metrics:
            raise UserError(f"Name at least one metric. Choose from: {', '.join(METRICS)}.")
        steps = [METRICS["fd" if name.startswith("fd_") else name](self, name) for name in self.metrics]
        return list({step.key: step for step in steps}.values())

    def population(self, metric: str) -> Population:
        if not isinstance(self.subject, Population):
            raise UserError(f"{metric} needs a model, and cannot be computed from images.")
        return self.subject

    def model_directions(self, metric: str) -> DirectionStep:
        """The directions given, or the model's own."""
        population = self.population(metric)
        return self.directions or discover(population.model, DirectionSpec(), population.name)


METRICS: Registry[Callable[[Evaluation, str], Score]] = Registry("metric", "hp_core.metrics")
"""Each builds a metric's steps from the evaluation and the name under which it was asked for."""
