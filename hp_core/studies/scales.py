"""How much work a built-in study does, and the registry of such studies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol

from hp_core.directions.discover import DirectionSpec
from hp_core.errors import UserError
from hp_core.metrics.evaluation import AttributeSpec, FeatureSpec, MetricSpec, PathSpec
from hp_core.models.projectors import ProjectorSpec
from hp_core.registry import Registry
from hp_core.report.layout import Section
from hp_core.steps.job import Progress
from hp_core.studies.comparison import Arm, Comparison
from hp_core.studies.inputs import Inputs
from hp_core.training.stylegan import StyleGANSpec

Scale = Literal["smoke", "demo", "paper"]


class MissingInputError(UserError):
    """A study needs files that only the user has."""

    def __init__(self, study: str, options: list[str]) -> None:
        super().__init__("\n  ".join([f"Missing input: at this scale the study {study} needs", *options]))
        self.options = options


class Study(Protocol):
    def sections(self, first_seed: int, reading: Progress) -> Iterable[Section]: ...


@dataclass(frozen=True)
class Setting:
    """The inputs and amounts that all built-in studies share at one scale."""

    model: str | None
    data: str | None
    training: StyleGANSpec
    directions: DirectionSpec
    metrics: tuple[str, ...]
    evaluation: MetricSpec
    scale: Scale = "demo"
    inputs: Inputs = Inputs()  # noqa: RUF009

    def pretrained(self, name: str) -> Arm:
        return Arm(name=name, directions=self.directions)

    def finetuned(self, name: str, projector: ProjectorSpec | None) -> Arm:
        return Arm(name=name, training=self.training, projector=projector, directions=self.directions)

    def shrunk(self, study: Comparison) -> Comparison:
        """A user's study with this setting's numbers of steps and samples."""
        length = {"steps": self.training.steps, "batch": self.training.batch}
        arms = [
            arm.replace(
                training=arm.training and arm.training.replace(**length),
                directions=arm.directions.replace(samples=self.directions.samples),
            )
            for arm in study.arms
        ]
        counts = {
            name: getattr(study.evaluation, name).replace(samples=part.samples)
            for name, part in self.evaluation
            if hasattr(part, "samples")
        }
        return study.replace(arms=arms, evaluation=study.evaluation.replace(**counts))

    def comparison(self, name: str, summary: str, *arms: Arm) -> Comparison:
        if self.model is None or self.data is None:
            needs = {
                "--model (a pretrained checkpoint with its discriminator)": self.model,
                "--data (its images)": self.data,
            }
            raise MissingInputError(name, [option for option, given in needs.items() if given is None])
        return Comparison(
            name=name,
            summary=summary,
            model=self.model,
            data=self.data,
            arms=arms,
            metrics=self.metrics,
            evaluation=self.evaluation,
        )


def _on_digits(steps: int, batch: int, probes: int, features: int, paths: int, attributes: int) -> Setting:
    return Setting(
        "digits",
        "digits",
        StyleGANSpec(steps=steps, batch=batch),
        DirectionSpec(samples=probes),
        ("fd_digits", "ppl", "pipl", "attribute_correlation"),
        MetricSpec(
            features=FeatureSpec(samples=features),
            paths=PathSpec(samples=paths),
            attributes=AttributeSpec(samples=attributes),
        ),
    )


SETTINGS: dict[Scale, Setting] = {
    "smoke": _on_digits(steps=2, batch=4, probes=32, features=160, paths=8, attributes=4),
    "demo": _on_digits(steps=400, batch=32, probes=1024, features=10_000, paths=1000, attributes=400),
    # 250,000 images: 1% of the 25 million on which StyleGAN2 is trained for FFHQ.
    "paper": Setting(
        None, None, StyleGANSpec(steps=7813, batch=32), DirectionSpec(), ("fid", "ppl", "pipl"), MetricSpec()
    ),
}

STUDIES: Registry[Callable[[Setting], Study]] = Registry("study", "hp_core.studies")
"""The first line of each function's docstring describes it in `hp plan`."""
