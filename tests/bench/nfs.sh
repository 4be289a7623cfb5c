#!/bin/bash
# Operations on the NFS server that holds home, project and state, with cold caches. It runs in the
# guest of `./dev vm`. Each thing is done once before it is counted, so the project has its state.
set -euo pipefail

top=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
# shellcheck source=tests/cluster/lib/enter.sh
. "$top/tests/cluster/lib/enter.sh"

CLUSTER_DIR=$CLUSTERS/bench-nfs-$$
work=$(mktemp -d)

cluster() { "$top/tests/cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=/home/alice/project enter login alice "$@"; }
counters() { enter "$1" root cat /proc/self/mountstats; }

# go_cold HOST: empties the caches of names, attributes and contents, and notes the host's counters.
go_cold() {
	sync
	echo 3 >/proc/sys/vm/drop_caches
	echo 3 >/proc/sys/vm/drop_caches
	counters "$1" >"$work/before"
}

# report LABEL <MOUNTSTATS: what has been added since go_cold. A jail has /home's mount many times.
report() {
	awk -v label="$1" '
		FNR == 1 { sign = NR == 1 ? -1 : 1; seen = 0 }
		$1 == "device" { counts = $2 ~ /:\/export\/home/ && !seen++ }
		counts && $1 ~ /^[A-Z_]+:$/ { added[$1] += sign * $2; total += sign * $2 }
		END {
			printf "%-44s %4d  ", label, total
			for (name in added) if (added[name]) printf " %s%d", name, added[name]
			print ""
		}' "$work/before" -
}

count_command() {
	alice "${@:2}"
	go_cold login
	alice "${@:2}"
	counters login | report "$1"
}

# count_job LABEL NODE [sjail...]: the job's first command on that node prints the counters. On
# node1 that is the batch script. node2 only runs a step's task, which is what a wide job multiplies.
count_job() {
	local show='cat /proc/self/mountstats' node=$2
	local job=("${@:3}" sbatch --quiet --wait --output counters.%j)

	if [[ $node == node1 ]]; then
		job+=(--nodelist node1 --wrap "$show")
	else
		job+=(--nodes 2 --wrap "srun sh -c '[ \$SLURMD_NODENAME != $node ] || $show'")
	fi
	alice "${job[@]}"
	alice sh -c 'rm counters.*'
	go_cold "$node"
	alice "${job[@]}"
	alice sh -c 'cat counters.* && rm counters.*' | report "$1"
	counters "$node" | report "  with its end"
}

files() { alice find /home/alice -type f -printf '%p\n' | sort; }

# new_files LABEL COMMAND...
new_files() {
	files >"$work/files"
	alice "${@:2}"
	echo "$1:"
	files | comm -13 "$work/files" - | sed 's|.*/projects/[^/]*/|state: |; s/^/  /'
}

if [[ ! -e $VM_OPTIONS ]]; then
	echo "this needs an NFS server; run: ./dev vm --nfs 3 6.1 run tests/bench/nfs.sh" >&2
	exit 1
fi
trap 'cluster down; rm -r "$work"' EXIT
cluster up --owner $$
enter login alice mkdir project
count_command "true" true
count_command "sjail true (at most 80)" sjail --quiet true
count_job "a job's start" node1
count_job "a jailed job's start (at most 50)" node1 sjail --quiet
new_files "New files of a jailed array of 4 tasks on 2 nodes" \
	sjail --quiet sbatch --quiet --wait --array 1-4 --nodes 2 --wrap 'srun true'
count_job "a further node's start" node2
count_job "a further node's start, jailed (at most 50)" node2 sjail --quiet
alice git init --quiet
count_command "sjail true, in a git repository" sjail --quiet true
count_job "a jailed job's start there" node1 sjail --quiet
count_job "a further node's start there" node2 sjail --quiet
