"""Outside files, which enter keys by content and never by path."""

from pathlib import Path
from typing import Self

from pydantic import Field

from hp_core.errors import UserError
from hp_core.spec import Spec
from hp_core.steps.files import file_digest
from hp_core.steps.runtime import absolute


class Source(Spec):
    """One file of the user's."""

    location: str = Field(exclude=True)
    digest: str

    @classmethod
    def of(cls, location: str) -> Self:
        location = absolute(location)
        return cls(location=location, digest=file_digest(local_copy(location)))

    def path(self) -> Path:
        """The file on this machine, still with the content that the key was made from."""
        path = local_copy(self.location)
        if file_digest(path) != self.digest:
            raise UserError(f"{self.location} changed while the run was under way. Run the command again.")
        return path


def local_copy(location: str) -> Path:
    path = Path(absolute(location))
    if not path.is_file():
        raise UserError(f"{location} {'is a folder, not a file' if path.is_dir() else 'does not exist'}.")
    return path
