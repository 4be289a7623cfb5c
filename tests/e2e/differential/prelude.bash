# shellcheck shell=bash
# Functions for the cases. $job is the latest job that one of them submitted.
set -o pipefail

# Runs a command, and prints its status.
try() {
	"$@"
	echo "status $?"
}

# Writes job.sh, a bash script with these lines.
script() {
	printf '%s\n' '#!/bin/bash' "$@" >job.sh
	chmod +x job.sh
}

await() {
	until "$@"; do
		sleep 0.5
	done
}

# Submits a job, or ends the case.
submit() {
	job=$(sbatch --parsable "$@") || { echo "sbatch: status $?" && exit 1; }
	job=${job%%;*}
}

# Submits a job that never runs, and prints all of its fields.
held() {
	submit --hold "$@"
	scontrol show job "$job"
}

# Prints the fields of $job that a regular expression names.
fields() {
	scontrol show job "$job" | grep -oE "\\b($1)=[^ ]*" | paste -sd ' '
}

has_state() {
	[[ $(squeue --noheader --states=all --jobs="$job" --format=%T | sort -u) == "$1" ]]
}

has_ended() {
	local queued

	queued=$(squeue --noheader --jobs="$job,$job") || exit
	[[ -z $queued ]]
}

finish() {
	await has_ended
	fields 'JobName|JobState|ExitCode'
}

# Runs a batch job to its end.
batch() {
	submit "$@"
	finish
}

# Has accounting got all of $job, with its $1 array tasks?
is_accounted() {
	local states

	states=$(sacct -nP --jobs="$job" --format=JobID,State,Partition) || exit
	# The record of a job's start, which has its partition, can be the last to arrive.
	[[ $states == *\|main* && ! $states =~ PENDING|RUNNING|\[ ]] &&
		(($(grep -c '|main$' <<<"$states") == ${1:-1}))
}

# Saves the environment that new_variables compares with.
save_variables() {
	env >_before
}

# Ports, times and process ids are new each time, $_ is the path of the shim, and $SLURM_CONF is
# sjail's own; see intended.cases.
steady_variables() {
	sed -E '/^(_|SLURM_CONF)=/d; s/^(SLURM_(TASK_PID|JOB_(START|END)_TIME|[A-Z_]*_PORT))=[0-9]+$/\1=<id>/' | sort
}

# Prints how the output of env(1), on stdin, differs from the saved one.
new_variables() {
	# The jail adds these two on purpose.
	steady_variables | comm -3 <(steady_variables <_before) - |
		grep -vxP '\t(LD_PRELOAD=/run/sjail/libexec/sjail-door.so|GRPC_DNS_RESOLVER=native)'
}

# Errors that sjail prints in slurmstepd's place never name the node; see intended.cases.
plain_prefix() {
	sed -E 's/^(slurmstepd(-\w+)?:|\[[0-9T:.-]+\]) //' "$@"
}

# Only sjail says why a job died before its log; see intended.cases.
without_early_end() {
	sed '/^sjail: job .* ended before it could open its log:$/,+1d'
}
