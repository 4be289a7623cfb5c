#!/usr/bin/python3
"""Inside a jail: prints how it differs from its plan, or "same".

jail-plan-diff.py PLAN HOST-MOUNTINFO [OUTSIDE-ENV]

PLAN is the output of `sjail --dry-run --json`. In a job, OUTSIDE-ENV holds the
variables of a plain job, and the job's own plan is asked of sjail.
"""
import json
import os
import subprocess
import sys

MOUNTED = {"ro", "rw", "protected", "device", "tmpfs", "hidden", "proc", "dev"}


def read(path):
    with open(path) as file:
        return file.read()


def mount_table(path):
    rows = (line.split() for line in read(path).splitlines())
    return {row[4]: "rw" in row[5].split(",") for row in rows}


def names(path):
    return {entry.split("=")[0] for entry in read(path).split("\0") if entry}


def within(path, top):
    return path == top or path.startswith(top + "/")


def is_rebuilt(path):
    """Is it a plain entry of a read-only tmpfs, which needs no mount of its own?"""
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", path])
    return kind == b"tmpfs\n" and os.statvfs(path).f_flag & os.ST_RDONLY


def compare_mounts(steps, known, host):
    real = mount_table("/proc/self/mountinfo")
    for path, step in steps.items():
        if step["access"] in ("hidden", "ro") and path not in real and is_rebuilt(path):
            continue
        if step["access"] in MOUNTED and real.get(path) != step["writable"]:
            if path not in real or step["access"] not in ("proc", "dev"):
                yield f"not mounted as planned: {path}"
    for path in real.keys() - known.keys() - {"/"}:
        above = [top for top in known if within(path, top)]
        step = known[max(above, key=len)] if above else {"access": None}
        shows_host = step["access"] in ("ro", "rw") and "source" not in step
        # A read-only tree may be rebuilt, with a mount for each of its entries.
        entry = step["access"] == "ro" and not real[path]
        if step["access"] not in ("proc", "dev") and not (shows_host and (entry or path in host)):
            yield f"mounted, but not planned: {path}"


def compare_access(steps):
    """For backends that leave the host's files in place."""
    for path, step in steps.items():
        if "source" in step or not os.path.isfile(path):
            continue
        try:
            shown = bool(os.read(os.open(path, os.O_RDONLY), 1))
        except PermissionError:
            shown = False
        if step["access"] == "hidden" and shown:
            yield f"not hidden: {path}"
        if step["access"] in ("ro", "rw") and not shown and os.path.getsize(path):
            yield f"not shown: {path}"


def compare(plan, host, plain=None):
    known = steps = {step["path"]: step for step in plan["mounts"]}
    planned = set(plan["environment"])
    real = names("/proc/self/environ")
    allowed = planned
    if plain:
        own = json.loads(subprocess.check_output(["sjail", "--dry-run", "--json"]))
        steps = {step["path"]: step for step in own["mounts"]}
        known = {**known, **steps}
        planned = set(own["environment"])
        allowed = allowed | planned | names(plain)
    # bwrap has no other way to sjail's own sockets than to bind them.
    for name in ["channel"] + ["chaperon"] * plan["slurm"]:
        known = {**known, f"/run/sjail/{name}": {"access": "socket"}}
    yield from (f"not set: {name}" for name in planned - real)
    yield from (f"set, but not planned: {name}" for name in real - allowed)
    if os.environ["SJAIL_BACKEND"] in ("native", "bwrap"):
        yield from compare_mounts(steps, known, mount_table(host))
    else:
        yield from compare_access(known)


print("\n".join(sorted(compare(json.loads(read(sys.argv[1])), *sys.argv[2:]))) or "same")
