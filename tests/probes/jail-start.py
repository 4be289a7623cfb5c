#!/usr/bin/python3
"""The measurements of tests/bench/start.sh. In an empty directory: jail-start.py ROUNDS.

With --quick after that, it leaves out the large project. With --idle PID, it looks at that sjail.
"""
import glob
import json
import os
import shutil
import statistics
import subprocess
import sys
import time

ROUNDS = int(sys.argv[1])
SJAIL, TRUE = shutil.which("sjail"), shutil.which("true")
FILES, IDLE_SECONDS = 100_000, 5


def bwrap_command():
    """The plan as bubblewrap's options. Unlike sjail it is given each file ready-made."""
    plan = json.loads(subprocess.check_output([SJAIL, "--dry-run", "--json"]))
    words, last = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent"], []
    for step in plan["mounts"]:
        path, access, source = step["path"], step["access"], step.get("source")
        if access in ("ro", "rw"):
            words += ["--ro-bind" if access == "ro" else "--bind", source or path, path]
        elif access == "link":
            words += ["--symlink", source, path]
        elif access in ("dev", "proc", "dir"):
            words += [f"--{access}", path]
        elif access == "tmpfs" or os.path.isdir(path):
            words += ["--tmpfs", path]
            last += [] if step["writable"] else ["--remount-ro", path]
        else:
            words += ["--ro-bind", "/etc/hostname", path]
    return words + last + ["--remount-ro", "/dev", "--remount-ro", "/", TRUE]


def minimal_bwrap_command():
    """The same namespaces, with the system read-only and the project writable."""
    words = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent"]
    for path in "/usr", "/etc", "/opt", "/sys":
        words += ["--ro-bind", path, path]
    for path in filter(os.path.islink, ("/bin", "/lib", "/lib64", "/sbin")):
        words += ["--symlink", os.readlink(path), path]
    return words + ["--proc", "/proc", "--dev", "/dev", "--bind", os.getcwd(), os.getcwd(), TRUE]


def medians(*commands):
    """In milliseconds. The commands take turns, so that a change in load meets them all."""
    times = [[] for _ in commands]
    for _ in range(ROUNDS + 5):
        for command, taken in zip(commands, times):
            start = time.perf_counter()
            _, status = os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)
            taken.append(time.perf_counter() - start)
            if status:
                sys.exit(f"{command[0]} failed")
    return [statistics.median(taken[5:]) * 1000 for taken in times]


def make_project(name, files):
    for number in range(files):
        os.makedirs(f"{name}/{number // 100}", exist_ok=True)
        open(f"{name}/{number // 100}/{number}", "w").close()
    subprocess.run(["git", "init", "-q", name], check=True)
    return [SJAIL, "-q", "-C", name, "true"]


def family(pid):
    lists = [open(path).read() for path in glob.glob(f"/proc/{pid}/task/*/children")]
    return [pid] + [member for child in " ".join(lists).split() for member in family(child)]


def total(pattern, field):
    return sum(int(line.split()[1]) for path in glob.glob(pattern) for line in open(path)
               if line.split(":")[0].endswith(field))


def report_idle(pid):
    """Needs root, since the helpers are not dumpable."""
    names = {member: open(f"/proc/{member}/comm").read().strip() for member in family(pid)}
    ours = [member for member, name in names.items() if name.startswith("sjail")]
    before = {member: total(f"/proc/{member}/task/*/status", "ctxt_switches") for member in ours}
    time.sleep(IDLE_SECONDS)
    sizes = [total(f"/proc/{member}/smaps_rollup", "Pss") / 1000 for member in ours]
    wakes = [total(f"/proc/{member}/task/*/status", "ctxt_switches") - before[member]
             for member in ours]
    parts = ", ".join(f"{names[member]} {size:.1f}" for member, size in zip(ours, sizes))
    print(f"{sum(sizes):.1f} MB PSS ({parts}); {sum(wakes)} wake-ups in {IDLE_SECONDS} s")


def report_start():
    ours, same, minimal = medians([SJAIL, "-q", "true"], bwrap_command(), minimal_bwrap_command())
    print(f"sjail true {ours:.2f} ms, bubblewrap with the same mounts {same:.2f} ms: "
          f"{ours / same:.2f}x (at most 1.0x)")
    print(f"a minimal bubblewrap {minimal:.2f} ms: {ours / minimal:.2f}x (at most 1.2x)")
    if len(sys.argv) > 2:
        return
    small, large = medians(make_project("small", 1), make_project("large", FILES))
    print(f"project of {FILES} files {large:.2f} ms, of 1 file {small:.2f} ms: "
          f"{large / small:.2f}x")


if len(sys.argv) > 2 and sys.argv[2] == "--idle":
    report_idle(sys.argv[3])
else:
    report_start()
