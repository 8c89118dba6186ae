"""The command that lists and fetches judges' weights."""

from flows.cli import console
from flows.cli.options import DEFAULTS, Common


def weights(*judges: str, common: Common = DEFAULTS) -> None:
    """List the judges and their weights. With names, download and verify those, into --weights if it is given.

    Parameters
    ----------
    judges
        The judges whose weights to fetch.
    """
    from hp_core.judges.judge import CATALOGUE

    folder = common.runtime().weights
    for file in [file for name in judges for file in CATALOGUE[name].weights]:
        if folder:
            file.copy_into(folder)
        console.out.print(f"Verified {file.path(folder)}")
    for name in () if judges else CATALOGUE:
        entry = CATALOGUE[name]
        console.out.print(f"{name}: {entry.role} judge; input {entry.preprocessing}", style="bold")
        for file in entry.weights:
            console.out.print(f"  {file.file}: {file.find(folder) or 'not on this machine'}")
            console.out.print(f"    source   {file.url}\n    sha256   {file.sha256}\n    licence  {file.licence}")
