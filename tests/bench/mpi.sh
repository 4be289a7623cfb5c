#!/bin/bash
# Open MPI's bandwidth and latency within a node and between two, under the default policy over
# unjailed. The two kinds of run alternate, and the speed is the median ratio of $ROUNDS such pairs.
# The ranks spin, so this needs two idle cores.
# shellcheck disable=SC2016 # awk and the task expand them
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/cluster/lib/enter.sh
. "$here/../cluster/lib/enter.sh"

ROUNDS=${ROUNDS:-61} TARGET=0.97
CLUSTER_DIR=$CLUSTERS/mpi-bench-$$
PROJECT=/home/alice/project

cluster() { "$here/../cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=$PROJECT enter login alice "$@"; }

# run_once NODES [WRAPPER]...: the nodes share this machine's cores, so each rank is given its own.
run_once() {
	alice "${@:2}" srun --quiet --mpi=pmix --nodes="$1" --ntasks=2 bash -c \
		'shift "$SLURM_PROCID" && exec taskset -c "$1" ./mpi-speed' bash "${cores[@]}"
}

# row NAME PLAIN JAILED SPEED RUNS: the middle three are awk's expressions for a line of RUNS.
row() {
	local expression sorted=()

	for expression in "$2" "$3" "$4"; do
		sorted+=("$(awk "NF { print $expression }" <<<"$5" | sort -g | xargs)")
	done
	printf '%s\n' "${sorted[@]}" | awk -v name="$1" -v target=$TARGET '
		function at(share) { return $(1 + int((NF - 1) * share + 0.5)) }
		{ median[NR] = at(0.5) }
		END { printf "%-28s %9.2f %9.2f %6.3f  %.3f to %.3f  %s\n", name, median[1],
			median[2], median[3], at(0.25), at(0.75),
			(median[3] >= target ? "met" : "missed") }'
}

# compare NAME NODES
compare() {
	local round plain jailed runs=''

	for ((round = 0; round < ROUNDS; round++)); do
		((round % 2)) || plain=$(run_once "$2")
		jailed=$(run_once "$2" sjail -q)
		((round % 2 == 0)) || plain=$(run_once "$2")
		runs+="$plain $jailed"$'\n'
	done
	row "$1, 4 MiB, MB/s" '$1' '$3' '$3 / $1' "$runs"
	row "$1, 8 bytes, us" '$2' '$4' '$2 / $4' "$runs"
}

read -ra cores < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2])')
((${#cores[@]} == 2)) || { echo "mpi: this benchmark needs two cores" >&2 && exit 1; }
cluster up --owner $$
trap 'cluster down' EXIT
enter login alice mkdir $PROJECT
alice mpicc.openmpi -O2 -o mpi-speed /opt/tests/probes/mpi-speed.c
printf '%-28s %9s %9s %6s  %-14s  %s\n' "medians of $ROUNDS pairs" unjailed jailed speed quartiles \
	"at least $TARGET"
compare "within a node" 1
compare "between nodes" 2
