import runpy
from pathlib import Path

# These tests share the helpers of PyTorch's, and so need the same surroundings.
runpy.run_path(str(Path(__file__).parents[1] / "torch" / "conftest.py"))
