"""tutti, a collective communication library. PyTorch finds its backend without this import."""

import sys
from pathlib import Path

# The package's folder is an installed prefix of tutti: bin, lib and include.
PREFIX = Path(__file__).parent

# For a PyTorch that was told not to load plug-ins by itself.
if hasattr(sys.modules.get("torch.distributed"), "Backend"):
    from _tutti_torch import register

    register()
