#!/usr/bin/python3
"""peer-serve.py COMMAND...: serves TCP at 7200, HTTP at 7201 and gRPC at 7202 while COMMAND runs.

peer-serve.py --grpc HOST: calls that gRPC server, and prints its answer.
"""
import concurrent.futures
import socket
import subprocess
import sys
import threading

import grpc

HTTP = b"HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nhello\n"


def serve(listener, reply):
    while True:
        with listener.accept()[0] as client:
            if reply == HTTP:
                client.recv(65536)
            client.sendall(reply)


def serve_all():
    for port, reply in (7200, b"hello\n"), (7201, HTTP):
        listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        threading.Thread(target=serve, args=(listener, reply), daemon=True).start()
    server = grpc.server(concurrent.futures.ThreadPoolExecutor())
    greet = grpc.unary_unary_rpc_method_handler(lambda request, context: b"hello")
    service = grpc.method_handlers_generic_handler("Peer", {"Greet": greet})
    server.add_generic_rpc_handlers([service])
    server.add_insecure_port("[::]:7202")
    server.start()
    return server


def call(host):
    with grpc.insecure_channel(f"{host}:7202") as channel:
        print(channel.unary_unary("/Peer/Greet")(b"", timeout=60).decode())


if sys.argv[1] == "--grpc":
    call(sys.argv[2])
else:
    running = serve_all()
    status = subprocess.call(sys.argv[1:])
    running.stop(0)
    sys.exit(status)
