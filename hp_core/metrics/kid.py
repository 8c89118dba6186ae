"""The kernel distance (Bińkowski et al., ICLR 2018), on the same subsets as torch-fidelity draws."""

import math
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hp_core.judges.own import feature_judge
from hp_core.metrics import features
from hp_core.metrics.evaluation import METRICS, Evaluation
from hp_core.metrics.features import FeatureSet
from hp_core.metrics.score import Result, Score
from hp_core.nn.device import device_of
from hp_core.steps.job import Job

SUBSETS, SUBSET_SIZE, SUBSET_SEED = 100, 1000, 2020


def squared_mmd(x: Tensor, y: Tensor) -> float:
    """The unbiased estimate for two sets of equal size, with the kernel (x·y / D + 1)³. It can be negative."""
    count, width = x.shape
    xx, yy, xy = ((a @ b.T / width + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    return float((xx.sum() - xx.trace() + yy.sum() - yy.trace()) / (count * (count - 1)) - 2 * xy.mean())


class KernelDistance(Score):
    kind: ClassVar[str] = "kid"

    subject: FeatureSet
    reference: FeatureSet

    def result(self, job: Job) -> Result:
        sets = self.subject.open(job), self.reference.open(job)
        fewest, most = sorted(map(len, sets))
        size, random = min(SUBSET_SIZE, fewest), np.random.RandomState(SUBSET_SEED)
        device = device_of(job.runtime) if device_of(job.runtime).type == "cuda" else "cpu"  # MPS has no float64
        estimates = []
        for _ in job.batches(0, SUBSETS if most > size else 1, 1):
            x, y = (torch.from_numpy(rows.take(random.choice(len(rows), size, replace=False))) for rows in sets)
            estimates.append(squared_mmd(x.to(device).double(), y.to(device).double()))
        # Subsets of m from n vary by 1/m - 1/n where the whole set varies by 1/n, and their mean adds its own error.
        # With n near m, the factor would blow up the part of the spread that comes from the larger side.
        stderr = None
        if fewest >= 2 * size:
            stderr = np.std(estimates, ddof=1) * math.sqrt(size / (fewest - size) + 1 / SUBSETS)
        return Result(
            metric="kid",
            value=float(np.mean(estimates)),
            stderr=stderr,
            samples=self.subject.count,
            judge=self.subject.judge.label,
            protocol=features.comparison_protocol(self.subject, self.reference.origin, subsets=f"{SUBSETS}x{size}"),
        )


@METRICS.register("kid")
def kid(evaluation: Evaluation, name: str) -> Score:
    subject, reference = features.both_sides(evaluation, feature_judge(evaluation.spec.features.judge), name, least=2)
    return KernelDistance(subject=subject, reference=reference)
