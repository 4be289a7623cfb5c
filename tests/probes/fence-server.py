#!/usr/bin/python3
"""Prints a line for each connection or datagram, and greets each client.

    fence-server.py PORT       TCP and UDP, on every address
    fence-server.py PATH       a Unix stream socket
    fence-server.py @NAME      an abstract stream socket and an abstract datagram socket
"""
import select
import socket
import sys


def bound(where, kind):
    if where.isdigit():
        sock = socket.socket(socket.AF_INET6, kind)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("::", int(where)))
    else:
        sock = socket.socket(socket.AF_UNIX, kind)
        sock.bind(where.replace("@", "\0"))
    return sock


def main(where):
    sockets = [] if "/" in where else [bound(where, socket.SOCK_DGRAM)]
    listener = bound(where, socket.SOCK_STREAM)
    listener.listen(4096)
    print("ready", flush=True)
    while True:
        for ready in select.select(sockets + [listener], [], [])[0]:
            if ready is not listener:
                print("datagram", ready.recv(512), flush=True)
                continue
            with listener.accept()[0] as client:
                print("connection", flush=True)
                try:
                    client.sendall(b"hello\n")
                except OSError:
                    pass


main(sys.argv[1])
