"""Each folder includes only its own headers and those that its row in docs/architecture.md allows."""

import os
import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

C_HEADER = "include/tutti/tutti.h"


def layer_of(path):
    if path.parts[0] == "adapters":
        return "/".join(path.parts[:2])
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def documented_layers():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\S+/)` \|.*\|(.*)\|$", page, re.MULTILINE)
    layers = [layer_of(Path(folder)) for folder, _ in rows]
    may_use = {}
    for place, (_, text) in enumerate(rows):
        named = {name.strip() for name in text.split(",")} - {"", "nothing"}
        below = {layer for layer in layers[place + 1 :] if not layer.startswith("adapters")}
        may_use[layers[place]] = named - {"all below"} | (below if "all below" in named else set())
    return may_use


MAY_USE = documented_layers()


def included_by(root, source):
    """The project's own files among those that a source includes, however it spells them."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.MULTILINE):
        for folder in (source.parent, root / "src", root / "include", root / "adapters/oneccl/include", root):
            if (folder / name).is_file():
                yield Path(os.path.relpath(folder / name, root))
                break


def faults(root):
    found = []
    for top in ("adapters", "cli", "include", "src"):
        for source in sorted((root / top).rglob("*")):
            if source.suffix not in (".c", ".cpp", ".cu", ".h", ".hpp"):
                continue
            path = source.relative_to(root)
            layer = layer_of(path)
            if layer not in MAY_USE:
                found.append(f"{path} is in no layer")
                continue
            for header in included_by(root, source):
                if not {layer_of(header), str(header)} & (MAY_USE[layer] | {layer}):
                    found.append(f"{path} may not include {header}")
    return found


def faults_in(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        return faults(Path(folder))


class Layering(unittest.TestCase):
    maxDiff = None

    def test_the_project_keeps_its_layers(self):
        self.assertIn(Path("src/base/types.hpp"), included_by(ROOT, ROOT / "src/kernels/kernels.hpp"))
        self.assertEqual(faults(ROOT), [])

    def test_the_table_points_only_downwards(self):
        layers = list(MAY_USE)
        self.assertEqual(MAY_USE["transport"], {"memory", "topology", "net", "base"})
        for place, layer in enumerate(layers):
            self.assertLessEqual(MAY_USE[layer] - {C_HEADER}, set(layers[place + 1 :]), layer)

    def test_an_upward_include_is_found_in_any_spelling(self):
        for spelling in ('"engine/plan.hpp"', "<engine/plan.hpp>", '"../engine/plan.hpp"'):
            files = {"src/engine/plan.hpp": "", "src/base/a.cpp": f"#include {spelling}"}
            self.assertEqual(faults_in(files), ["src/base/a.cpp may not include src/engine/plan.hpp"])

    def test_api_may_use_only_the_c_header(self):
        files = {
            C_HEADER: "",
            "include/tutti/tutti.hpp": "",
            "src/api/a.cpp": "#include <tutti/tutti.h>\n#include <tutti/tutti.hpp>",
        }
        self.assertEqual(faults_in(files), ["src/api/a.cpp may not include include/tutti/tutti.hpp"])

    def test_oneccls_header_is_its_adapters_alone(self):
        header = "adapters/oneccl/include/oneapi/ccl.hpp"
        users = dict.fromkeys(("adapters/oneccl/a.cpp", "adapters/mpi/a.cpp"), '#include "oneapi/ccl.hpp"')
        self.assertEqual(faults_in({header: "", **users}), [f"adapters/mpi/a.cpp may not include {header}"])

    def test_a_new_folder_must_join_the_table(self):
        self.assertEqual(faults_in({"src/misc/a.cpp": ""}), ["src/misc/a.cpp is in no layer"])


if __name__ == "__main__":
    unittest.main()
