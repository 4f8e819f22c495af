"""Each folder includes only those that docs/architecture.md allows, and no modules include each other."""

import graphlib
import os
import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

C_HEADER = "include/tutti/tutti.h"
SEARCHED = ("src", "cli", "include", "adapters/oneccl/include", ".")


def layer_of(path):
    """Each folder of src is a layer, sub-folders too."""
    if path.parts[0] == "src":
        return "/".join(path.parts[1:-1])
    return "/".join(path.parts[:2]) if path.parts[0] == "adapters" else path.parts[0]


def documented_layers():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `(\S+/)` \|.*\|(.*)\|$", page, re.MULTILINE)
    layers = [layer_of(Path(folder, "file")) for folder, _ in rows]
    may_use = {}
    for place, (_, text) in enumerate(rows):
        below = [layer for layer in layers[place + 1 :] if not layer.startswith("adapters")]
        allowed = set()
        for name in {name.strip() for name in text.split(",")} - {"nothing"}:
            if name == "all below":
                allowed.update(below)
            elif name.startswith("from "):
                allowed.update(below[below.index(name.removeprefix("from ")) :])
            else:
                allowed.add(name)
        may_use[layers[place]] = allowed
    return may_use


MAY_USE = documented_layers()


def included_by(root, source):
    """The project's own files among those that a source includes, however it spells them."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.MULTILINE):
        for folder in (source.parent, *(root / searched for searched in SEARCHED)):
            if (folder / name).is_file():
                yield Path(os.path.relpath(folder / name, root))
                break


def module_of(path):
    """A header and its source file are one module."""
    return str(path if path.suffix == ".h" else path.with_suffix(""))


def faults(root):
    found = []
    modules = graphlib.TopologicalSorter()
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
                if module_of(header) != module_of(path):
                    modules.add(module_of(path), module_of(header))
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        found.append("these include each other: " + ", ".join(sorted(set(error.args[1]))))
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
        self.assertEqual(MAY_USE["bootstrap"], {"net", "settings", "base"})
        for place, layer in enumerate(layers):
            self.assertLessEqual(MAY_USE[layer] - {C_HEADER}, set(layers[place + 1 :]), layer)

    def test_an_upward_include_is_found_in_any_spelling(self):
        for spelling in ('"select/table.hpp"', "<select/table.hpp>", '"../select/table.hpp"'):
            files = {"src/select/table.hpp": "", "src/base/a.cpp": f"#include {spelling}"}
            self.assertEqual(faults_in(files), ["src/base/a.cpp may not include src/select/table.hpp"])

    def test_sub_folders_are_layers_too(self):
        header = "src/engine/collective/slice.hpp"
        user = "src/engine/fault/a.cpp"
        files = {header: "", user: '#include "engine/collective/slice.hpp"'}
        self.assertEqual(faults_in(files), [f"{user} may not include {header}"])

    def test_a_cycle_through_source_files_is_found(self):
        files = {
            "adapters/torch/a.hpp": "",
            "adapters/torch/a.cpp": '#include "a.hpp"\n#include "b.hpp"',
            "adapters/torch/b.hpp": '#include "a.hpp"',
        }
        self.assertEqual(faults_in(files), ["these include each other: adapters/torch/a, adapters/torch/b"])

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
        for path in ("src/misc/a.cpp", "src/engine/misc/a.cpp"):
            self.assertEqual(faults_in({path: ""}), [f"{path} is in no layer"])


if __name__ == "__main__":
    unittest.main()
