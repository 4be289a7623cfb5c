#!/usr/bin/python3
"""Speaks to the jail's own chaperon as no shim would, and prints its answer."""
import array
import os
import socket
import struct
import subprocess
import sys
import time

PATH = os.environ.get("SJAIL_RUNTIME", "/run/sjail") + "/chaperon"


def number(value):
    return struct.pack("q", value)


def text(value):
    return number(len(value)) + value


def frame(body, version=1, length=None):
    return struct.pack("HHI", version, 1, len(body) if length is None else length) + body


def connect():
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(PATH)
    return peer


def ask(data, fds=(0, 1, 2)):
    peer = connect()
    peer.sendmsg([data], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))])
    peer.shutdown(socket.SHUT_WR)
    print(peer.recv(4096)[24:].decode())


def request(name=b"squeue", count=0):
    return text(name) + number(count) + number(0) + text(b"/") + number(0) * 3


def hold(count, command):
    """Runs the command while that many clients have sent half a header, or nothing."""
    peers = [connect() for _ in range(count)]
    for peer in peers[::2]:
        peer.send(b"\1\0")
    sys.exit(subprocess.call(command))


def crowd(count, command):
    """Starts the command while that many descriptors are in flight, and takes them a second on."""
    near, far = socket.socketpair()
    socket.send_fds(near, [b"x"], [0] * count)
    process = subprocess.Popen(command)
    time.sleep(1)
    far.close()
    sys.exit(process.wait())


CASES = {
    "version": lambda: ask(frame(request(), version=9)),
    "huge": lambda: ask(frame(b"", length=2**32 - 1)),
    "short": lambda: ask(frame(request())[:-3]),
    "words": lambda: ask(frame(request(count=2**40))),
    "nul": lambda: ask(frame(request(name=b"squeue\0x"))),
    "descriptors": lambda: ask(frame(request()), fds=[0] * 200),
    "unknown": lambda: ask(frame(request(name=b"../sh"))),
    "crowd": lambda: crowd(int(sys.argv[2]), sys.argv[3:]),
    "hold": lambda: hold(int(sys.argv[2]), sys.argv[3:]),
}
CASES[sys.argv[1]]()
