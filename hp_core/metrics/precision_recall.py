"""Improved precision and recall (Kynkäänniemi et al., NeurIPS 2019).

A set's manifold is the union of balls around its points, each reaching to the third-nearest neighbour. Precision
is the share of generated images inside the real manifold, and recall the share of real ones inside the generated.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from hp_core.judges.own import feature_judge
from hp_core.metrics import features
from hp_core.metrics.evaluation import METRICS, Evaluation
from hp_core.metrics.features import BLOCK, FeatureSet
from hp_core.metrics.score import Result, Score
from hp_core.nn.device import device_of, true_float32
from hp_core.steps.job import Job
from hp_core.steps.shards import Shard, rows, spans
from hp_core.steps.step import Stage

NEIGHBOUR = 3
MAX_POINTS = 200_000
"""A larger set is thinned evenly to this many, because the work grows with the square."""
PAIRS_IN_A_SHARD = 2e8


def _size(points: FeatureSet) -> int:
    return min(points.count, MAX_POINTS)


def _indices(points: FeatureSet) -> np.ndarray:
    return np.arange(_size(points)) * points.count // _size(points)


class Neighbours(Shard):
    """For the points `start` to `stop` of `queries`, one number from their distances to all of `points`."""

    stage: ClassVar[Stage] = "measure"

    queries: FeatureSet
    points: FeatureSet

    def run(self, job: Job) -> None:
        device, queries, points = device_of(job.runtime), self.queries.open(job), self.points.open(job)
        found = []
        with true_float32():
            for batch in job.batches(self.start, self.stop, BLOCK):
                block = torch.from_numpy(queries.take(_indices(self.queries)[batch.start : batch.stop])).to(device)
                centre = block.mean(dim=0)  # distances come from a matrix product, which an offset would swamp
                others = features.blocks(points, _indices(self.points))
                found.append(
                    self.reduce((torch.cdist(block - centre, other.to(device) - centre) for other in others), job)
                )
        np.save(job.out / "values.npy", torch.cat(found).cpu().numpy())

    @abstractmethod
    def reduce(self, distances: Iterator[Tensor], job: Job) -> Tensor:
        """[Q] from the blocks [Q, P] of one row of the distance matrix."""


class Radii(Neighbours):
    kind: ClassVar[str] = "radii"

    def reduce(self, distances: Iterator[Tensor], job: Job) -> Tensor:
        nearest = [block.topk(min(NEIGHBOUR + 1, block.shape[1]), largest=False).values for block in distances]
        return torch.cat(nearest, dim=1).kthvalue(NEIGHBOUR + 1).values  # the nearest of all is the point itself


class Coverage(Neighbours):
    kind: ClassVar[str] = "coverage"

    radii: tuple[Radii, ...]

    def reduce(self, distances: Iterator[Tensor], job: Job) -> Tensor:
        radii = torch.from_numpy(np.concatenate(list(rows(job, self.radii, "values", _size(self.points)))))
        pairs = zip(distances, radii.split(BLOCK), strict=True)
        return torch.stack([(block <= reach.to(block)).any(dim=1) for block, reach in pairs]).any(dim=0)


class Covered(Score):
    kind: ClassVar[str] = "covered"

    metric: Literal["precision", "recall"]
    shards: tuple[Coverage, ...]

    def result(self, job: Job) -> Result:
        queries, points = self.shards[0].queries, self.shards[0].points
        subject, reference = (queries, points) if self.metric == "precision" else (points, queries)
        inside = np.concatenate(list(rows(job, self.shards, "values", _size(queries))))
        return Result(
            metric=self.metric,
            value=float(inside.mean()),
            samples=_size(subject),
            judge=subject.judge.label,
            protocol=features.comparison_protocol(subject, reference.origin, k=NEIGHBOUR, most=MAX_POINTS),
        )


@METRICS.register("precision")
@METRICS.register("recall")
def precision_or_recall(evaluation: Evaluation, name: str) -> Score:
    sides = features.both_sides(evaluation, feature_judge(evaluation.spec.features.judge), name, least=NEIGHBOUR + 1)
    queries, points = sides if name == "precision" else sides[::-1]
    smallest = PAIRS_IN_A_SHARD / _size(points)
    radii = tuple(Radii(queries=points, points=points, start=a, stop=b) for a, b in spans(_size(points), smallest))
    shards = (
        Coverage(queries=queries, points=points, radii=radii, start=a, stop=b)
        for a, b in spans(_size(queries), smallest)
    )
    return Covered(metric="precision" if name == "precision" else "recall", shards=tuple(shards))
