#!/bin/bash
# The time to start a jail, beside bubblewrap's, and what an idle one costs. $ROUNDS runs of each.
set -euo pipefail

tests=$(cd "${0%/*}/.." && pwd)
name=bench-start-$$

cluster() { "$tests/cluster/cluster" --name "$name" "$@"; }
alice() { cluster run login alice bash -c "mkdir -p project && cd project || exit; $1"; }

# idle LABEL COMMANDS: measures a jail that has run the commands.
idle() {
	local pid

	alice "rm -f ready; mkfifo ready"
	pid=$(alice "sjail -q sh -c '$2; echo >ready; exec sleep 600' &>/dev/null & cat ready >&2
		echo \$!" 2>/dev/null)
	sleep 2
	echo "$1: $(cluster run login root jail-start.py 0 --idle "$pid")"
	alice "kill $pid; tail --pid $pid -f /dev/null"
}

trap 'cluster down' EXIT
cluster up --owner $$
alice "jail-start.py ${ROUNDS:-300}"
idle "idle jail" true
idle "idle jail with its helpers (at most 10 MB, a wake-up in 2 s)" \
	"squeue; curl -s http://denied.example.org/"
