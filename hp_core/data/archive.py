"""A prepared dataset as one zip in NVIDIA's layout, which carries its crop and labels to any command."""

import json
from io import BytesIO
from typing import ClassVar
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import Image

from hp_core.data.dataset import Dataset
from hp_core.data.image_files import NVIDIA_LABELS
from hp_core.steps.job import Job
from hp_core.steps.step import Stage, Step

ARCHIVE_FILE = "dataset.zip"


class Archive(Step):
    kind: ClassVar[str] = "archive"
    stage: ClassVar[Stage] = "prepare"

    data: Dataset
    class_names: tuple[str, ...] = ()

    def run(self, job: Job) -> None:
        pixels = self.data.open(job)
        with ZipFile(job.out / ARCHIVE_FILE, "w") as archive:
            for batch in job.batches(0, len(pixels), 16):
                for index, image in zip(batch, pixels.take(np.array(batch)), strict=True):
                    _add(archive, _name(index), _png(image))
            pairs = [(_name(index), label) for index, label in enumerate(pixels.labels.tolist())]
            ours = {"protocol": self.data.protocol, "classes": self.class_names}
            record = {"labels": pairs if self.data.classes else None, "hp": ours}
            _add(archive, NVIDIA_LABELS, json.dumps(record).encode())


def _name(index: int) -> str:
    return f"{index // 1000:05d}/img{index:08d}.png"


def _png(image: np.ndarray) -> bytes:
    buffer = BytesIO()
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _add(archive: ZipFile, name: str, content: bytes) -> None:
    member = ZipInfo(name)  # with a fixed date, so that the same pixels give the same file
    member.external_attr = 0o644 << 16
    archive.writestr(member, content)
