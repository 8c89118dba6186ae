"""What a report is made from."""

from hp_core.checkpoints.step import ModelStep
from hp_core.data.dataset import Dataset
from hp_core.directions.traversal import Traverse
from hp_core.metrics.score import Score
from hp_core.sampling.seeds import Sample
from hp_core.spec import Spec


class Cell(Spec):
    """The scores of one arm with one seed."""

    study: str
    arm: str
    seed: int
    scores: tuple[Score, ...]


class Exhibit(Spec):
    """What the page shows of one arm, from its first seed."""

    cell: Cell
    recipe: str
    """What was done to the model, in words."""
    trained: ModelStep | None
    samples: Sample
    traversal: Traverse


class Section(Spec):
    name: str
    summary: str
    inputs: str
    """The model and the data, in words."""
    data: Dataset
    cells: tuple[Cell, ...]
    exhibits: tuple[Exhibit, ...]
