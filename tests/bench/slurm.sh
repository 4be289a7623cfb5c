#!/bin/bash
# Slurm's clients in a running jail, beside the real ones: medians of runs that take turns.
# PARTS chooses among "clients srun output requests queue"; JOBS and HISTORY size the long queue.
set -euo pipefail

top=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
# shellcheck source=tests/cluster/lib/enter.sh
. "$top/tests/cluster/lib/enter.sh"

: "${PARTS:=clients srun output requests queue}" "${JOBS:=10000}" "${HISTORY:=100000}"
: "${OUTPUT_MIB:=32}"
CLUSTER_DIR=$CLUSTERS/bench-slurm-$$

cluster() { "$top/tests/cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=/home/alice/project enter login alice "$@"; }

heading() {
	printf '\n%-48s %12s %12s\n' "$1" real jailed
}

part_clients() {
	heading "Clients (squeue at most 1.3x, sbatch 1.25x)"
	alice sjail --quiet sbatch --quiet --hold --array=1-9 --wrap true
	alice time-pairs.py 201 squeue 201 'sbatch --hold --wrap true'
	alice scancel --me
}

part_srun() {
	local entry

	for entry in spank launcher; do
		heading "srun, entry $entry (at most 1.25x)"
		alice tee /home/alice/.config/sjail/config.json >/dev/null \
			<<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		alice time-pairs.py 41 'srun --quiet true' 41 'srun --quiet -N1 -n8 true'
	done
	alice rm /home/alice/.config/sjail/config.json
}

part_output() {
	heading "$OUTPUT_MIB MiB through srun (at most 1.03x)"
	alice sh -c 'yes "$(printf %0999d 0)" | head -c "$0"M >lines' "$OUTPUT_MIB"
	alice time-pairs.py 31 'srun --quiet cat lines' 31 'srun --quiet --output=out cat lines'
	alice rm lines out
}

part_requests() {
	local job

	heading "Requests to slurmctld (at most one more)"
	job=$(alice sjail --quiet sbatch --parsable --begin=now+1day --wrap true)
	alice time-pairs.py --requests 1 squeue 1 'squeue --me' 1 "squeue -j $job" 1 'squeue -s' \
		1 'squeue --json' 1 "scontrol show job $job" 1 "scontrol hold $job" \
		1 'scancel --name=none' 1 sprio 1 sinfo 1 sshare 1 sacct 1 'sbatch --hold --wrap true'
	alice scancel --me
}

part_queue() {
	heading "$JOBS jobs in scope, $HISTORY in history (at most 1.5x)"
	alice sjail --quiet sh -c "seq $JOBS | xargs -P4 -I{} sbatch --quiet --hold --wrap true"
	alice sh -c 'old-ledger.py ~/.local/state/sjail/projects/*/jobs "$0"' "$HISTORY"
	# A job out of scope, so that the user's whole queue is not the answer.
	alice sbatch --quiet --hold --wrap true
	(($(alice sjail --quiet squeue --noheader | wc -l) == JOBS))
	alice time-pairs.py 21 squeue 21 "squeue --format='%i %T %j'" 21 "squeue --format='%i %Z'"
}

trap 'cluster down' EXIT
cluster up --owner $$ --cpus 8 --conf "MaxJobCount=$((JOBS + 5000))" --conf MinJobAge=2
enter login alice mkdir -p project .config/sjail
for part in $PARTS; do
	"part_$part"
done
