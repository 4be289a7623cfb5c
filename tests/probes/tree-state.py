#!/usr/bin/env python3
"""tree-state.py [DIR]: prints all that an undo must put back, one entry a line."""
import hashlib
import os
import stat
import sys


def describe(path, first_names):
    st = os.lstat(path)
    line = [repr(path), oct(st.st_mode), str(st.st_gid), str(st.st_mtime_ns)]
    if stat.S_ISLNK(st.st_mode):
        line.append(repr(os.readlink(path)))
    elif stat.S_ISREG(st.st_mode):
        line.append(repr(first_names.setdefault(st.st_ino, path)))
        with open(path, "rb") as file:
            line.append(hashlib.sha256(file.read()).hexdigest())
    print(*line)
    if stat.S_ISDIR(st.st_mode):
        for name in sorted(os.listdir(path)):
            describe(os.path.join(path, name), first_names)


os.chdir(sys.argv[1] if len(sys.argv) > 1 else ".")
describe(b".", {})
