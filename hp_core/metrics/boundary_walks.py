"""How the smooth style space paper compares translators with InterFaceGAN, which has no content and no style.

A generator draws x = G(z). InterFaceGAN's path runs from G(z - 3n) to G(z + 3n). A translator gets x as its source,
and those two images as the references between whose styles it moves. Sample i has the same z for every model.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from hp_core.checkpoints.translator import TranslatorStep
from hp_core.directions.interfacegan_steps import REACH, FitBoundary
from hp_core.errors import UserError
from hp_core.metrics.score import protocol
from hp_core.metrics.translations import Edits, Outcome
from hp_core.metrics.walks import Frames, Walks, evenly
from hp_core.sampling.paths import Path
from hp_core.sampling.translation import between
from hp_core.steps.job import Job


class Walk(NamedTuple):
    sources: Tensor
    path: Path


class BoundaryWalks(Walks, Edits):
    """InterFaceGAN's own paths. As an edit, G(z) becomes G(z + 3n), whose target is the positive side."""

    boundary: FitBoundary
    reach: PositiveFloat = REACH

    @property
    def size(self) -> tuple[int, int]:
        return self.boundary.population.generator.size

    @property
    def protocol(self) -> str:
        """The same for every model that is compared on one boundary at one size."""
        generator, size = self.boundary.population.model.key[:12], "{}x{}".format(*self.size)
        return protocol(self.boundary.protocol, generator=generator, reach=float(self.reach), size=size)

    @property
    def domains(self) -> tuple[str, ...]:
        return (str(self.boundary.spec.positive),)

    def walker(self, job: Job) -> Callable[[range], Walk]:
        sampler, boundary = self.boundary.population.sampler(job), self.boundary.load(job)

        def walk(samples: range) -> Walk:
            path = boundary.path(sampler.G, sampler.draw("boundary paths", samples), self.reach)
            return Walk(path(torch.full([len(samples)], 0.5, device=sampler.G.device)), path)

        return walk

    def frames(self, job: Job, count: int) -> Frames:
        walker = self.walker(job)

        def frames(samples: range) -> Iterator[Tensor]:
            sources, path = walker(samples)
            return evenly(path, samples, count, sources.device)

        return frames

    def outcomes(self, job: Job) -> Callable[[range], Outcome]:
        walker = self.walker(job)

        def edit(samples: range) -> Outcome:
            sources, path = walker(samples)
            ends = torch.ones(len(samples), device=sources.device)
            return Outcome(sources, path(ends), torch.zeros_like(ends, dtype=torch.long))

        return edit


class ResizedWalks(BoundaryWalks):
    """InterFaceGAN's own paths as the translators that it is compared with see them: clamped, and at their size."""

    shown: tuple[int, int]

    @property
    def size(self) -> tuple[int, int]:
        return self.shown

    def walker(self, job: Job) -> Callable[[range], Walk]:
        generated = super().walker(job)

        def walk(samples: range) -> Walk:
            sources, path = generated(samples)
            return Walk(_fitted(sources, self.shown), lambda t: _fitted(path(t), self.shown))

        return walk


class ReferenceWalks(BoundaryWalks):
    """A translator's paths between the styles of the ends of InterFaceGAN's."""

    model: TranslatorStep
    ends: tuple[int, int]
    """The translator's domains for the negative side and for the positive."""

    @property
    def size(self) -> tuple[int, int]:
        return self.model.network_spec.size

    def walker(self, job: Job) -> Callable[[range], Walk]:
        T, generated = self.model.translator(job), super().walker(job)

        def walk(samples: range) -> Walk:
            sources, path = generated(samples)
            sources, ones = _fitted(sources, self.size), torch.ones(len(samples), device=T.device)
            start, end = (
                T.style_from_image(_fitted(path(side * ones), self.size), domain * ones.long())
                for side, domain in enumerate(self.ends)
            )
            content = T.encode(sources)
            return Walk(sources, lambda t: T.decode(content, between(start, end, t, "lerp")))

        return walk


def _fitted(images: Tensor, size: tuple[int, int]) -> Tensor:
    images = images.clamp(-1, 1)
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


def reference_walks(
    boundary: FitBoundary, model: TranslatorStep, ends: tuple[str, str] | None = None, name: str = ""
) -> ReferenceWalks:
    """`ends` name the translator's domains for the negative side and the positive; by default, the classes' numbers."""
    spec, generator, attribute = model.network_spec, boundary.population.generator, boundary.spec
    if generator.channels != spec.channels or generator.size[0] != generator.size[1]:
        raise UserError(
            f"The generator draws {generator.size} x {generator.channels}, and the translator needs square images "
            f"with {spec.channels} channel(s). Use a generator of the translator's data."
        )
    if not spec.labelled_domains:
        return ReferenceWalks(boundary=boundary, model=model, ends=(0, 0), name=name)
    if ends is None and attribute.negative is None:
        raise UserError("The boundary has no negative class, so the translator has no domain for that side. Give one.")
    negative, positive = ends or (str(attribute.negative), str(attribute.positive))
    digits = [name for name in spec.domain_names if name.isdigit()]
    if (digits and not ends and not {negative, positive} <= set(digits)) or spec.domain(negative) == spec.domain(
        positive
    ):
        raise UserError(f"The translator has no two domains {negative} and {positive}. Name its domains for the ends.")
    return ReferenceWalks(
        boundary=boundary, model=model, ends=(spec.domain(negative), spec.domain(positive)), name=name
    )
