#!/usr/bin/env python3
"""memory-holds.py PID TEXT: prints whether the process has written TEXT to its memory."""
import sys

# A sanitizer reserves terabytes that hold none of the program's data.
REGION_BYTES_MAX = 1 << 28


def regions(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in maps:
            span, rights = line.split()[:2]
            start, end = (int(number, 16) for number in span.split("-"))
            if rights.startswith("rw") and end - start <= REGION_BYTES_MAX:
                memory.seek(start)
                yield memory.read(end - start)


print("yes" if any(sys.argv[2].encode() in data for data in regions(sys.argv[1])) else "no")
