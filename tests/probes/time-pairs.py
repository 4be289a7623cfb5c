#!/usr/bin/env python3
"""time-pairs.py [--requests] RUNS COMMAND [RUNS COMMAND]...

Runs each command outside and in one running jail by turns, and prints the two medians and their
ratio. With --requests, prints instead how many requests slurmctld got from one run of each.
"""
import os
import re
import shlex
import statistics
import subprocess
import sys
import time


def work():
    """Times each line of stdin as a command, without a shell."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    for line in sys.stdin:
        argv = shlex.split(line)
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawnp(argv[0], argv, os.environ, file_actions=quiet), 0)
        if status:
            sys.exit(f"failed: {line}")
        print(time.perf_counter() - start, flush=True)


def run(worker, command):
    print(command, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def requests_so_far():
    report = subprocess.check_output(["sdiag"], text=True)
    return int(re.search(rf"\(\s*{os.getuid()}\) count:(\d+)", report)[1])


def count(worker, command):
    first, second = requests_so_far(), requests_so_far()
    run(worker, command)
    return requests_so_far() - second - (second - first)


def compare(workers, runs, command):
    times = {worker: [] for worker in workers}
    for turn in range(runs):
        for worker in workers[::-1] if turn % 2 else workers:
            times[worker].append(run(worker, command))
    plain, jailed = (statistics.median(times[worker]) * 1000 for worker in workers)
    return f"{plain:9.1f} ms {jailed:9.1f} ms {jailed / plain:6.2f}x"


def main(args):
    counting = args[0] == "--requests"
    args = args[counting:]
    workers = [subprocess.Popen(prefix + [sys.argv[0], "--work"], text=True,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE)
               for prefix in ([], ["sjail", "--quiet"])]
    for runs, command in zip(args[::2], args[1::2]):
        for worker in workers:
            run(worker, command)
        if counting:
            figures = " ".join(f"{count(worker, command):12}" for worker in workers)
        else:
            figures = compare(workers, int(runs), command)
        print(f"{command:48} {figures}", flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    work() if sys.argv[1:] == ["--work"] else main(sys.argv[1:])
