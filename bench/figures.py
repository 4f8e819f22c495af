"""Measures the figures of docs/performance.md on this machine, and writes them into that page.

Each section replaces the text between its markers, and its pictures. A section that cannot run says why and
keeps its old text; the exit status is then 1. All sections together take hours, and need an idle machine.
--resume goes on after an interruption.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parent / folder) for folder in ("network", "versus")]

from peers import REPOSITORY, Failure
from sections import SECTIONS, Context
from sections.page import find_block, replace_block
from versus import processor, usable_cores

DOCS = REPOSITORY / "docs"
PAGE = DOCS / "performance.md"
PRODUCT = ["CMakeLists.txt", "adapters", "cli", "cmake", "include", "python", "src"]


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<17}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"sections:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--build", type=Path, default="build/release", help="the folder that holds bin/ and lib/")
    add("--only", nargs="+", choices=SECTIONS, metavar="SECTION", help="measure only these sections")
    add("--resume", action="store_true", help="leave out sections that are from this commit and processor")
    add("--quick", action="store_true", help="take few samples, and write BUILD/figures/performance.md")
    add("--output", type=Path, metavar="FILE", help="write a copy of the page there, with images/ beside it")
    arguments = parser.parse_args()
    arguments.build = arguments.build.resolve()
    default = arguments.build / "figures" / PAGE.name if arguments.quick else PAGE
    arguments.output = (arguments.output or default).resolve()
    if arguments.quick and arguments.output.is_relative_to(DOCS):
        parser.error("the figures of --quick mean nothing, so it does not write into docs/")
    if not (arguments.build / "bin" / "tutti").exists():
        parser.error(f"{arguments.build}/bin/tutti does not exist: build tutti first, or give --build")
    return arguments


def commit(context: Context) -> str:
    """The latest that has changed what is measured, so that runs on different days can name the same."""
    git = ["git", "-C", str(REPOSITORY)]
    try:
        name = context.run([*git, "log", "-1", "--format=%h", "--", *PRODUCT]).strip()
        changes = context.run([*git, "status", "--porcelain", "--", *PRODUCT])
    except Failure:
        return "an unknown commit"
    return f"commit {name}" + (" with uncommitted changes" if changes else "")


def conditions(context: Context) -> str:
    line = f"Measured on {usable_cores()} cores of {processor()}, at {commit(context)}."
    return f"*{line}{' This was a quick run, so the figures mean nothing.' if context.quick else ''}*"


def renew(name: str, context: Context, caption: str, page: Path) -> None:
    """Changes the page and its pictures only once the whole section has been measured."""
    find_block(page.read_text(), name)
    shutil.rmtree(context.pictures, ignore_errors=True)
    context.pictures.mkdir(parents=True)
    blocks = SECTIONS[name](context)
    page.write_text(replace_block(page.read_text(), name, "\n\n".join([*blocks, caption])))
    shutil.copytree(context.pictures, page.parent / "images", dirs_exist_ok=True)


def main() -> None:
    arguments = parse_arguments()
    # The page gives figures for the default settings.
    for variable in [name for name in os.environ if name.startswith(("TUTTI_", "CCL_"))]:
        print(f"figures: ignoring {variable}", file=sys.stderr)
        del os.environ[variable]
    if arguments.output != PAGE and not (arguments.resume and arguments.output.exists()):
        arguments.output.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PAGE, arguments.output)
    context = Context(arguments.build, arguments.quick)
    caption = conditions(context)
    names = list(dict.fromkeys(arguments.only or SECTIONS))
    if arguments.resume:
        if "uncommitted" in caption or "unknown" in caption:
            sys.exit("figures: --resume needs a git checkout with no uncommitted changes to tutti itself")
        page = arguments.output.read_text()
        names = [name for name in names if caption not in page[slice(*find_block(page, name))]]
    failures = []
    for number, name in enumerate(names, 1):
        print(f"figures: {name}, section {number} of {len(names)}", file=sys.stderr)
        try:
            renew(name, context, caption, arguments.output)
        except (Failure, OSError) as failure:
            failures.append(f"figures: {name} keeps its old text: {failure}")
            print(failures[-1], file=sys.stderr)
    print(f"figures: renewed {len(names) - len(failures)} of {len(names)} sections in {arguments.output}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
