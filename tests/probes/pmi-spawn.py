#!/usr/bin/python3
"""pmi-spawn.py PROGRAM...: asks for these as MPI_Comm_spawn does, and prints the answer."""
import os
import socket
import sys

pmi = socket.socket(fileno=int(os.environ["PMI_FD"]))
answers = pmi.makefile()


def ask(request):
    pmi.sendall(request.encode())
    return answers.readline().strip()


ask("cmd=init pmi_version=1 pmi_subversion=1\n")
print(ask("".join(f"mcmd=spawn\nnprocs=1\nexecname={program}\ntotspawns={len(sys.argv) - 1}\n"
                  f"spawnssofar={number}\nargcnt=0\npreput_num=0\ninfo_num=0\nendcmd\n"
                  for number, program in enumerate(sys.argv[1:], 1))), flush=True)
ask("cmd=finalize\n")
