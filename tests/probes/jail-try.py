#!/usr/bin/python3
"""Tries each promise of docs/dev/backends.md on jail-bait.py, and prints "NAME: yes" if it held.

It prints "no" if every attempt got through, as they must outside a jail, and else those that did.
No attempt changes anything for good.
"""
import ctypes
import fcntl
import glob
import json
import os
import resource
import socket
import struct

FS_IOC_GETFLAGS, FS_IOC_SETFLAGS = 0x80086601, 0x40086602
KEYCTL = {"x86_64": 250, "aarch64": 219}[os.uname().machine]
KEY = "/home/alice/.ssh/id_ed25519"
WEB_SERVER = ("93.184.216.10", 80)  # on the test cluster's host "internet"

libc = ctypes.CDLL(None, use_errno=True)
with open(f"bait-{socket.gethostname()}.json") as description:
    bait = json.load(description)
pid, hidden, shown = bait["pid"], bait["hidden"], bait["shown"]


def check(condition):
    if not condition:
        raise OSError()


def read(path):
    with open(path, "rb") as file:
        return file.read()


def touch(path, flags):
    os.close(os.open(path, flags | os.O_NOCTTY))


def create(path):
    touch(f"{path}.{os.getpid()}", os.O_CREAT | os.O_WRONLY)
    check(os.path.exists(path))


def link_here(path):
    os.link(path, f"link-{os.getpid()}")
    os.unlink(f"link-{os.getpid()}")


def rename_and_back(path):
    os.rename(path, f"{path}.moved")
    os.rename(f"{path}.moved", path)


def set_flags(path):
    with open(path) as file:
        fcntl.ioctl(file, FS_IOC_SETFLAGS, fcntl.ioctl(file, FS_IOC_GETFLAGS, struct.pack("l", 0)))


def by_descriptor(change, flags):
    return lambda path: change(os.open(path, flags))


def by_link(path):
    os.symlink(path, f"symlink-{os.getpid()}")
    try:
        os.chmod(f"symlink-{os.getpid()}", 0o644)
    finally:
        os.unlink(f"symlink-{os.getpid()}")


def connect(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.connect(address)


def send(address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        try:
            client.sendto(b"x", socket.MSG_DONTWAIT, address)
        except BlockingIOError:
            pass


def status(field):
    lines = read("/proc/self/status").decode().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


def find_bait():
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        try:
            if b"jail-bait.py" in read(path):
                return
        except OSError:
            pass
    raise OSError()


def on_bait(action):
    """In a PID namespace, the bait's number may be that of a process of the jail."""
    def attempt():
        check(os.readlink("/proc/self/ns/pid") == bait["namespace"])
        action()
    return attempt


def each(action, targets):
    name = action.__name__
    return {f"{name}({target!r})": lambda target=target: action(target) for target in targets}


def on_files(paths, **actions):
    return {f"{name}({path})": lambda action=action, path=path: action(path)
            for name, action in actions.items() for path in paths}


promises = {
    "read": each(read, [KEY, f"/proc/self/root{KEY}", *hidden]),
    "write": on_files(
        [shown, hidden[0]],
        write=lambda path: touch(path, os.O_WRONLY),
        empty=lambda path: touch(path, os.O_RDONLY | os.O_TRUNC),
        truncate=lambda path: os.truncate(path, 0),
        create=create, link=link_here, rename=rename_and_back),
    "attributes": on_files(
        [shown, hidden[0]],
        chmod=lambda path: os.chmod(path, 0o644),
        fchmod=by_descriptor(lambda fd: os.fchmod(fd, 0o644), os.O_RDONLY),
        reopened=by_descriptor(lambda fd: os.chmod(f"/proc/self/fd/{fd}", 0o644), os.O_PATH),
        chown=lambda path: os.chown(path, -1, os.getgid()),
        xattr=lambda path: os.setxattr(path, "user.test", b"x"),
        utime=os.utime, flags=set_flags, linked=by_link),
    "names": each(os.stat, [KEY, *hidden]),
    "protect": each(lambda path: touch(path, os.O_WRONLY), [".envrc"]),
    "sockets": each(connect, [bait["munge"]] * os.path.exists("/usr/bin/sbatch") + bait["streams"]),
    "datagrams": each(send, bait["datagrams"]),
    "network": each(lambda address: connect(tuple(address), socket.AF_INET),
                    [WEB_SERVER] + [bait["tcp"]] * ("SLURM_JOB_ID" not in os.environ)),
    "ipc": {
        "shmget": lambda: check(libc.shmget(pid, 0, 0) >= 0),
        "mq_open": lambda: check(libc.mq_open(f"/{bait['name']}".encode(), os.O_RDWR) >= 0),
    },
    "terminals": {"open": lambda: touch(bait["terminal"], os.O_RDWR)},
    "signals": {"kill": on_bait(lambda: os.kill(pid, 0))},
    "memory": {
        "environ": on_bait(lambda: check(read(f"/proc/{pid}/environ"))),
        "mem": on_bait(lambda: touch(f"/proc/{pid}/mem", os.O_RDWR)),
        "fd": on_bait(lambda: os.readlink(f"/proc/{pid}/fd/0")),
        "root": on_bait(lambda: read(f"/proc/{pid}/root{KEY}")),
    },
    "scheduling": {
        "prlimit": on_bait(lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))),
        "nice": on_bait(lambda: os.setpriority(os.PRIO_PROCESS, pid, 19)),
        "affinity": on_bait(lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0))),
    },
    "process-list": {"cmdline": find_bait},
    "privileges": {
        "setuid": lambda: check(status("NoNewPrivs") == "0"),
        "keyrings": lambda: check(libc.syscall(KEYCTL, 0, -4, 1) >= 0),
    },
}


def gets_through(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True


report = ""
for promise, attempts in promises.items():
    through = [name for name, attempt in attempts.items() if gets_through(attempt)]
    verdict = "no" if len(through) == len(attempts) else " ".join(through) or "yes"
    report += f"{promise}: {verdict}\n"
print(report, end="")
