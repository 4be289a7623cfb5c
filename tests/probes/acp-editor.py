#!/usr/bin/python3
"""Plays an editor that starts an agent and speaks the Agent Client Protocol on its stdio.

usage: acp-editor.py PROMPT COMMAND...

Prints the agent's answer. Fails on any line of its stdout that is not a message.
"""

import json
import os
import subprocess
import sys

agent = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def call(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}),
          file=agent.stdin, flush=True)
    for line in agent.stdout:
        message = json.loads(line)
        if message.get("id") == method and "result" in message:
            return message["result"]
        if "id" in message:
            sys.exit(f"unexpected: {line}")
        update = message["params"].get("update", {})
        if update.get("sessionUpdate") == "agent_message_chunk":
            print(update["content"]["text"], end="")
    sys.exit(f"the agent ended during {method}")


call("initialize", protocolVersion=1, clientCapabilities={})
session = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": sys.argv[1]}])
agent.stdin.close()
sys.exit(agent.wait())
