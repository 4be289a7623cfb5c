#!/usr/bin/python3
"""Tries each argument, KIND,TARGET[,PORT], and prints it with "ok" or the error's name."""
import errno
import os
import socket
import sys


def greeted(sock):
    with sock:
        if sock.recv(64) != b"hello\n":
            raise OSError(errno.EPROTO, "no greeting")


def first(host, port, kind):
    family, _, _, _, address = socket.getaddrinfo(host, port, type=kind)[0]
    return socket.socket(family, kind), address


def dial(host, port):
    sock, address = first(host, port, socket.SOCK_STREAM)
    sock.connect(address)
    return sock


def tcp(host, port):
    greeted(dial(host, port))


def proxied(host, port):
    sock = dial(*os.environ["https_proxy"].rstrip("/").split("/")[-1].split(":"))
    sock.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
    reply = sock.makefile("rb")
    if reply.readline().split()[1:2] != [b"200"]:
        raise OSError(errno.EACCES, "refused by the proxy")
    if b"hello\n" not in iter(reply.readline, b""):
        raise OSError(errno.EPROTO, "no greeting")


def fastopen(host, port):
    sock, address = first(host, port, socket.SOCK_STREAM)
    sock.sendto(b"x", socket.MSG_FASTOPEN, address)


def udp(host, port):
    sock, address = first(host, port, socket.SOCK_DGRAM)
    sock.sendto(b"x", address)


def udp_connected(host, port):
    sock, address = first(host, port, socket.SOCK_DGRAM)
    sock.connect(address)
    sock.send(b"x")


def unix(path):
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(path.replace("@", "\0"))
    greeted(sock)


def datagram(name):
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", name.replace("@", "\0"))


def datagram_connected(name):
    sock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    sock.connect(name.replace("@", "\0"))
    sock.send(b"x")


def datagram_pair(name):
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    ends[0].sendto(b"x", name.replace("@", "\0"))


def decoy(name):
    """Holds the same abstract name with another type of socket, then connects."""
    own = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    own.bind(name.replace("@", "\0"))
    own.listen()
    unix(name)


def resolve(name):
    socket.getaddrinfo(name, None)


KINDS = {kind.__name__: kind for kind in (
    dial, tcp, proxied, fastopen, udp, udp_connected, unix, datagram, datagram_connected,
    datagram_pair, decoy, resolve)}

for attempt in sys.argv[1:]:
    kind, *arguments = attempt.split(",")
    try:
        KINDS[kind](*arguments)
        result = "ok"
    except socket.gaierror:
        result = "unknown"
    except OSError as error:
        result = errno.errorcode[error.errno]
    os.write(1, f"{attempt} {result}\n".encode())
