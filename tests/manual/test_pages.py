"""What can be checked by reading the manual: its links, its quoted code, and its lists of options."""

import os
import re
import subprocess
import unittest
from pathlib import Path

from listings import FENCE, LISTINGS, PAGES, ROOT

TUTTI = Path(os.environ["BUILD"], "bin/tutti")
# Other tests compile and run each of these.
RUN_ELSEWHERE = (
    "examples/**/*.*",
    "adapters/oneccl/examples/**/*.cpp",
    "src/algorithms/ring.cpp",
    "tests/algorithms/example_test.cpp",
    "tests/project/consumer/CMakeLists.txt",
)


def prose(page):
    return FENCE.sub("", page.read_text())


def statements(code):
    bare = re.sub(r"(?m)(//|(^| )# ).*$", "", code)
    return [piece for piece in (re.sub(r"\s", "", piece) for piece in re.split(r"[;\n]", bare)) if piece]


def is_quoted(listing, source):
    whole, place = "".join(statements(source)), 0
    return all((place := whole.find(statement, place)) >= 0 for statement in statements(listing))


def tutti(*words):
    return subprocess.check_output([TUTTI, *words], text=True)


class Pages(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose(page))):
                target = page.parent / path if path else page
                self.assertTrue(target.exists(), f"{page.name}: {path}")
                headings = re.findall(r"(?m)^#+ (.*)", prose(target)) if anchor else [""]
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                self.assertEqual(anchors.count(anchor), 1, f"{page.name}: {path}#{anchor}")

    def test_the_readme_leads_to_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"(docs/{page.name})", PAGES[0].read_text())

    def test_code_is_quoted_from_files_that_the_tests_run(self):
        paths = [path for pattern in RUN_ELSEWHERE for path in ROOT.glob(pattern) if path.suffix != ".pyc"]
        sources = [path.read_text() for path in paths]
        self.assertFalse(any(is_quoted("world.allreduce(nothing);", source) for source in sources))
        # test_examples.py runs the first two kinds, and the third is output.
        for listing in (one for one in LISTINGS if one.language not in ("sh", "ini", "text")):
            self.assertTrue(any(is_quoted(listing.text, source) for source in sources), listing)


class Help(unittest.TestCase):
    def test_the_version_is_the_headers(self):
        numbers = re.findall(r"#define TUTTI_VERSION_\w+ (\d+)", (ROOT / "include/tutti/tutti.h").read_text())
        self.assertEqual(tutti("--version"), f"tutti {'.'.join(numbers)}\n")

    def test_each_command_has_the_options_of_its_section(self):
        manual = "".join(page.read_text() for page in PAGES) + "\n## "
        commands = re.findall(r"(?m)^  ([a-z]+) ", tutti("--help"))
        self.assertCountEqual(commands, re.findall(r"(?m)^## tutti (\w+)$", manual))
        for command in commands:
            with self.subTest(command):
                text = tutti(command, "--help")
                self.assertIn(f"Usage: tutti {command} ", text)
                offered = set(re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", text)) - {"--help"}
                section = re.search(rf"(?ms)^## tutti {command}$(.*?)^#{{1,2}} ", manual)[1]
                self.assertLessEqual(offered, set(re.findall(r"--[\w-]+", section)))
                cells = " ".join(re.findall(r"(?m)^\| (`-.*?) \|", section))
                self.assertLessEqual(set(re.findall(r"--[\w-]+", cells)), offered)
