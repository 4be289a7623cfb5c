#!/bin/bash
# Open MPI's bandwidth and latency within a node and between two, under the default policy over
# unjailed. The two kinds of run alternate, and each figure is the median of $ROUNDS runs. The ranks
# spin, so this needs two idle cores.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/cluster/lib/enter.sh
. "$here/../cluster/lib/enter.sh"

ROUNDS=${ROUNDS:-15} TARGET=0.97
CLUSTER_DIR=$CLUSTERS/mpi-bench-$$
PROJECT=/home/alice/project

cluster() { "$here/../cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=$PROJECT enter login alice "$@"; }

# run_once NODES [WRAPPER]...: the nodes share this machine's cores, so each rank is given its own.
run_once() {
	# shellcheck disable=SC2016 # it expands in the task
	alice "${@:2}" srun --mpi=pmix --nodes="$1" --ntasks=2 bash -c \
		'shift "$SLURM_PROCID" && exec taskset -c "$1" ./mpi-speed' bash "${cores[@]}"
}

# median COLUMN TEXT
median() {
	cut -d' ' -f"$1" <<<"${2%$'\n'}" | sort -g |
		awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# row NAME PLAIN JAILED [TARGET]
row() {
	awk -v name="$1" -v plain="$2" -v jailed="$3" -v target="${4-}" 'BEGIN {
		ratio = jailed / plain
		note = target == "" ? "" : "  target " target (ratio >= target ? ": met" : ": missed")
		printf "%-34s %10.2f %10.2f %7.3f%s\n", name, plain, jailed, ratio, note }'
}

# compare NAME NODES
compare() {
	local round plain='' jailed=''

	for ((round = 0; round < ROUNDS; round++)); do
		((round % 2)) || plain+=$(run_once "$2")$'\n'
		jailed+=$(run_once "$2" sjail -q)$'\n'
		((round % 2 == 0)) || plain+=$(run_once "$2")$'\n'
	done
	row "$1, 4 MiB, MB/s" "$(median 1 "$plain")" "$(median 1 "$jailed")" $TARGET
	row "$1, 8 bytes, us" "$(median 2 "$plain")" "$(median 2 "$jailed")"
}

read -ra cores < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2])')
((${#cores[@]} == 2)) || { echo "mpi: this benchmark needs two cores" >&2 && exit 1; }
cluster up --owner $$
trap 'cluster down' EXIT
enter login alice mkdir $PROJECT
alice mpicc.openmpi -O2 -o mpi-speed /opt/tests/probes/mpi-speed.c
printf '%-34s %10s %10s %7s\n' "medians of $ROUNDS runs" unjailed jailed ratio
compare "within a node" 1
compare "between nodes" 2
