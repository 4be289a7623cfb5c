#!/usr/bin/python3
"""fence-names.py ADDRESS NAME=IPV4...: a name server that prints each name it is asked for."""
import socket
import struct
import sys

known = dict(entry.split("=") for entry in sys.argv[2:])
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
while True:
    query, client = server.recvfrom(512)
    labels, at = [], 12
    while at < len(query) and query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode())
        at += 1 + query[at]
    name = ".".join(labels)
    print(name, flush=True)
    record = b""
    if name in known and query[at + 1:at + 3] == b"\0\1":
        record = struct.pack("!HHHIH", 0xc00c, 1, 1, 0, 4) + socket.inet_aton(known[name])
    header = struct.pack("!5H", 0x8580 if name in known else 0x8583, 1, bool(record), 0, 0)
    server.sendto(query[:2] + header + query[12:at + 5] + record, client)
