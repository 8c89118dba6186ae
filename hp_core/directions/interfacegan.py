"""InterFaceGAN (Shen et al., CVPR 2020): the hyperplane in latent space that separates an attribute."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hp_core.errors import UserError
from hp_core.models.generator import Generator
from hp_core.sampling import paths
from hp_core.sampling.draws import Draws
from hp_core.spec import Spec
from hp_core.steps.tensor_file import TensorFormat

FORMAT = TensorFormat("boundary", 1, plain=("space", "model_digest", "attribute"))
TRAINING_SHARE = 0.7
DEGENERATE = 1e-3
"""A unit normal with less than this left after projection has no direction of its own."""


class Plane(NamedTuple):
    normal: np.ndarray
    """Unit length, towards the positive side."""
    accuracy: float
    """On the latents that were kept out of the fit."""


def extremes(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the `count` highest scores and of the `count` lowest."""
    order = np.argsort(scores, kind="stable")
    return order[-count:], order[:count]


def separate(positive: np.ndarray, negative: np.ndarray, random: np.random.Generator) -> Plane:
    """A linear SVM between two equally large sets of latents, fitted on 70% of each."""
    from sklearn.svm import SVC

    sides = np.stack([random.permutation(negative), random.permutation(positive)], axis=1)
    latents, labels = sides.reshape(-1, sides.shape[2]), np.tile([0, 1], len(sides))
    split = 2 * int(TRAINING_SHARE * len(sides))
    machine = SVC(kernel="linear").fit(latents[:split], labels[:split])
    normal = machine.coef_[0]
    return Plane(normal / np.linalg.norm(normal), float(machine.score(latents[split:], labels[split:])))


def conditioned(normal: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The unit vector nearest to `normal` that is orthogonal to every row of `others`."""
    rest = normal - others.T @ np.linalg.lstsq(others.T, normal, rcond=None)[0]
    if (length := np.linalg.norm(rest)) < DEGENERATE:
        raise UserError("The attribute cannot change while those to keep stay fixed. Keep fewer attributes.")
    return rest / length


class Header(Spec):
    space: paths.Space
    model_digest: str
    attribute: str
    judge: str
    accuracy: float
    """The SVM's on held-out latents, before any conditioning."""
    agreement: float
    """The share of the latents taken as examples that the classifier itself puts on their side."""

    @property
    def caveat(self) -> str | None:
        if self.agreement >= 0.9:
            return None
        return (
            f"The classifier puts only {self.agreement:.0%} of the examples for {self.attribute} on their side: the "
            "generator seldom draws one of the classes, so the boundary may not separate them."
        )


@dataclass(frozen=True)
class Boundary:
    normal: Tensor
    header: Header

    def write(self, path: Path) -> None:
        FORMAT.write(path, self.header.model_dump(), {"normal": self.normal})

    @classmethod
    def read(cls, path: Path, G: Generator | None = None, origin: str | None = None) -> Self:
        """With `G`, the boundary of any other model is refused."""
        origin = origin or str(path)
        fields, tensors = FORMAT.read(path)
        header, normal = Header.parse(fields, origin), tensors.get("normal", torch.zeros(1)).float()
        if normal.ndim != 1 or not abs(normal.norm() - 1) < 1e-3:
            raise UserError(f"{origin} must hold one unit vector, called normal. Fit the boundary again.")
        if G and (header.model_digest != G.digest() or len(normal) != {"z": G.z_dim, "w": G.w_dim}[header.space]):
            raise UserError(
                f"The boundary in {origin} belongs to another model. "
                "Run `hp directions --method interfacegan` on this one."
            )
        return cls(normal.to(G.device) if G else normal, header)

    def ws(self, G: Generator, z: Tensor, c: Tensor | None, distance: Tensor, truncation: float = 1.0) -> Tensor:
        """Each latent moved by its `distance` [N] along the normal."""
        offsets = distance[:, None] * self.normal
        if self.header.space == "z":
            return G.mapping(z + offsets, c, truncation)
        return G.mapping(z, c, truncation) + offsets[:, None]

    def path(self, G: Generator, draws: Draws, reach: float) -> paths.Path:
        """From G(z - reach n) at position 0 to G(z + reach n) at 1."""
        return lambda t: G.synthesis(self.ws(G, draws.z, draws.c, reach * (2 * t - 1)), draws.noise)
