#!/usr/bin/python3
"""A mock of the model APIs of Anthropic, Bedrock, OpenAI and Google, and of their token endpoints.

usage: model-api.py CERTIFICATE KEY LOG

The "model" obeys the latest prompt of the form `Run <<COMMAND>>`: it has the agent's shell tool
run COMMAND, and then answers with what the tool returned. Only a key that holds FAKE-REAL is
accepted, and not if it also holds "expired". LOG gets a line of JSON for each request.
"""

import base64
import hashlib
import http.server
import itertools
import json
import re
import ssl
import struct
import sys
import time
import urllib.parse
import zlib

SHELL_TOOLS = ("Bash", "bash", "run_shell_command", "exec")
KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
serial = itertools.count(1)


def objects(value):
    """Yields each object within a JSON value, in the order of the text."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


def text_of(value):
    if isinstance(value, str):
        return value
    return "\n".join(item[key] for item in objects(value) for key in ("text", "output", "error")
                     if isinstance(item.get(key), str))


def decide(history, tools):
    """Returns (tool, command) for a call, or (None, text) for an answer."""
    command = result = None
    for item in objects(history):
        if item.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output"):
            result = text_of(item.get("content", item.get("output", "")))
        elif "functionResponse" in item:
            result = text_of(item["functionResponse"])
        for key in ("text", "content"):
            found = isinstance(item.get(key), str) and re.search("Run <<(.*)>>", item[key], re.S)
            if found:
                command, result = found[1], None
    names = [item.get("name") for item in objects(tools)]
    tool = next((name for name in SHELL_TOOLS if name in names), None)
    if result is not None:
        return None, "The command said: " + result
    return (tool, command) if tool and command else (None, "Hello from the mock.")


def anthropic(request):
    tool, text = decide(request["messages"], request.get("tools"))
    usage = {"input_tokens": 1, "output_tokens": 1}
    if tool:
        block = {"type": "tool_use", "id": f"toolu_{next(serial)}", "name": tool, "input": {}}
        delta = {"type": "input_json_delta",
                 "partial_json": json.dumps({"command": text, "description": "As asked"})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    return [
        {"type": "message_start",
         "message": {"id": f"msg_{next(serial)}", "type": "message", "role": "assistant",
                     "model": request.get("model", "mock"), "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "usage": usage,
         "delta": {"stop_reason": "tool_use" if tool else "end_turn"}},
        {"type": "message_stop"},
    ]


def openai(request):
    tool, text = decide(request["input"], request)
    name = f"item_{next(serial)}"
    if tool == "exec":  # Codex calls its tools from JavaScript
        script = f"text((await tools.exec_command({json.dumps({'cmd': text})})).output)"
        item = {"type": "custom_tool_call", "id": name, "call_id": name, "name": tool,
                "input": script, "status": "completed"}
        delta = {"type": "response.custom_tool_call_input.delta", "delta": script}
        start = {**item, "input": ""}
    elif tool:
        arguments = {"command": text, "description": "As asked"}
        item = {"type": "function_call", "id": name, "call_id": name, "name": tool,
                "arguments": json.dumps(arguments), "status": "completed"}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        start = {**item, "arguments": ""}
    else:
        item = {"type": "message", "id": name, "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}]}
        delta = {"type": "response.output_text.delta", "delta": text, "content_index": 0}
        start = {**item, "content": []}
    response = {"id": f"resp_{next(serial)}", "created_at": 1, "model": request["model"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": start},
        {**delta, "item_id": name, "output_index": 0},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed",
         "response": {**response, "status": "completed", "output": [item], "usage": usage}},
    ]


def google(request):
    tool, text = decide(request["contents"], request.get("tools"))
    part = {"functionCall": {"name": tool, "args": {"command": text}}} if tool else {"text": text}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}}


def bedrock_frame(event):
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", b"chunk"),
                            (b":content-type", b"application/json")))
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def signed_token(signature):
    claims = {"exp": int(time.time()) + 864000, "email": "alice@example.org",
              "https://api.openai.com/auth": {"chatgpt_account_id": "account-1",
                                              "chatgpt_plan_type": "plus"}}
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
             for part in ({"alg": "RS256"}, claims)]
    return ".".join(parts + [signature])


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def key(self):
        return next((self.headers[name] for name in KEY_HEADERS if name in self.headers), "")

    def record(self, body):
        entry = {"host": self.headers["host"], "method": self.command, "path": self.path,
                 "key": self.key(), "body": body.decode(errors="replace")}
        with open(sys.argv[3], "ab", buffering=0) as log:
            log.write(json.dumps(entry).encode() + b"\n")

    def read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def reply(self, body, status=200, kind="application/json"):
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, events):
        text = "".join((f"event: {event['type']}\n" if "type" in event else "") +
                       f"data: {json.dumps(event)}\n\n" for event in events)
        self.reply(text.encode(), kind="text/event-stream")

    def refresh(self, body):
        text = body.decode()
        form = json.loads(text) if text.startswith("{") else dict(urllib.parse.parse_qsl(text))
        if "FAKE-REAL" not in form.get("refresh_token", ""):
            return self.reply({"error": "invalid_grant"}, 400)
        tokens = {"access_token": "FAKE-REAL-renewed-access", "expires_in": 28800,
                  "refresh_token": "FAKE-REAL-renewed-refresh", "token_type": "Bearer"}
        if "openai" in self.headers["host"]:
            tokens["access_token"] = signed_token("FAKE-REAL-renewed-access")
            tokens["id_token"] = signed_token("FAKE-REAL-renewed-id")
        return self.reply(tokens)

    def read_frame(self):
        first, second = self.rfile.read(2) or (8, 0)
        size = second & 127
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
        mask = self.rfile.read(4)
        return first & 15, bytes(a ^ b for a, b in zip(self.rfile.read(size),
                                                       itertools.cycle(mask)))

    def websocket(self):
        """OpenAI's Responses over a WebSocket, where a request may continue the one before."""
        digest = hashlib.sha1((self.headers["sec-websocket-key"] + WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest.digest()).decode())
        self.end_headers()
        self.close_connection = True
        history = []
        while (frame := self.read_frame())[0] == 1:
            self.record(frame[1])
            request = json.loads(frame[1])
            history = (history if request.get("previous_response_id") else []) + request["input"]
            events = openai({**request, "input": history})
            if request.get("generate") is False:
                events[-1]["response"]["output"] = []
                events = [events[0], events[-1]]
            for event in events:
                data = json.dumps(event).encode()
                size = bytes([len(data)]) if len(data) < 126 else \
                    b"\x7e" + struct.pack(">H", len(data))
                self.wfile.write(b"\x81" + size + data)

    def serve(self):
        body = self.read_body()
        path = self.path.split("?")[0]
        self.record(body)
        if path.endswith("/token"):
            self.refresh(body)
        elif "FAKE-REAL" not in self.key().replace("FAKEREAL", "FAKE-REAL") or \
                "expired" in self.key():
            self.reply({"error": {"type": "authentication_error", "message": "wrong key"}}, 401)
        elif path.endswith("/responses") and "upgrade" in self.headers:
            self.websocket()
        elif path.endswith("/responses"):
            self.stream(openai(json.loads(body)))
        elif path.endswith("/messages"):
            self.stream(anthropic(json.loads(body)))
        elif path.endswith("/invoke-with-response-stream"):
            self.reply(b"".join(map(bedrock_frame, anthropic(json.loads(body)))),
                       kind="application/vnd.amazon.eventstream")
        elif path == "/v1internal:streamGenerateContent":
            self.stream([{"response": google(json.loads(body)["request"])}])
        elif path.endswith(":streamGenerateContent"):
            self.stream([google(json.loads(body))])
        elif path == "/v1internal:loadCodeAssist":
            self.reply({"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "mock"})
        elif path == "/backend-api/wham/accounts/check":
            self.reply({"accounts": [{"id": "account-1",
                                      "workspace_backend_origin": "NO_CONSTRAINT",
                                      "account_routing_override": "NO_CONSTRAINT"}]})
        elif path == "/tokeninfo":
            self.reply({"expires_in": 28800, "scope": "openid"})
        else:
            self.reply({"error": {"type": "not_found_error", "message": "not mocked"}}, 404)

    do_GET = do_HEAD = do_POST = serve


def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1], sys.argv[2])
    server = http.server.ThreadingHTTPServer(("", 443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True,
                                        do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    main()
