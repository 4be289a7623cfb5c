#!/usr/bin/env bats
# A jail that the user starts within a job of their own can add jailed steps to it, and no more.
# shellcheck disable=SC2016,SC2154 # the commands expand in the job; batch sets $job

load lib/cluster
load lib/confined

setup_file() { cluster_start; }

setup() {
	test_setup
	put_probe
}

@test "under salloc, steps run jailed in that job, in both entry modes" {
	run alice salloc -Q srun ./probe
	assert_output "$FREE"
	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		run alice salloc -Q -N2 sh -c 'sjail -q srun sh -c "./probe; [ \$SLURM_JOB_ID = $SLURM_JOB_ID ]"; exit $?'
		assert_success
		assert_output "$CONFINED"$'\n'"$CONFINED"
	done
	run alice salloc -Q sjail -q srun ./probe
	assert_output "$CONFINED"
}

@test "in a batch job and in a step, steps run jailed, and the job's own stay free" {
	batch sbatch -N2 --wrap 'sjail -q srun ./probe; srun -N1 -n1 ./probe'
	assert_output "$CONFINED"$'\n'"$CONFINED"$'\n'"$FREE"
	assert_job_state "$job" COMPLETED
	run alice srun sjail -q srun --overlap ./probe
	assert_output "$CONFINED"
}

@test "neither the jail nor its steps can do anything else to the job" {
	put others 755 <<-'END'
		#!/bin/sh
		id=$SLURM_JOB_ID
		exec 2>/dev/null
		squeue -h -j "$id" -o listed
		scontrol update job="$id" comment=changed && echo changed
		scontrol write batch_script "$id" - | grep -q others && echo read
		[ "$1" ] || exit 0
		scancel --signal=USR1 --full "$id"
		scancel "$id"
		scontrol requeue "$id"
		exit 0
	END
	batch sbatch --wrap './others'
	assert_output $'listed\nchanged\nread'
	batch sbatch --wrap 'sjail -q ./others all; sjail -q srun ./others all; echo survived'
	assert_output survived
	assert_job_state "$job" COMPLETED
	assert_equal "$(job_field "$job" Restarts)" 0
}

@test "a variable that names another of the user's jobs admits nothing" {
	put claim 755 <<-'END'
		#!/bin/sh
		SLURM_JOB_ID=$1 srun --overlap echo outside
		SLURM_JOB_ID=$1 sjail -q srun --overlap echo admitted 2>&1 | grep -o -e admitted -e 'does not hold this jail'
		exit 0
	END
	# Both jobs come from one session, so Slurm records the same origin for them.
	run alice_sh 'other=$(salloc --no-shell -w node1 2>&1 | sed -n "s/.*Granted job allocation //p")
		./claim "$other"
		salloc -Q ./claim "$other"
		srun -Q -w node1 ./claim "$other"'
	assert_output "$(printf 'outside\ndoes not hold this jail\n%.0s' 1 2 3)"
}

@test "a stopped project starts no task in the user's own job, on any node" {
	alice salloc -Q -N2 sjail -q srun touch before
	alice sjail --stop
	run alice salloc -Q -N2 sjail -q srun touch after
	assert_failure
	assert_contains "this project was stopped"
	assert alice test -e before
	refute alice test -e after
}

@test "sbcast reaches each node of the user's own job" {
	put file <<<sent
	run alice salloc -Q -N2 sjail -q sh -c 'sbcast file /tmp/sent && srun cat /tmp/sent'
	assert_output $'sent\nsent'
	refute alice srun test -e /tmp/sent
}
