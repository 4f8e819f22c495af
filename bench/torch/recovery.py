"""Times how long a group takes from the kill of a rank to its next allreduce, with a newcomer in its place.

scripts/testnet --hosts 4 --rate 10gbit -- python recovery.py

Each host forks its workers. A further process on the first host holds the store, kills a worker once a
newcomer waits, and then posts the new list of members. The kill comes between two calls. That is Gloo's
best case: in the midst of a call only the neighbours of the dead rank notice, and the others wait out their
timeout.
"""

import argparse
import itertools
import multiprocessing
import os
import signal
import statistics
import time
from datetime import timedelta

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--ranks", type=int, default=8)
parser.add_argument("--rounds", type=int, default=8, help="kills in each of two turns of each backend")
arguments = parser.parse_args()

HOST, HOSTS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
TIMEOUT = timedelta(seconds=30)
TURNS = ("gloo", "tutti", "tutti", "gloo")
fork = multiprocessing.get_context("fork")


def open_store(is_master: bool = False) -> dist.Store:
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return dist.TCPStore(*address, is_master=is_master, timeout=TIMEOUT, wait_for_workers=False)


def work(backend: str, name: str, first_epoch: int) -> None:
    store = open_store()
    size = arguments.ranks
    # Gloo tells processes apart by the ranks that they start with.
    options = {"rank": int(name), "world_size": 10_000, "timeout": TIMEOUT, "enable_reconfigure": True}
    dist.init_process_group(backend, store=dist.PrefixStore("group", store), **options)
    store.set(f"waiting/{name}", f"{os.getpid()} {dist._get_reconfigure_handle()}")
    for epoch in itertools.count(first_epoch):
        names = store.get(f"members/{epoch}").decode().split()
        # A handle of Gloo's changes with each reconfigure.
        records = store.multi_get([f"waiting/{member}" for member in names])
        dist._reconfigure(epoch, [record.decode().partition(" ")[2] for record in records]).wait()
        tensor = torch.ones(1000)
        dist.all_reduce(tensor)
        ended = time.monotonic()
        # The others may still be at work on these cores.
        time.sleep(0.1)
        store.set(f"waiting/{name}", f"{os.getpid()} {dist._get_reconfigure_handle()}")
        store.set(f"ended/{epoch}/{name}", str(ended) if tensor.eq(size).all() else "wrong")


def coordinate() -> None:
    store = open_store(is_master=True)
    epochs, numbers = itertools.count(), itertools.count()
    orders = [itertools.count() for _ in range(HOSTS)]

    def start_worker(backend: str, rank: int, epoch: int) -> str:
        host, name = rank * HOSTS // arguments.ranks, str(next(numbers))
        store.set(f"order/{host}/{next(orders[host])}", f"{backend} {name} {epoch}")
        store.wait([f"waiting/{name}"])
        return name

    def kill(name: str) -> float:
        process = int(store.get(f"waiting/{name}").split()[0])
        os.kill(process, signal.SIGKILL)
        return time.monotonic()

    def change_to(epoch: int, names: list[str]) -> float:
        store.set(f"members/{epoch}", " ".join(names))
        return max(map(float, store.multi_get([f"ended/{epoch}/{name}" for name in names])))

    times: dict[str, list[float]] = {backend: [] for backend in TURNS}
    for backend in TURNS:
        epoch = next(epochs)
        names = [start_worker(backend, rank, epoch) for rank in range(arguments.ranks)]
        change_to(epoch, names)
        for turn in range(arguments.rounds):
            epoch, rank = next(epochs), turn * 3 % arguments.ranks
            newcomer = start_worker(backend, rank, epoch)
            time.sleep(0.2)
            killed = kill(names[rank])
            names[rank] = newcomer
            times[backend].append(change_to(epoch, names) - killed)
        for name in names:
            kill(name)
    for backend, seconds in times.items():
        low, middle, high = (1e3 * summary(seconds) for summary in (min, statistics.median, max))
        print(f"{backend}: {middle:.1f} ms ({low:.1f} to {high:.1f})", flush=True)
    for host in range(HOSTS):
        store.set(f"order/{host}/{next(orders[host])}", "")
    store.wait([f"left/{host}" for host in range(HOSTS)])


torch.set_num_threads(1)
if HOST == 0:
    fork.Process(target=coordinate).start()
own_store = open_store()
for number in itertools.count():
    if not (order := own_store.get(f"order/{HOST}/{number}").decode().split()):
        break
    fork.Process(target=work, args=(order[0], order[1], int(order[2])), daemon=True).start()
own_store.set(f"left/{HOST}", "")
