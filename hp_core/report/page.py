"""The step that writes `results.csv`, the tables and `report.html`."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import jinja2
import numpy as np
import pandas as pd

from hp_core.report import figures, tables
from hp_core.report.layout import Exhibit, Panel, Plate, Section
from hp_core.sampling.sheets import read_pixels
from hp_core.steps.job import Job
from hp_core.steps.runtime import Runtime
from hp_core.steps.step import Stage, Step
from hp_core.training.loop import HISTORY_FILE

GRID_COLUMNS = 8
HIGHER_IS_BETTER = ("attribute_correlation", "precision", "recall", "ps", "diversity", "accuracy")
NEITHER_IS_BETTER = ("compactness", "sum_")
"""How the metrics' names begin."""


@dataclass(frozen=True)
class Control:
    """The direction that controls one attribute, across samples."""

    attribute: str
    direction: str
    picture: str


@dataclass(frozen=True)
class ArmView:
    name: str
    recipe: str
    samples: str
    strength: float
    sheets: dict[str, str]
    controls: list[Control]
    heat_maps: dict[str, str]
    purity: float | None


@dataclass(frozen=True)
class SectionView:
    section: Section
    seeds: int
    table: pd.DataFrame
    protocols: pd.DataFrame
    caveats: list[str]
    reals: str | None
    arms: list[ArmView]
    losses: str | None
    plates: list[tuple[Plate, list[Panel]]]


class Report(Step):
    kind: ClassVar[str] = "report"
    stage: ClassVar[Stage] = "report"

    name: str
    scale: str | None
    sections: tuple[Section, ...]

    def results(self, runtime: Runtime) -> pd.DataFrame:
        return tables.results((cell for section in self.sections for cell in section.cells), runtime)

    def run(self, job: Job) -> None:
        frame = self.results(job.runtime)
        tables.write_csv(frame[tables.COLUMNS], job.out / "results.csv")
        views = []
        for section in self.sections:
            scores = frame[frame["study"] == section.name]
            tables.write_csv(tables.wide(scores), job.out / "tables" / f"{section.name}.csv")
            if len(matrices := tables.attribute_matrices(scores)):
                tables.write_csv(matrices, job.out / "tables" / f"{section.name}-attributes.csv")
            if len(pairs := tables.domain_pairs(scores)):
                tables.write_csv(pairs, job.out / "tables" / f"{section.name}-pairs.csv")
            views.append(_section_view(section, scores, job))
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
        )
        page = templates.get_template("page.html").render(report=self, views=views, version=version("hp"), arrow=_arrow)
        (job.out / "report.html").write_text(page, encoding="utf-8")


def _arrow(metric: str) -> str:
    if metric.startswith(NEITHER_IS_BETTER):
        return ""
    return "↑" if metric.startswith(HIGHER_IS_BETTER) or metric.endswith("_cosine") else "↓"


def _section_view(section: Section, scores: pd.DataFrame, job: Job) -> SectionView:
    histories = {e.cell.arm: pd.read_csv(job.fetch(e.trained) / HISTORY_FILE) for e in section.exhibits if e.trained}
    histories = {arm: history for arm, history in histories.items() if len(history)}
    stored = np.load(job.fetch(section.data.shards[0]) / "images.npy", mmap_mode="r")
    shown = len(section.exhibits[0].samples.seeds) if section.exhibits else 0
    reals = stored[np.linspace(0, len(stored) - 1, shown).astype(int)]
    return SectionView(
        section=section,
        seeds=scores["seed"].nunique(),
        table=tables.readable(scores),
        protocols=tables.shared_protocols(scores)[["metric", "samples", "judge", "protocol"]].drop_duplicates(),
        caveats=tables.caveats(scores),
        reals=_grid(reals) if shown else None,
        arms=[_arm_view(exhibit, job) for exhibit in section.exhibits],
        losses=figures.loss_curves(histories) if histories else None,
        plates=[(plate, plate.panels(scores, job)) for plate in section.plates],
    )


def _arm_view(exhibit: Exhibit, job: Job) -> ArmView:
    samples, traversal = exhibit.samples, exhibit.traversal
    images = np.stack([read_pixels(job.fetch(samples) / samples.file(seed)) for seed in samples.seeds])
    sheets = [traversal.tiles(job.fetch(traversal), seed) for seed in traversal.seeds]
    matrix = tables.attribute_matrices(tables.results([exhibit.cell], job.runtime))
    diagonal = matrix[matrix["target"] == matrix["attribute"]]
    controls = [
        Control(
            attribute,
            f"{layer}, direction {number}",
            figures.grid(np.stack([tiles[layer][number, ::sign] for tiles in sheets])),
        )
        for attribute, layer, number, sign in diagonal[["target", "layer", "direction", "sign"]].to_numpy()
    ]
    return ArmView(
        name=exhibit.cell.arm,
        recipe=exhibit.recipe,
        samples=_grid(images),
        strength=traversal.strength,
        sheets={layer: figures.grid(tiles) for layer, tiles in sheets[0].items()},
        controls=controls,
        heat_maps={column: figures.heat_map(matrix, column) for column in ("r", "share") if len(matrix)},
        purity=diagonal["share"].mean() if len(matrix) else None,
    )


def _grid(images: np.ndarray) -> str:
    return figures.grid(images.reshape(-1, GRID_COLUMNS, *images.shape[1:]))
