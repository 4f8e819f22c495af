"""Runs a vLLM program on a host of the test network: vllm_on_test_hosts.py PROGRAM [ARGUMENT...]

Test hosts share /dev/shm. vLLM's AVX-512 builds would sum through that and never use the link, which real
hosts cannot do. This gives them Gloo, as vLLM does wherever it knows that its workers are apart.
"""

import runpy
import sys

from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator

if __name__ == "__main__":
    CpuCommunicator._all_group_ranks_share_shm_group_name = lambda _: False
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
