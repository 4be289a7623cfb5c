#!/usr/bin/python3
"""type-page.py PAGE [HEADING [BLOCK]]: follows a page of the manual in a real terminal.

Types each command of the `console` blocks (under HEADING; only the BLOCKth, from 1) into bash, at
the prompt that the page shows. The command must succeed, or fail if it ends in `# fails`, and print
the lines shown, in order. In those, a number or an id stands for any, and `...` for any text. A
line that ends in `[y/N] y` is answered, and a request's id is typed as it was last printed.
A block after `<!-- PATH -->` is written to that file. The user's prompt must be '<$?>$ '.
"""
import os
import pty
import re
import sys
import termios

BLOCK = re.compile(r"^(?:<!-- (\S+) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^((?:\(sjail\) )?)\$ (.*)\n", re.M)
PROMPT = re.compile(r"((?:\(sjail\) )?)<(\d+)>\$ \Z")
REQUEST = r"\b[0-9a-f]{8}\b"
ID = r"\b[0-9a-f]{8,}\b|\d+"


class Terminal:
    def __init__(self):
        pid, self.fd = pty.fork()
        if not pid:
            os.execvpe("bash", ["bash"], {**os.environ, "TERM": "dumb"})
        termios.tcsetwinsize(self.fd, (50, 500))
        self.read()

    def read(self, agree=False):
        """Returns what was printed before the next prompt, and the status that it shows."""
        text = ""
        while not (prompt := PROMPT.search(text)):
            more = os.read(self.fd, 65536).decode(errors="replace").replace("\r", "")
            print(more, end="", flush=True)
            text += more
            if agree and text.endswith("[y/N] "):
                os.write(self.fd, b"y\n")
        self.prompt, self.printed = prompt[1], text
        return text[:prompt.start()], int(prompt[2])

    def follow(self, prompt, command, shown):
        if prompt != self.prompt:
            sys.exit(f"\nthe page has another prompt for: {command}")
        command = re.sub(REQUEST, lambda _: re.findall(REQUEST, self.printed)[-1], command)
        os.write(self.fd, command.encode() + b"\n")
        text, status = self.read("[y/N] y\n" in shown)
        if bool(status) != command.endswith("# fails"):
            sys.exit(f"\nstatus {status} from: {command}")
        lines = iter(" ".join(line.split()) for line in text.split("\n")[1:])
        for line in shown.splitlines():
            if line.strip() not in ("", "...") and not any(map(pattern(line).fullmatch, lines)):
                sys.exit(f"\n`{command}` did not print: {line}")


def pattern(line):
    parts = " ".join(line.split()).split("...")
    return re.compile(".*".join("[0-9a-f]+".join(map(re.escape, re.split(ID, part)))
                                for part in parts))


def main(page, heading=None, number=None):
    with open(page) as file:
        text = file.read()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = BLOCK.findall(text)
    terminal, typed = Terminal(), 0
    for path, kind, body in [blocks[int(number) - 1]] if number else blocks:
        if path:
            path = os.path.expanduser(path)
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            with open(path, "w") as file:
                file.write(body)
        elif kind == "console":
            parts = COMMAND.split(body)[1:]
            for step in zip(parts[::3], parts[1::3], parts[2::3]):
                terminal.follow(*step)
                typed += 1
    if not typed and not number:
        sys.exit("found no command")


main(*sys.argv[1:])
