import os
import sys
from pathlib import Path

# Before torch loads: a forked rank cannot use its parent's thread pool.
os.environ["OMP_NUM_THREADS"] = "1"
# Only the ranks of gpus.py get the GPUs back.
if "CUDA_VISIBLE_DEVICES" in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES_OUTSIDE_TESTS"] = os.environ["CUDA_VISIBLE_DEVICES"]
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# The packages are installed uncompiled, and each rank would otherwise compile all of PyTorch again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
