#!/bin/bash
# What a job's nodes ask of slurmctld and of the shared filesystem to find each other, by counts, at
# 2 and at 16 nodes. Each task connects to every node, by its name and by an address that has none.
# shellcheck disable=SC2016 # awk and the task expand them
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/cluster/lib/enter.sh
. "$here/../cluster/lib/enter.sh"

CLUSTER_DIR=$CLUSTERS/width-bench-$$
PROJECT=/home/alice/project

cluster() { "$here/../cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=$PROJECT enter login alice "$@"; }
root() { enter login root "$@"; }

# await COUNT PREFIX: until that many tasks have made their file. It ends the run if they do not.
await() {
	alice timeout 300 sh -c 'until [ "$(ls | grep -c "^$1\.")" = "$0" ]; do sleep 0.2; done' "$@"
}

# Requests by alice, who makes none on the login host but through one srun.
requests() {
	root sdiag | awk '$1 == "alice" { sub(/.*count:/, ""); count = $1 } END { print count + 0 }'
}

# start NODES [WRAPPER]...: a step whose tasks wait for the file "go" before they connect.
start() {
	alice rm -f go end
	alice sh -c 'rm -f up.* reached.*'
	alice "${@:2}" srun --quiet --nodes="$1" --nodelist="node[1-$1]" python3 task.py >&2 &
	step=$!
	await "$1" up
}

connect() {
	alice touch go
	await "$1" reached
}

finish() {
	alice touch end
	wait "$step"
}

# count_requests NODES [WRAPPER]...
count_requests() {
	local before

	before=$(requests)
	start "$@"
	connect "$1"
	finish
	echo $(($(requests) - before))
}

# The different shared files and directories that node1's fence opens while its task connects.
count_files() {
	local tracer

	start "$1" sjail -q
	enter node1 root sh -c 'rm -f /tmp/trace*; echo $$ >/tmp/trace.pid; exec strace -fy -o /tmp/trace \
		-e trace=open,openat,openat2 -p "$(pgrep -x sjail-fence-mon)" 2>/tmp/trace.log' &
	tracer=$!
	enter node1 root timeout 60 sh -c 'until grep -qs attached /tmp/trace.log; do sleep 0.1; done'
	connect "$1"
	enter node1 root sh -c 'kill "$(cat /tmp/trace.pid)"'
	wait $tracer || true
	finish
	enter node1 root grep -oP '= \d+<\K/home/[^>]*' /tmp/trace | sort -u | wc -l
}

without_controller() {
	start "$1" sjail -q
	cluster stop slurmctld
	connect "$1"
	cluster start slurmctld
	finish
	echo works
}

cluster up --owner $$ --nodes 16 --conf PrivateData=nodes
trap 'cluster down' EXIT
enter login alice mkdir $PROJECT
alice tee task.py >/dev/null <<'PYTHON'
import os, socket, time

def meet(mine, awaited):
    open(f"{mine}.{socket.gethostname()}", "w").close()
    while not os.path.exists(awaited):
        time.sleep(0.5)

server = socket.create_server(("", 7000), family=socket.AF_INET6, dualstack_ipv6=True, backlog=99)
meet("up", "go")
for name in sorted(entry[3:] for entry in os.listdir() if entry.startswith("up.")):
    number = socket.gethostbyname(name).split(".")[3]
    for host in name, f"fd77::{number}":
        socket.create_connection((host, 7000)).close()
meet("reached", "end")
PYTHON
printf '%5s %28s %14s %16s\n' nodes "requests: plain, jailed" "shared files" "slurmctld down"
for nodes in 2 16; do
	plain=$(count_requests $nodes)
	jailed=$(count_requests $nodes sjail -q)
	files=$(count_files $nodes)
	down=$(without_controller $nodes)
	printf '%5s %28s %14s %16s\n' $nodes "$plain, $jailed" "$files" "$down"
done
