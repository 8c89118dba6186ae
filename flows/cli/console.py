"""Terminal output. Results go to standard output, and the rest to standard error. No text is read as markup."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def complain(message: str) -> None:
    err.print(f"hp: {message}", style="red")


def show(frame: "pd.DataFrame", title: str | None = None) -> None:
    """Print a frame of text cells."""
    table = Table(title=title, title_justify="left")
    for position, column in enumerate(frame.columns):
        table.add_column(str(column), justify="right" if position else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(str, row))
    out.print(table, soft_wrap=False, width=None if out.is_terminal else 200, crop=False)
