#!/usr/bin/python3
"""Searches all that this process can read of its environment, files and /proc for a fake key.

usage: find-secret.py [TREE]...

Prints each place where it is, then a count. It leaves out the kernel's own files, and each TREE:
software that was installed before the secret was made.
"""

import os
import re
import sys

# In two parts, so that this file is no find.
SECRET = re.compile(b"FAKE-?" + b"REAL")
REGION_MAX = 64 << 20


def holds_secret(path):
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return bool(SECRET.search(file.read()))
    except OSError:
        return False


def files(top, skipped):
    for directory, names, others in os.walk(top):
        names[:] = [name for name in names if os.path.join(directory, name) not in skipped]
        for name in others:
            path = os.path.join(directory, name)
            if os.path.isfile(path) and not os.path.islink(path):
                yield path


def process_files(pid):
    yield from (f"/proc/{pid}/{name}" for name in ("environ", "cmdline", "mountinfo"))
    try:
        paths = [f"/proc/{pid}/fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd")]
    except OSError:
        return
    yield from filter(os.path.isfile, paths)


def memory_holds_secret(pid):
    try:
        with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
            for fields in map(str.split, maps):
                start, end = (int(bound, 16) for bound in fields[0].split("-"))
                if fields[1].startswith("rw") and end - start <= REGION_MAX:
                    if SECRET.search(os.pread(memory.fileno(), end - start, start)):
                        return True
    except OSError:
        pass
    return False


def main():
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    paths = list(files("/", {"/proc", "/sys", *sys.argv[1:]}))
    paths += [path for pid in pids for path in process_files(pid)]
    found = list(filter(holds_secret, paths))
    found += [f"/proc/{pid}/mem" for pid in pids
              if int(pid) != os.getpid() and memory_holds_secret(pid)]
    for path in found:
        print("found in", path)
    print(f"found {len(found)} in {len(paths)} files and {len(pids)} processes")


if __name__ == "__main__":
    main()
