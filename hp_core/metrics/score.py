"""The last step of every metric, and what it writes."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, JsonValue

from hp_core.spec import Spec
from hp_core.steps.job import Job
from hp_core.steps.step import Stage, Step

SCORE_FILE = "score.json"


class Result(Spec):
    metric: str
    value: float
    stderr: float | None = None
    """From sampling alone, where the metric has an estimate of it."""
    samples: int
    judge: str
    protocol: str
    """Everything else that two results must share to be compared."""
    caveat: str | None = None
    detail: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Result":
        return cls.model_validate_json((folder / SCORE_FILE).read_bytes())


class Score(Step):
    stage: ClassVar[Stage] = "score"

    @abstractmethod
    def result(self, job: Job) -> Result: ...

    @property
    def title(self) -> str:
        return "score"

    def run(self, job: Job) -> None:
        (job.out / SCORE_FILE).write_text(self.result(job).model_dump_json(indent=1), encoding="utf-8")


def protocol(*parts: str, **settings: Any) -> str:
    """`key=value;key=value`, after the parts that are already in that form."""
    written = (f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items())
    return ";".join([*parts, *written])
