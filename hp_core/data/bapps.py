"""The two-alternative judgements of BAPPS (Zhang et al., CVPR 2018): folders `ref`, `p0`, `p1` and `judge`."""

import io
import re

import numpy as np

from hp_core.data.image_files import ImageFiles
from hp_core.data.labels import Labels
from hp_core.errors import UserError
from hp_core.steps.folders import Tree

ROLES = ("ref", "p0", "p1")
VOTES = tuple(f"{share}% for p1" for share in range(101))
"""The names of the labels. Each image of a triplet has the share of people who found p1 the closer to ref."""

_JUDGEMENT = re.compile(r"(.*/|)judge/([^/]+)\.npy")
_IMAGE = re.compile(r"(.*/|)(ref|p0|p1)/([^/]+)\.png")
_MAX_JUDGEMENT_BYTES = 4096


def is_bapps(tree: Tree) -> bool:
    return any(map(_JUDGEMENT.fullmatch, tree.names)) and any(map(_IMAGE.fullmatch, tree.names))


def triplets(tree: Tree) -> ImageFiles:
    """The images in threes: ref, p0, p1."""
    found = {(match[1], match[2]) for match in map(_JUDGEMENT.fullmatch, tree.names) if match}
    found |= {(match[1], match[3]) for match in map(_IMAGE.fullmatch, tree.names) if match}
    names = [f"{folder}{role}/{stem}.png" for folder, stem in sorted(found) for role in ROLES]
    judgements = [f"{folder}judge/{stem}.npy" for folder, stem in sorted(found)]
    if missing := {*names, *judgements} - set(tree.names):
        raise UserError(
            f"{tree.shown(min(missing))} is missing from its BAPPS triplet. Restore it, or remove the rest."
        )
    votes = np.repeat([_percent(tree, name) for name in judgements], len(ROLES))
    subsets = ", ".join(sorted({folder.rstrip("/") or "." for folder, _ in found}))
    notes = [f"Read {len(found):,} BAPPS triplets from {subsets}."]
    return ImageFiles(
        tree=tree, names=names, labels=Labels(votes, VOTES), notes=notes, stamp=tree.stamp, remote=tree.remote
    )


def _percent(tree: Tree, name: str) -> int:
    try:
        share = float(np.load(io.BytesIO(tree.read(name, _MAX_JUDGEMENT_BYTES))).item())
    except (ValueError, TypeError, AttributeError, EOFError, MemoryError):
        share = np.nan
    if not 0 <= share <= 1:
        raise UserError(f"{tree.shown(name)} must hold one number from 0 to 1: the share of votes for p1.")
    return round(100 * share)
