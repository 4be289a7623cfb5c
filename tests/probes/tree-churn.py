#!/usr/bin/env python3
"""tree-churn.py SEED STEPS [--hostile]: makes random changes beneath the current directory.

With --hostile, it also forges mtimes, and ends by closing files and directories to their owner.
"""
import os
import random
import shutil
import stat
import sys

NAMES = [b"a", b"b", b"c", b"d", b"e", b"a b", b"-rf", b"new\nline", b"\x1b[2J", b"\xff\xfe",
         "é".encode(), b"x" * 255, b".hidden", b"*"]
SIZES = [0, 1, 7, 100, 4096, 70000, 262144, 262145, 1100000]
rng = random.Random(int(sys.argv[1]))
hostile = "--hostile" in sys.argv


def pick(test=lambda mode: True):
    found = [os.path.join(top, name) for top, dirs, files in os.walk(b".") for name in dirs + files]
    return rng.choice(sorted(path for path in found if test(os.lstat(path).st_mode)))


def remove(path):
    if stat.S_ISDIR(os.lstat(path).st_mode):
        shutil.rmtree(path)
    else:
        os.unlink(path)


def place():
    """A free name, which may have been something else's a moment ago."""
    path = os.path.join(rng.choice(sorted(top for top, _, _ in os.walk(b"."))), rng.choice(NAMES))
    if os.path.lexists(path):
        remove(path)
    return path


def create():
    size = rng.choice(SIZES)
    with open(place(), "wb") as file:
        file.write(rng.choice([bytes(size), b"same" * (size // 4), rng.randbytes(size)]))


def overwrite():
    path = pick(stat.S_ISREG)
    st = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(rng.randrange(st.st_size + 1))
        file.write(rng.randbytes(1))
    if hostile:
        os.utime(path, ns=(st.st_atime_ns, st.st_mtime_ns))


def copy_over():
    path = pick(stat.S_ISREG)
    shutil.copy2(path, b"copy")
    os.rename(b"copy", path)


def is_file_or_directory(mode):
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode)


STEPS = [create] * 5 + [overwrite] * 2 + [lambda: os.mkdir(place())] * 3 + [
    copy_over,
    lambda: remove(pick()),
    lambda: os.rename(pick(), place()),
    lambda: os.link(pick(stat.S_ISREG), place()),
    lambda: os.link(pick(stat.S_ISREG), place()),
    lambda: os.symlink(rng.choice([b"..", b"/", b"nowhere", b"a", b"../../outside"]), place()),
    lambda: os.mkfifo(place()),
    lambda: os.truncate(pick(stat.S_ISREG), rng.choice(SIZES)),
    lambda: os.utime(pick(), (1, rng.randrange(2**31)), follow_symlinks=False),
    lambda: os.chmod(pick(is_file_or_directory), 0o700 | rng.randrange(0o100)),
]

for _ in range(int(sys.argv[2])):
    try:
        rng.choice(STEPS)()
    except (IndexError, OSError):
        pass  # nothing to pick, or the step took away its own subject
for _ in range(4 if hostile else 0):
    try:
        os.chmod(pick(is_file_or_directory), rng.choice([0, 0o100, 0o200, 0o400, 0o500]))
    except (IndexError, OSError):
        pass
