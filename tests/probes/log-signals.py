#!/usr/bin/python3
"""log-signals.py NAME [PID]: lists in caught-NAME each signal that arrives, but for CONT and CHLD.

It makes _up-NAME once it is ready, and ends when the first signal has been followed by a quiet
second. Before that it ends the one at PID, its child, with the signal LAST, which is not listed.
"""

import os
import signal
import sys

LAST = 50
WATCHED = signal.valid_signals() - {signal.SIGCONT, signal.SIGCHLD}


def main():
    signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
    with open(f"caught-{sys.argv[1]}", "w", buffering=1) as log:
        open(f"_up-{sys.argv[1]}", "w").close()
        info = signal.sigwaitinfo(WATCHED)
        while info and info.si_signo != LAST:
            number = info.si_signo
            print(number if number > 31 else signal.Signals(number).name[3:], file=log)
            info = signal.sigtimedwait(WATCHED, 1)
    for pid in map(int, sys.argv[2:]):
        os.kill(pid, LAST)
        os.waitpid(pid, 0)


main()
