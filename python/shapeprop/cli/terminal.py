"""Printing. Names, paths and messages come from users and their files, so they stay text."""

import errno
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# A file or a pipe gets whole lines, so that grep finds them.
_UNWRAPPED_WIDTH = 1 << 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "the reader has gone")


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED_WIDTH
    return _Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """`text` on one line, with an escape for each character that is not printable."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    console().print(plain(text), soft_wrap=True)


def tell(level: str, message: str) -> None:
    """Print an "error" or a "warning", which may have several lines, to standard error."""
    label = (f"{level}: ", "bold red" if level == "error" else "bold yellow")
    body = "\n".join(map(plain, message.split("\n")))
    console(stderr=True).print(Text.assemble(label, body), soft_wrap=True)


def section(title: str, rows: Iterable[Sequence[str]]) -> None:
    """Print aligned rows below a title, or nothing if there are none."""
    cells = [[plain(cell) for cell in row] for row in rows]
    if not cells:
        return
    # An empty last column would make rich wrap the others.
    while len(cells[0]) > 1 and not any(row[-1] for row in cells):
        cells = [row[:-1] for row in cells]
    table = Table.grid(padding=(0, 2))
    for _ in cells[0]:
        table.add_column(overflow="fold")
    for row in cells:
        table.add_row(*row)
    out = console()
    out.print(plain(title), style="bold", soft_wrap=True)
    with out.capture() as capture:
        out.print(Padding.indent(table, 2))
    print(*map(str.rstrip, capture.get().splitlines()), sep="\n")
