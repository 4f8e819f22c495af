"""Compiles tutti's backend for the installed PyTorch now, for machines that have no compiler."""

import argparse
import os
import sys

from tutti import PREFIX
from tutti.torch import shim


def main() -> None:
    parser = argparse.ArgumentParser(prog=shim.BUILD_AHEAD, description=__doc__)
    parser.add_argument("options", nargs="*", help="for the compiler, after --")
    options = parser.parse_args().options
    # Inside the package, it goes wherever the environment goes.
    folder = PREFIX / "lib" if os.access(PREFIX / "lib", os.W_OK) else shim.cache()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / shim.file_name()
        print(path if path.exists() else shim.build(folder, options))
    except (shim.BuildError, OSError) as error:
        sys.exit(f"tutti: {error}")


if __name__ == "__main__":
    main()
