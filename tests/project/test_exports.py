"""libtutti.so exports the functions of tutti.h and nothing else: a host program may bring its own fmt."""

import os
import re
import subprocess
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
HEADER = HERE.parents[1] / "include/tutti/tutti.h"
# Only ever add to it: programs that have been linked need each of these.
PROMISED = set((HERE / "promised_symbols.txt").read_text().split())


def declared():
    code = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    return set(re.findall(r"\b(tutti_\w+)\(", code))


def exported(library="libtutti.so", which="--defined-only"):
    path = Path(os.environ["BUILD"], "lib", library)
    table = subprocess.check_output([os.environ["NM"], "--dynamic", which, path], text=True)
    symbols = (line.split()[-2:] for line in table.splitlines())
    # Kind A is the name of a symbol version.
    return {name.split("@")[0] for kind, name in symbols if kind != "A"}


class Exports(unittest.TestCase):
    def test_every_declared_function_is_exported(self):
        self.assertIn("tutti_allreduce", declared())
        self.assertEqual(declared() - exported(), set())

    def test_no_symbol_has_been_removed(self):
        self.assertEqual(PROMISED - exported(), set())

    def test_each_symbol_is_promised(self):
        self.assertEqual(exported() - PROMISED, set(), "add these to promised_symbols.txt")

    def test_nothing_else_is_exported(self):
        self.assertEqual(exported() - declared(), set())

    def test_openssl_is_neither_shown_to_a_program_nor_taken_from_it(self):
        self.assertEqual(exported("libtutti_openssl.so"), {"tutti_crypto_module"})
        cache = Path(os.environ["BUILD"], "CMakeCache.txt").read_text()
        if not re.search(r"TUTTI_CRYPTO_LIBRARY.*\.a$", cache, re.MULTILINE):
            self.skipTest("the build found no libcrypto.a")
        for library in ("libtutti.so", "libtutti_openssl.so"):
            needed = exported(library, "--undefined-only")
            self.assertIn("memcpy", needed)
            self.assertEqual([name for name in needed if re.match("SSL_|EVP_|OPENSSL_|BIO_", name)], [])


if __name__ == "__main__":
    unittest.main()
