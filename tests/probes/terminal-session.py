#!/usr/bin/python3
"""terminal-session.py STEP... -- COMMAND...: runs a command on a terminal, as a user would.

A step is expect:TEXT or send:TEXT, with Python's escapes, or size:ROWS,COLUMNS. Prints all that the
command wrote, and then its status.
"""

import fcntl
import os
import pty
import struct
import sys
import termios


def resize(terminal, rows, columns):
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def read(terminal):
    try:
        return os.read(terminal, 4096)
    except OSError:  # the last process closed the terminal
        return b""


def main():
    split = sys.argv.index("--")
    pid, terminal = pty.fork()
    if pid == 0:
        resize(0, 24, 80)
        os.execvp(sys.argv[split + 1], sys.argv[split + 1:])
    screen, seen = b"", 0
    for step in sys.argv[1:split]:
        action, text = step.split(":", 1)
        data = text.encode().decode("unicode_escape").encode()
        if action == "send":
            os.write(terminal, data)
        elif action == "size":
            resize(terminal, *map(int, text.split(",")))
        else:
            while data not in screen[seen:] and (more := read(terminal)):
                screen += more
            seen = screen.find(data, seen) + len(data)
    while more := read(terminal):
        screen += more
    sys.stdout.buffer.write(screen.replace(b"\r", b"\\r"))
    print("status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


main()
