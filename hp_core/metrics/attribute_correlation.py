"""How well single directions control single attributes (Song et al., ICCV 2023, supplement C.2).

Each latent steps along each direction in that direction's layer. Pearson's r between the step and an attribute is
taken over all latents and steps together, so it is high only if the direction moves the attribute the same way
in every image, and by much against its natural spread.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from hp_core.directions.discover import DirectionStep
from hp_core.errors import RunError, UserError
from hp_core.judges.judge import Judge, catalogued
from hp_core.metrics.evaluation import METRICS, Evaluation
from hp_core.metrics.score import Result, Score, protocol
from hp_core.nn.device import batch_of, device_of, true_float32
from hp_core.sampling.draws import Population
from hp_core.sampling.paths import edits
from hp_core.steps.job import Job
from hp_core.steps.runtime import Runtime
from hp_core.steps.shards import SHARD_SECONDS, Shard, rows, spans
from hp_core.steps.step import Stage

JACKKNIFE_GROUPS = 20
FEWEST_SAMPLES = 4


def correlations(steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Pearson's r [directions, attributes] between `steps` [S] and `values` [N, directions, S, attributes].

    Frames with a NaN value are left out. An attribute that never varies has r = 0.
    """
    seen = np.isfinite(values)

    def centred(array: np.ndarray) -> np.ndarray:
        array = np.where(seen, array, 0.0)
        return seen * (array - array.sum((0, 2), keepdims=True) / seen.sum((0, 2), keepdims=True).clip(min=1))

    x, y = centred(steps[:, None]), centred(values.astype(np.float64))
    spread = np.sqrt((x * x).sum((0, 2)) * (y * y).sum((0, 2)))
    return np.divide((x * y).sum((0, 2)), spread, out=np.zeros_like(spread), where=spread > 0)


@dataclass(frozen=True)
class Control:
    chosen: np.ndarray
    """For each attribute, the direction that controls it."""
    signs: np.ndarray
    """+1 if a positive step raises that attribute."""
    matrix: np.ndarray
    """r between the step along row i's direction, turned to raise attribute i, and attribute j."""
    stderr: float
    """Of the diagonal's mean."""


def control(steps: np.ndarray, values: np.ndarray) -> Control:
    """Choose each attribute's direction and sign on the first half of the samples, and score on the second."""
    choosing, scoring = np.array_split(values, 2)
    first = correlations(steps, choosing)
    chosen = np.abs(first).argmax(axis=0)
    signs = np.where(first[chosen, np.arange(len(chosen))] < 0, -1, 1)
    scoring = scoring[:, chosen]

    def matrix(samples: np.ndarray) -> np.ndarray:
        return signs[:, None] * correlations(steps, samples)

    groups = min(JACKKNIFE_GROUPS, len(scoring))
    without = [matrix(scoring[np.arange(len(scoring)) % groups != group]).diagonal().mean() for group in range(groups)]
    return Control(chosen, signs, matrix(scoring), float(np.std(without) * math.sqrt(groups - 1)))


class Attributes(Shard):
    """Writes `attributes.npy`, float32 [N, directions, steps, attributes]."""

    kind: ClassVar[str] = "attributes"
    stage: ClassVar[Stage] = "measure"

    population: Population
    directions: DirectionStep
    judge: Judge
    strength: float
    steps: int

    @property
    def title(self) -> str:
        return f"attributes {self.population.name}".strip()

    @property
    def distances(self) -> np.ndarray:
        return np.arange(-self.steps, self.steps + 1) * (self.strength / self.steps)

    def check(self, runtime: Runtime) -> None:
        device_of(runtime)
        self.judge.check(runtime)

    def run(self, job: Job) -> None:
        sampler, judge = self.population.sampler(job), self.judge.network(job.runtime)
        G, size = sampler.G, batch_of(job.runtime, self.population.generator.pixels)
        moves = torch.tensor(np.delete(self.distances, self.steps), dtype=torch.float32, device=G.device)
        found = []
        with torch.no_grad(), true_float32():
            strides = self.directions.load(job).strides(G)
            for batch in job.batches(self.start, self.stop, size):
                draws = sampler.draw("attributes", batch)
                ws, layers = G.mapping(draws.z, draws.c), []
                for layer, vectors in strides.items():
                    frames = edits(G, ws, draws.noise, layer, (vectors[:, None] * moves[:, None]).flatten(0, 1), size)
                    layers.append(torch.cat([judge(part) for part in frames]).unflatten(0, (len(ws), -1, len(moves))))
                below, above = torch.cat(layers, dim=1).chunk(2, dim=2)
                unmoved = judge(G.synthesis(ws, draws.noise))[:, None, None].expand(-1, below.shape[1], -1, -1)
                found.append(torch.cat([below, unmoved, above], dim=2).cpu().numpy())
        np.save(job.out / "attributes.npy", np.concatenate(found))


class AttributeCorrelation(Score):
    """The mean over attributes of the held-out r. The whole matrix is in the result's detail."""

    kind: ClassVar[str] = "attribute-correlation"

    shards: tuple[Attributes, ...]
    samples: int

    def result(self, job: Job) -> Result:
        shard = self.shards[0]
        values = np.concatenate(list(rows(job, self.shards, "attributes", self.samples)))
        unread = ~np.isfinite(values).all(axis=3)
        if unread.all():
            raise RunError(f"The judge {shard.judge.name} could read none of the model's images.")
        found, directions = control(shard.distances, values), shard.directions.load(job)
        return Result(
            metric="attribute_correlation",
            value=float(found.matrix.diagonal().mean()),
            stderr=found.stderr,
            samples=self.samples,
            judge=shard.judge.label,
            protocol=protocol(
                shard.population.protocol,
                strength=shard.strength,
                frames=len(shard.distances),
                r="pooled",
                scored="second-half",
                n=self.samples,
            )
            + f";{directions.protocol}",
            caveat=f"{unread.sum()} of {unread.size} frames were blank, and left out." if unread.any() else None,
            detail={
                "attributes": list(shard.judge.network(job.runtime).names),  # type: ignore[arg-type]
                "directions": [list(directions.names[index]) for index in found.chosen],
                "signs": found.signs.tolist(),
                "matrix": found.matrix.tolist(),
            },
        )


@METRICS.register("attribute_correlation")
def attribute_correlation(evaluation: Evaluation, name: str) -> Score:
    population, spec = evaluation.population(name), evaluation.spec.attributes
    if spec.judge is None and population.generator.channels != 1:
        raise UserError(
            f"{name} has one judge, `strokes`, which measures light strokes on a dark ground, and this model is in "
            "colour. If it does draw such strokes, add --set attributes.judge=strokes."
        )
    if spec.samples < FEWEST_SAMPLES:
        raise UserError(f"{name} needs at least {FEWEST_SAMPLES} samples: half to choose directions, half to score.")
    judge, directions = catalogued(spec.judge or "strokes", "attribute"), evaluation.model_directions(name)
    frames = 10 * len(population.generator.default_layers) * 2 * spec.steps
    seconds = frames * (population.seconds / 2 + judge.seconds_for(population.generator.pixels))
    shards = tuple(
        Attributes(
            population=population,
            directions=directions,
            judge=judge,
            strength=spec.strength,
            steps=spec.steps,
            start=a,
            stop=b,
        )
        for a, b in spans(spec.samples, SHARD_SECONDS / seconds)
    )
    return AttributeCorrelation(shards=shards, samples=spec.samples)
