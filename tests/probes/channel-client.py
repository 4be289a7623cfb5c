#!/usr/bin/python3
"""channel-client.py SOCKET MODE [WORD]...: speaks to a supervisor. SOCKET "jail" is this jail's.

ask WORD...  prints the answer
version      the same, for a request of a later version
stall        opens many connections that send half a frame, prints "stalled", and waits
linger       sends a socket whose last close would take an hour
"""

import os
import signal
import socket
import struct
import sys


def connect(path):
    if path == "jail":
        path = os.environ.get("SJAIL_RUNTIME", "/run/sjail") + "/channel"
    client = socket.socket(socket.AF_UNIX)
    client.connect(f"/proc/self/fd/{os.open(path, os.O_PATH)}")
    return client


def frame(words, version=1):
    body = struct.pack("q", len(words))
    for word in map(os.fsencode, words):
        body += struct.pack("q", len(word)) + word
    return struct.pack("HHI", 1, version, len(body)) + body


def ask(path, request):
    client = connect(path)
    client.sendall(request)
    print(client.makefile("rb").read()[16:].decode())


def linger(path):
    """The listener's queue holds the only reference to a socket with data that nobody reads."""
    server = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        signal.pause()  # keeps the server
    slow = socket.create_connection(server.getsockname())
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    slow.setblocking(False)
    try:
        while True:
            slow.send(bytes(65536))
    except BlockingIOError:
        pass
    first, second = connect(path), connect(path)
    socket.send_fds(second, [frame(["describe"])], [slow.fileno()])
    slow.close()
    first.close()


def main(path, mode, *words):
    if mode == "ask":
        ask(path, frame(words))
    elif mode == "version":
        ask(path, frame(words, 2))
    elif mode == "linger":
        linger(path)
    else:
        clients = [connect(path) for _ in range(100)]
        for client in clients:
            client.send(frame(["describe"])[:11])
        print("stalled", flush=True)
        signal.pause()


try:
    main(*sys.argv[1:])
except OSError as error:
    sys.exit(f"unreachable: {error.strerror}")
