#!/usr/bin/python3
"""Speaks at the fence's second door without the library, and prints what each request gets."""
import errno
import os
import platform
import socket
import struct

SOCKET, SOCKETPAIR, CONNECT, IOCTL = {"x86_64": (41, 53, 42, 16), "aarch64": (198, 199, 203, 29)}[
    platform.machine()]
os.chdir("/run/fence")


def request(call, *args, version=1):
    return struct.pack("=5i4x256x", version, call, *args)


def ask(message):
    name = os.urandom(6).hex()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(name)
        server.listen()
        with open("bell", "w") as bell:
            bell.write(name)
        channel = server.accept()[0]
    channel.send(message)
    reply, fds, _, _ = socket.recv_fds(channel, 4096, 2)
    return errno.errorcode.get(-struct.unpack_from("=i", reply)[0], "ok"), len(fds)


for title, message in {
    "udp": request(SOCKET, socket.AF_INET, socket.SOCK_DGRAM, 0),
    "vsock": request(SOCKET, socket.AF_VSOCK, socket.SOCK_DGRAM, 0),
    "raw": request(SOCKET, socket.AF_INET, socket.SOCK_RAW, 0),
    "icmp": request(SOCKET, socket.AF_INET, socket.SOCK_DGRAM, 1),
    "pair": request(SOCKETPAIR, socket.AF_INET, socket.SOCK_DGRAM, 0),
    "no-socket": request(CONNECT, 0, 0, 16),
    "ioctl": request(IOCTL, 0, 0, 0),
    "version": request(SOCKET, socket.AF_INET, socket.SOCK_DGRAM, 0, version=2),
    "short": b"x",
    "long": request(SOCKET, socket.AF_INET, socket.SOCK_DGRAM, 0) + b"x",
}.items():
    print(title, *ask(message))
