#!/usr/bin/python3
"""fence-signals.py ROUNDS: makes sockets, listens and connects under a 1 kHz timer."""
import os
import signal
import socket
import sys


def round_works():
    try:
        with socket.socket(type=socket.SOCK_DGRAM), socket.socket() as server, \
                socket.socket() as client:
            server.bind(("127.0.0.1", 0))
            server.listen()
            client.connect(server.getsockname())
            return client.getpeername() == server.getsockname()
    except OSError:
        return False


rounds = int(sys.argv[1])
signals = set()
before = len(os.listdir("/proc/self/fd"))
signal.signal(signal.SIGALRM, lambda number, _: signals.add(number))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
good = sum(round_works() for _ in range(rounds))
signal.setitimer(signal.ITIMER_REAL, 0)
print(f"{good} of {rounds} rounds as usual, {len(os.listdir('/proc/self/fd')) - before} "
      f"descriptors leaked, {'under' if signals else 'without'} signals")
