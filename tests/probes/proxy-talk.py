#!/usr/bin/python3
"""Talks to the proxy that $http_proxy names.

proxy-talk send                 sends stdin, with CRLF for each newline, and prints the reply
proxy-talk hold N HOST:PORT     opens N tunnels until one is refused, then uses each
proxy-talk stall N TEXT CMD...  runs CMD while N connections have sent TEXT and no more
proxy-talk sni HOST:PORT NAME   shakes hands for NAME in a tunnel to HOST
"""
import os
import resource
import socket
import ssl
import subprocess
import sys
import urllib.parse


def dial(data):
    url = urllib.parse.urlsplit(os.environ['http_proxy'])
    peer = socket.create_connection((url.hostname, url.port))
    peer.sendall(data)
    return peer


def read_all(peer):
    return peer.makefile('rb').read().decode(errors='replace').replace('\r', '')


def tunnel(target):
    peer = dial(f'CONNECT {target} HTTP/1.1\r\n\r\n'.encode())
    status = peer.recv(4096).decode().split('\r')[0]
    if ' 200 ' in status:
        return peer
    print(status)
    return None


def send():
    print(read_all(dial(sys.stdin.buffer.read().replace(b'\n', b'\r\n'))))


def hold(count, target):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    peers = []
    while len(peers) < int(count) and (peer := tunnel(target)):
        peers.append(peer)
    for peer in peers:
        peer.sendall(b'GET / HTTP/1.0\r\n\r\n')
    print(sum('hello from' in read_all(peer) for peer in peers), 'answered')


def stall(count, text, *command):
    peers = [dial(text.encode()) for _ in range(int(count))]
    status = subprocess.call(command)
    # Had the command waited for these to time out, they would have something to read.
    for peer in peers:
        try:
            sys.exit(f'a stalled connection got {peer.recv(100, socket.MSG_DONTWAIT)}')
        except BlockingIOError:
            pass
    sys.exit(status)


def sni(target, name):
    try:
        ssl.create_default_context().wrap_socket(tunnel(target), server_hostname=name)
    except ssl.SSLError as error:
        sys.exit(error.reason)
    print('shook hands')


globals()[sys.argv[1]](*sys.argv[2:])
