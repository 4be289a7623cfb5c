#!/usr/bin/python3
"""Prints how sockets behave among one program's own. The fence must not change a line."""
import ctypes
import errno
import os
import select
import signal
import socket
import struct
import tempfile
import threading
import time
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM

libc = ctypes.CDLL(None, use_errno=True)
cases = []
kept = []
case = cases.append


def name(number):
    return errno.errorcode.get(number, number)


def listener(family, address, backlog=512, kind=SOCK_STREAM):
    sock = socket.socket(family, kind)
    sock.bind(address)
    sock.listen(backlog)
    kept.append(sock)
    return sock


def attempt(family, address, kind=SOCK_STREAM):
    with socket.socket(family, kind) as sock:
        return name(sock.connect_ex(address))


def raw_connect(fd, address, length):
    return name(ctypes.get_errno()) if libc.connect(fd, address, length) else 0


def loopback(port):
    return struct.pack("=H", AF_INET) + struct.pack("!HI8x", port, 0x7f000001)


def full_listener():
    """Connections to this one wait until it accepts."""
    server = listener(AF_INET, ("127.0.0.1", 0), 0)
    kept.append(socket.create_connection(server.getsockname()))
    select.select([server], [], [])
    return server


def wait_until_connecting(sock):
    syn_sent = 2
    while sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != syn_sent:
        time.sleep(0.01)


@case
def spellings():
    port = listener(AF_INET6, ("::", 0)).getsockname()[1]
    return [attempt(AF_INET, (host, port))
            for host in ("127.0.0.1", "127.0.0.9", "0.0.0.0", socket.gethostname())] + \
           [attempt(AF_INET6, (host, port)) for host in ("::1", "::", "::ffff:127.0.0.1")]


@case
def listening_without_bind():
    with socket.socket() as server:
        server.listen()
        address = ("127.0.0.1", server.getsockname()[1])
        while_open = attempt(AF_INET, address)
    return while_open, attempt(AF_INET, address)


@case
def non_blocking():
    address = listener(AF_INET, ("127.0.0.1", 0)).getsockname()
    sock = socket.socket()
    sock.setblocking(False)
    begun = name(sock.connect_ex(address))
    select.select([], [sock], [])
    return begun, name(sock.connect_ex(address)), name(sock.connect_ex(address)), \
        sock.getpeername() == address


@case
def bad_arguments():
    sock = socket.socket()
    address = loopback(listener(AF_INET, ("127.0.0.1", 0)).getsockname()[1])
    return [raw_connect(*arguments) for arguments in (
        (999, address, 16), (os.pipe()[0], address, 16), (sock.fileno(), None, 16),
        (sock.fileno(), address, 8), (sock.fileno(), address, 999), (sock.fileno(), address, -1),
        (sock.fileno(), address, 16), (sock.fileno(), bytes(16), 16))]


@case
def threads():
    address = listener(AF_INET, ("127.0.0.1", 0)).getsockname()
    results = []
    workers = [threading.Thread(target=lambda: results.append(attempt(AF_INET, address)))
               for _ in range(100)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return results.count(0)


@case
def a_slow_connect_stalls_no_other():
    slow, sock = full_listener(), socket.socket()
    waiting = threading.Thread(target=sock.connect, args=[slow.getsockname()])
    waiting.start()
    wait_until_connecting(sock)
    other = attempt(AF_INET, listener(AF_INET, ("127.0.0.1", 0)).getsockname())
    still_waiting = waiting.is_alive()
    slow.accept()
    waiting.join()
    return other, still_waiting


def signalled_connect(restart):
    slow, sock = full_listener(), socket.socket()
    heard, tell = os.pipe()
    os.set_blocking(tell, False)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR1, not restart)
    signal.set_wakeup_fd(tell)

    def interrupt():
        wait_until_connecting(sock)
        os.kill(os.getpid(), signal.SIGUSR1)
        os.read(heard, 1)
        slow.accept()

    helper = threading.Thread(target=interrupt)
    helper.start()
    result = raw_connect(sock.fileno(), loopback(slow.getsockname()[1]), 16)
    helper.join()
    return result


@case
def signals():
    return signalled_connect(False), signalled_connect(True)


@case
def send_timeout():
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 100000))
    return name(sock.connect_ex(full_listener().getsockname()))


@case
def unix_paths():
    top = tempfile.mkdtemp(dir="/tmp")
    os.mkdir(top + "/sub")
    listener(AF_UNIX, top + "/socket")
    os.symlink(top + "/socket", top + "/sub/link")
    os.chdir(top + "/sub")
    paths = (top + "/socket", "../socket", "link", f"../../../../..{top}/socket", "absent", ".",
             f"/proc/self/fd/{os.open(top, os.O_PATH)}/socket",
             f"/proc/self/fd/{os.open('link', os.O_PATH)}", "link/more")
    return [attempt(AF_UNIX, path) for path in paths], attempt(AF_UNIX, "link", SOCK_SEQPACKET)


@case
def abstract_names():
    own = f"\0usual-{os.urandom(8).hex()}"
    listener(AF_UNIX, own)
    listener(AF_UNIX, own + "p", kind=SOCK_SEQPACKET)
    return attempt(AF_UNIX, own), attempt(AF_UNIX, own + "p", SOCK_SEQPACKET), \
        attempt(AF_UNIX, own + "\0")


@case
def unix_datagrams():
    try:
        receiver, sender = (socket.socket(AF_UNIX, SOCK_DGRAM) for _ in range(2))
    except OSError as error:
        return name(error.errno)
    receiver.bind("")
    sender.sendto(b"named", receiver.getsockname())
    ends = socket.socketpair(AF_UNIX, SOCK_DGRAM | socket.SOCK_NONBLOCK)
    ends[0].send(b"paired")
    return receiver.recv(9), ends[1].recv(9), os.get_blocking(ends[0].fileno()), \
        os.get_inheritable(sender.fileno()), os.get_inheritable(libc.socket(AF_INET, SOCK_DGRAM, 0))


@case
def interfaces():
    sock = socket.socket(AF_INET, SOCK_DGRAM)
    sock.connect(("internet", 7000))
    netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    return sock.getsockname()[0], name(netlink.connect_ex((0, 0))), [
        (socket.if_indextoname(index), socket.if_nametoindex(interface))
        for index, interface in socket.if_nameindex()]


for each in cases:
    print(each.__name__, each())
