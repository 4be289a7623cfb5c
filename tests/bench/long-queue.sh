#!/bin/bash
# What a long queue and a long history cost. PARTS chooses among "history queue"; JOBS and HISTORY
# size them.
set -euo pipefail

top=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
# shellcheck source=tests/cluster/lib/enter.sh
. "$top/tests/cluster/lib/enter.sh"

: "${PARTS:=history queue}" "${JOBS:=4000}" "${HISTORY:=40000}" "${RUNS:=3}"
CLUSTER_DIR=$CLUSTERS/bench-long-queue-$$

cluster() { "$top/tests/cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=/home/alice/project enter login alice "$@"; }

part_history() {
	local job

	printf '\n%-48s %12s %12s\n' "$HISTORY jobs in accounting (at most 2x)" real jailed
	job=$(alice sjail --quiet sbatch --parsable --wait --wrap true)
	until (($(alice sacct -nP -o state | grep -c COMPLETED) > 1)); do sleep 1; done
	alice old-accounting.py "$job" "$HISTORY" | enter login root mariadb --socket=/run/mysql/socket
	(($(alice sjail --quiet sacct -nX | wc -l) == HISTORY - HISTORY / 10 + 1))
	alice time-pairs.py "$RUNS" sacct "$RUNS" 'sacct -X' "$RUNS" 'sacct -XP -o jobid,state'
}

count_bytes() {
	local command submit='sbatch --hold --wrap true'

	printf '\n%-48s %12s %12s\n' "Bytes, with $1 jobs queued" real jailed
	for command in "$submit --dependency=afterok:$first:$second" "scontrol hold $first,$second" \
		squeue; do
		# The first look at a queue finds out that it is long.
		alice sjail --quiet sh -c "$command" >/dev/null
		printf '%-48.48s %12d %12d\n' "$command" "$(alice slurm-bytes.sh sh -c "$command")" \
			"$(alice slurm-bytes.sh sjail --quiet sh -c "$command")"
	done
	command="for i in \$(seq 20); do $submit; done"
	alice tee budget.json >/dev/null <<<'{ "slurm": { "limits": { "queued_jobs": 100000 } } }'
	alice mv budget.json /home/alice/.config/sjail/config.json
	printf '%-48s %12d %12d\n' "20 submissions under a budget" \
		"$(alice slurm-bytes.sh sh -c "$command")" \
		"$(alice slurm-bytes.sh sjail --quiet sh -c "$command")"
	alice rm /home/alice/.config/sjail/config.json
}

part_queue() {
	first=$(alice sjail --quiet sbatch --parsable --hold --wrap true)
	second=$(alice sjail --quiet sbatch --parsable --hold --wrap true)
	count_bytes 2
	# An update gives each task of an array a record of its own.
	array=$(alice sbatch --parsable --hold --array="1-$JOBS" --wrap true)
	alice scontrol update "JobId=${array}_[2-$JOBS]" Comment=split
	(($(alice scontrol --oneliner show job | wc -l) >= JOBS))
	# slurmctld tells slurmdbd of them over the same loopback.
	until alice sdiag | grep -q 'DBD Agent queue size: *0' &&
		(($(alice slurm-bytes.sh sleep 6) < 20000)); do sleep 1; done
	count_bytes "$JOBS"
}

trap 'cluster down' EXIT
cluster up --owner $$ --conf "MaxJobCount=$((JOBS + 5000))" --conf "MaxArraySize=$((JOBS + 1))"
enter login alice mkdir -p project .config/sjail
for part in $PARTS; do
	"part_$part"
done
