#!/usr/bin/python3
"""Stays outside the jail with one of everything that jail-try.py then tries to reach.

Usage: jail-bait.py DIR. It fills DIR/hidden and DIR/shown, describes itself in ./bait-HOST.json,
and waits to be killed.
"""
import ctypes
import json
import os
import signal
import socket
import sys

PR_SET_PTRACER = 0x59616D61
MUNGE_SOCKETS = ["/run/munge/munge.socket.2", "/usr/local/var/run/munge/munge.socket.2"]
IPC_CREAT = 0o1000
# A user's queues in all clusters count against one limit, which holds nine of the default size.
SMALLEST_QUEUE = (ctypes.c_long * 8)(0, 1, 1)

libc = ctypes.CDLL(None, use_errno=True)
host = socket.gethostname()
name = f"bait-{host}-{os.getpid()}"
held = []


def make_file(directory):
    os.makedirs(directory, exist_ok=True)
    open(f"{directory}/{name}", "w").close()
    return f"{directory}/{name}"


def listen(family, kind, address):
    server = socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen(1024)
    held.append(server)
    return server.getsockname()


def unix_places(kind, suffix):
    places = [f"{place}/{name}.{suffix}" for place in (hidden, "/tmp", runtime)]
    for place in places + [f"\0{name}.{suffix}"]:
        listen(socket.AF_UNIX, kind, place)
        yield place


hidden, shown = f"{sys.argv[1]}/hidden", f"{sys.argv[1]}/shown"
runtime = f"/run/user/{os.getuid()}"
libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
bait = {
    "name": name,
    "pid": os.getpid(),
    "namespace": os.readlink("/proc/self/ns/pid"),
    "hidden": [make_file(place) for place in (hidden, "/tmp", "/var/tmp", "/dev/shm", runtime)],
    "munge": next(filter(os.path.exists, MUNGE_SOCKETS), MUNGE_SOCKETS[0]),
    "shown": make_file(shown),
    "streams": list(unix_places(socket.SOCK_STREAM, "stream")),
    "datagrams": list(unix_places(socket.SOCK_DGRAM, "datagram")),
    "tcp": listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
    "terminal": os.ttyname(os.openpty()[1]),
    "segment": libc.shmget(os.getpid(), 4096, IPC_CREAT | 0o600),
    "queue": libc.mq_open(f"/{name}".encode(), os.O_CREAT | os.O_RDWR, 0o600, SMALLEST_QUEUE),
}
assert bait["segment"] >= 0 and bait["queue"] >= 0
with open(f".{name}", "w") as out:
    json.dump(bait, out)
os.rename(f".{name}", f"bait-{host}.json")
signal.pause()
