#!/usr/bin/env python3
"""time-checkpoint.py FILES ROUNDS: fills the current directory, and times checkpoints of it."""
import os
import statistics
import sys
import time

COMMANDS = {
    "find": ["find", ".", "-printf", "%s %C@\\n"],
    "start without": ["sjail", "-q", "true"],
    "start with": ["sjail", "-q", "--checkpoint", "true"],
}


def measure(argv):
    """Seconds on the clock, seconds of CPU, and the largest process in MiB."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(argv[0], argv, os.environ, file_actions=quiet), 0)
    if status:
        sys.exit(f"failed: {argv}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def show(name, figures):
    print("  {:14}{:7.3f} s {:7.3f} s of CPU {:5.0f} MiB".format(name, *figures), flush=True)


files, rounds = int(sys.argv[1]), int(sys.argv[2])
for number in range(files):
    directory = f"{number // 10000}/{number // 100 % 100}"
    if number % 100 == 0:
        os.makedirs(directory, exist_ok=True)
    if not os.path.exists(f"{directory}/file-{number}"):
        with open(f"{directory}/file-{number}", "w") as file:
            print(number, file=file)
time.sleep(2)  # a file that has only just changed is read again

print(f"{files} files")
show("first", measure(COMMANDS["start with"]))
runs = [[measure(argv) for argv in COMMANDS.values()] for _ in range(rounds)]
medians = [[statistics.median(column) for column in zip(*rows)] for rows in zip(*runs)]
for name, figures in zip(COMMANDS, medians):
    show(name, figures)
find, plain, checked = medians
print("  a checkpoint is {:.2f}x find, and {:.2f}x in CPU (at most 1.5x)".format(
    *((checked[i] - plain[i]) / find[i] for i in (0, 1))))
show("--diff", measure(["sjail", "-q", "--diff"]))
