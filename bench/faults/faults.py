"""How soon the last surviving rank learns of a fault of rank 2, and what waiting costs."""

import argparse
import signal
import time
from pathlib import Path

from scripted_job import ScriptedJob

SIZE, FAULTY_RANK, OTHERS = 4, 2, (0, 1, 3)
TIMEOUT, LATENESS, ANSWER_TIMEOUT = 5, 3, 15
# What the others call, and what rank 2 does. A rank that only sent learns at its next call.
SCENARIOS: dict[str, tuple[str, str | signal.Signals]] = {
    "killed": ("allreduce", signal.SIGKILL),
    "exits early": ("allreduce", "exit"),
    "stopped": ("allreduce", signal.SIGSTOP),
    "other collective": ("allreduce", "broadcast 2; allreduce"),
    "other root": ("broadcast 0; allreduce", "broadcast 2; allreduce"),
    "other count": ("allreduce", "allreduce 600"),
    "other type": ("allreduce", "allreduce 1000 int32"),
    "other operator": ("allreduce", "allreduce 1000 float32 max"),
    "3 s late": ("allreduce", "allreduce"),
}


def outcome(job: ScriptedJob, scenario: str) -> str:
    call, action = SCENARIOS[scenario]
    if action == signal.SIGSTOP:
        job.ranks[FAULTY_RANK].send_signal(signal.SIGSTOP)
    job.send(OTHERS, call)
    time.sleep(LATENESS if scenario == "3 s late" else 0.01)
    moment = time.monotonic()
    if isinstance(action, str):
        job.send([FAULTY_RANK], action)
    else:
        job.ranks[FAULTY_RANK].send_signal(action)
    answers = [answer for answer in job.answers(OTHERS, ANSWER_TIMEOUT) if answer]
    if len(answers) < len(OTHERS):
        has_crashed = any(job.ranks[rank].poll() is not None for rank in OTHERS)
        return "a crash" if has_crashed else f"nothing for {ANSWER_TIMEOUT} s"
    if scenario == "3 s late" and all(answer.result == SIZE for answer in answers):
        return f"{max(a.processor_time / (a.ended - a.began) for a in answers):.1%} of a core"
    if not all(answer.error for answer in answers):
        return "no error"
    is_named = all(f"rank {FAULTY_RANK}" in (answer.error or "") for answer in answers)
    delay = max(answer.ended for answer in answers) - moment
    return f"{'named' if is_named else 'unnamed'} after {delay * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument(
        "columns",
        nargs="*",
        default=["native:shm", "native:tcp", "native:ofi", "tutti:shm", "tutti:tcp", "gloo"],
        help="native:TRANSPORT; or, through PyTorch, tutti:TRANSPORT and gloo",
    )
    arguments = parser.parse_args()
    print(f"| Rank {FAULTY_RANK} of {SIZE} | {' | '.join(arguments.columns)} |")
    print("|---" * (len(arguments.columns) + 1) + "|")
    for scenario in SCENARIOS:
        outcomes = []
        for column in arguments.columns:
            interface, _, transport = column.partition(":")
            if interface == "native":
                interface = str(arguments.build.resolve() / "lib/libtutti.so")
            with ScriptedJob(interface, SIZE, transport or "auto", TIMEOUT) as job:
                outcomes.append(outcome(job, scenario))
        print(f"| {scenario} | {' | '.join(outcomes)} |", flush=True)


if __name__ == "__main__":
    main()
