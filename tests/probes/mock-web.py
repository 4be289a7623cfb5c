#!/usr/bin/python3
"""mock-web DIR: the services that the proxy's tests reach, on every address of this host.

HTTP is on ports 80, 25 and 8080, and HTTPS on 443 and 8443 with DIR/server.pem. Port 4443 has
DIR/stranger.pem, and a name server is on port 53. Every request and question is appended to
DIR/log as a line of JSON. The first segment of a path chooses the method get_SEGMENT below.
"""
import base64
import gzip
import hashlib
import http.server
import json
import os
import re
import socket
import ssl
import struct
import subprocess
import sys
import threading
import urllib.parse

DIR = sys.argv[1]
BLOCK = bytes(range(256)) * 4096
GIT_LOGIN = 'Basic ' + base64.b64encode(b'alice:FAKE-FORGE-TOKEN').decode()
LOCK = threading.Lock()
GATES = {}
LOGINS = {}


def log(**fields):
    with LOCK, open(f'{DIR}/log', 'a') as file:
        print(json.dumps(fields), file=file)


def gate(name):
    return GATES.setdefault(name, threading.Event())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def serve(self):
        url = urllib.parse.urlsplit(self.path)
        self.query = url.query
        name, _, self.rest = url.path[1:].partition('/')
        log(method=self.command, path=self.path, address=self.connection.getsockname()[0],
            headers={name.lower(): value for name, value in self.headers.items()})
        getattr(self, f'get_{name}', self.get_hello)()

    do_GET = do_HEAD = do_POST = do_PUT = do_TRACE = serve

    def pieces(self):
        if self.headers['Transfer-Encoding']:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers['Content-Length'] or 0)
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
            yield piece

    def body(self):
        return b''.join(self.pieces())

    def head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers={}):
        body = body if isinstance(body, bytes) else f'{body}\n'.encode()
        self.head(status, {'Content-Length': len(body), **headers})
        if self.command != 'HEAD':
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b'%x\r\n%s\r\n' % (len(data), data))

    def get_hello(self):
        self.body()
        self.reply(f'hello from {self.headers["Host"]}')

    def get_echo(self):
        """Gives the Authorization header back, in the way that the rest of the path names."""
        text = f'<{self.headers["Authorization"]}>'
        LOGINS['echoed'] = text
        if self.rest == 'gzip':
            self.reply(gzip.compress(text.encode()), headers={'Content-Encoding': 'gzip'})
        elif self.rest == 'bytewise':
            self.head(200, {'Transfer-Encoding': 'chunked'})
            for byte in text.encode():
                self.chunk(bytes([byte]))
            self.chunk(b'')
        else:
            self.reply(text, headers={'X-Echo': text})

    def get_quote(self):
        """As an upstream proxy that quotes the request's head."""
        self.reply(self.headers)

    def get_recall(self):
        self.reply(LOGINS['echoed'])

    def get_redirect(self):
        self.reply('', 307, {'Location': self.query})

    def get_unframed(self):
        self.head(200, {})
        self.wfile.write(b'until the end\n')
        self.close_connection = True

    def get_download(self):
        self.head(200, {'Content-Length': int(self.rest) * len(BLOCK)})
        for _ in range(int(self.rest)):
            self.wfile.write(BLOCK)

    def get_upload(self):
        self.reply(sum(len(piece) for piece in self.pieces()))

    def get_events(self):
        """The second event comes only once /release/NAME was asked for."""
        self.head(200, {'Content-Type': 'text/event-stream', 'Transfer-Encoding': 'chunked'})
        self.chunk(b'data: first\n\n')
        gate(self.rest).wait()
        self.chunk(b'data: second\n\n')
        self.chunk(b'')

    def get_release(self):
        gate(self.rest).set()
        self.reply('released')

    def get_silence(self):
        self.rfile.read()
        log(abandoned=self.rest)
        self.close_connection = True

    def get_socket(self):
        """A WebSocket that echoes one short message."""
        key = self.headers['Sec-WebSocket-Key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11'
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.head(101, {'Upgrade': 'websocket', 'Connection': 'Upgrade',
                        'Sec-WebSocket-Accept': accept})
        size = self.rfile.read(2)[1] & 127
        mask = self.rfile.read(4)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(bytes([0x81, size]) + text + b'\x88\0')
        self.rfile.read(2)
        self.close_connection = True

    def get_files(self):
        path = f'{DIR}/files/{self.rest}'
        kind = 'application/octet-stream'
        if os.path.isdir(path):
            path, kind = f'{path}/index.html', 'text/html'
        if not os.path.exists(path):
            return self.reply('absent', 404)
        with open(path, 'rb') as file:
            self.reply(file.read(), headers={'Content-Type': kind})

    def get_git(self):
        if self.rest.startswith('private') and self.headers['Authorization'] != GIT_LOGIN:
            self.body()
            return self.reply('who?', 401, {'WWW-Authenticate': 'Basic realm="git"'})
        env = {'GIT_PROJECT_ROOT': f'{DIR}/git', 'GIT_HTTP_EXPORT_ALL': '1', 'REMOTE_USER': 'a',
               'PATH_INFO': f'/{self.rest}', 'QUERY_STRING': self.query,
               'REQUEST_METHOD': self.command, 'CONTENT_TYPE': self.headers['Content-Type'] or ''}
        output = subprocess.check_output(['/usr/bin/git', 'http-backend'], input=self.body(),
                                         env=env)
        head, _, body = output.partition(b'\r\n\r\n')
        self.reply(body, headers=dict(line.split(': ') for line in head.decode().split('\r\n')))

    def get_token(self):
        """OAuth for the login that the rest of the path names. A refresh token works once."""
        body = self.body().decode()
        log(refresh=body)
        is_json = self.headers['Content-Type'] == 'application/json'
        asked = json.loads(body) if is_json else dict(urllib.parse.parse_qsl(body))
        with LOCK:
            turn = LOGINS.setdefault(self.rest, 0)
            good = asked['refresh_token'] == f'FAKE-REFRESH/{turn}'
            LOGINS[self.rest] += good
        if not good:
            return self.reply(json.dumps({'error': 'invalid_grant', 'got': asked}), 400)
        self.reply(json.dumps({'access_token': f'FAKE-ACCESS-{turn + 1}', 'expires_in': 3600,
                               'refresh_token': f'FAKE-REFRESH/{turn + 1}'}))

    def get_me(self):
        turn = LOGINS.get(self.rest, 0)
        good = self.headers['Authorization'] == f'Bearer FAKE-ACCESS-{turn}'
        self.reply(json.dumps({'turn': turn}), 200 if good else 401)

    def get_model(self):
        """Checks the signature with botocore's signer. Key K has the secret K-SECRET."""
        from botocore import auth, awsrequest, credentials

        key, region, service, names, signature = re.fullmatch(
            r'AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.*)/(.*)/aws4_request, '
            r'SignedHeaders=(.*), Signature=(.*)', self.headers['Authorization']).groups()
        request = awsrequest.AWSRequest(
            self.command, f'https://{self.headers["Host"]}{self.path}',
            {name: self.headers[name] for name in names.split(';')}, self.body())
        request.context['timestamp'] = self.headers['X-Amz-Date']
        signer = auth.SigV4Auth(credentials.Credentials(key, f'{key}-SECRET'), service, region)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        if signer.signature(text, request) != signature:
            return self.reply('the signature is wrong', 403)
        self.reply(f'signed by {key}')


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 2048

    def __init__(self, port, certificate=None):
        self.tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            self.tls.load_cert_chain(f'{DIR}/{certificate}')
        super().__init__(('::', port), Handler)

    def server_bind(self):
        self.socket.bind(self.server_address)

    def finish_request(self, request, address):
        try:
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as peer:
                Handler(peer, address, self)
        except OSError:
            pass


def serve_names(listener):
    """Names that start with "flip" are public when first asked for, and private afterwards."""
    seen = set()
    while True:
        packet, peer = listener.recvfrom(512)
        end = packet.index(0, 12)
        name = re.sub(r'[\0-\37]', '.', packet[13:end].decode())
        answer = b''
        if packet[end + 2] == 1:
            log(question=name)
            flipped = name.startswith('flip') and name in seen
            seen.add(name)
            answer = struct.pack('!HHHIH4s', 0xc00c, 1, 1, 0, 4,
                                 socket.inet_aton('192.168.77.10' if flipped else '93.184.216.14'))
        head = packet[:2] + struct.pack('!5H', 0x8180, 1, bool(answer), 0, 0)
        listener.sendto(head + packet[12:end + 5] + answer, peer)


def main():
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(('93.184.216.53', 53))
    for arguments in [(25,), (8080,), (443, 'server.pem'), (8443, 'server.pem'),
                      (4443, 'stranger.pem'), (80,)]:
        threading.Thread(target=Server(*arguments).serve_forever, args=(60,)).start()
    serve_names(names)


main()
