#!/usr/bin/env python3
"""complete-line bash|zsh LINE: types LINE and a Tab into the shell, and prints what it offers."""

import os
import pty
import sys
import tempfile

SETUP = {
    "bash": r"""
. /opt/sjail/share/bash-completion/completions/sjail
record() { _sjail "$@"; printf '%s\n' "${COMPREPLY[@]}" >"$OFFERS"; kill -KILL $$; }
complete -F record sjail
""",
    "zsh": r"""
fpath=(/opt/sjail/share/zsh/site-functions $fpath)
autoload compinit; compinit -u -C -d $HOME/.zcompdump
compadd() {
    local -a offers
    if [[ ${@[1,(i)(-|--)]} != *-[OAD]\ * ]]; then
        builtin compadd -O offers "$@"
        print -rl -- $offers >>$OFFERS
    fi
    builtin compadd "$@"
}
finish() { kill -KILL $$; }
comppostfuncs=(finish)
""",
}


def main():
    shell, line = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        setup, offers = directory + "/.zshrc", directory + "/offers"
        with open(setup, "w") as file:
            file.write(SETUP[shell] + "PS1=ready:\n")
        pid, terminal = pty.fork()
        if pid == 0:
            os.environ.update(OFFERS=offers, ZDOTDIR=directory, TERM="xterm")
            os.execvp(shell, [shell, "--rcfile", setup] if shell == "bash" else [shell, "-d"])
        seen = b""
        while b"ready:" not in seen:
            seen += os.read(terminal, 4096)
        os.write(terminal, line.encode() + b"\t")
        os.waitpid(pid, 0)
        if os.path.exists(offers):
            with open(offers) as file:
                sys.stdout.writelines(offer + "\n" for offer in file.read().split())


main()
