"""The Markdown of the page: the markers around each section's figures, and tables."""

import re
from collections.abc import Iterable, Sequence

from peers import Failure

START = "<!-- figures: {} -->"
END = "<!-- end of figures -->"
MARKER = re.compile(f"^({START.format('.*')}|{END})$", re.MULTILINE)


def find_block(page: str, name: str) -> tuple[int, int]:
    """The offsets of the text between the section's markers."""
    start = START.format(name)
    starts = [marker for marker in MARKER.finditer(page) if marker[0] == start]
    if len(starts) != 1:
        raise Failure(f"the page must have the line {start} once, and has it {len(starts)} times")
    following = MARKER.search(page, starts[0].end())
    if following is None or following[0] != END:
        raise Failure(f"the page lacks the line {END} after {start}")
    return starts[0].end(), following.start()


def replace_block(page: str, name: str, text: str) -> str:
    start, end = find_block(page, name)
    return f"{page[:start]}\n\n{text.strip()}\n\n{page[end:]}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Short rows are filled with empty columns."""
    lines = [f"| {' | '.join([*row, *[''] * (len(header) - len(row))])} |" for row in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def number(value: float) -> str:
    """Three digits, or all those before the point."""
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"
