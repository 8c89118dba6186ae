"""What a report is made from."""

from abc import abstractmethod
from typing import NamedTuple

import pandas as pd

from hp_core.checkpoints.step import ModelStep
from hp_core.data.dataset import Dataset
from hp_core.directions.traversal import Traverse
from hp_core.metrics.score import Score
from hp_core.sampling.seeds import Sample
from hp_core.spec import Spec
from hp_core.steps.job import Job


class Cell(Spec):
    """The scores of one arm with one seed."""

    study: str
    arm: str
    seed: int
    scores: tuple[Score, ...]
    varies: str = ""
    """The setting of the protocol that the study compares, if any. Only that may differ within its table."""


class Exhibit(Spec):
    """What the page shows of one arm, from its first seed."""

    cell: Cell
    recipe: str
    """What was done to the model, in words."""
    trained: ModelStep | None
    samples: Sample
    traversal: Traverse


class Panel(NamedTuple):
    label: str
    picture: str


class Plate(Spec):
    """A figure of several panels."""

    title: str
    caption: str

    @abstractmethod
    def panels(self, scores: pd.DataFrame, job: Job) -> list[Panel]: ...


class Section(Spec):
    name: str
    summary: str
    inputs: str
    """The model and the data, in words."""
    data: Dataset
    cells: tuple[Cell, ...]
    exhibits: tuple[Exhibit, ...] = ()
    recipes: dict[str, str] = {}
    """What each arm is, in words, where there are no exhibits to say."""
    plates: tuple[Plate, ...] = ()
