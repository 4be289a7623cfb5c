#!/usr/bin/env bats
# Nodes that have no homes at all.
# shellcheck disable=SC2016,SC2154 # the config expands $USER; run sets $stderr

load lib/cluster
load lib/state

setup_file() { cluster_start --node-homes absent; }

@test "a job that cannot write the state leaves the cause in its log, and the advice works" {
	job=$(jail sbatch --parsable --wrap 'echo ran')
	wait_job "$job"
	assert_job_state "$job" FAILED
	wait_for eval "alice sjail --log --job $job | grep -q 'could not write.*state_dir'"
	run --separate-stderr jail squeue -h
	assert_success
	assert_output ''
	assert_stderr_contains "job $job did not run: its node could not write in /home/alice/.local"
	run jail squeue -h
	assert_output ''
	run alice sjail --log --job "$job" --event end
	assert_contains 'could not write'
	run alice cat "slurm-$job.out"
	follow_advice
	assert_jobs_work
	assert_no_drained_nodes
}

@test "srun, sbatch --wait and --doctor name the line" {
	run jail srun true
	assert_status 125
	assert_contains "\"state_dir\": \"$MOVED\""
	run jail sbatch --wait --wrap true
	assert_failure
	assert_contains "\"state_dir\": \"$MOVED\""
	run alice sjail --doctor
	assert_status 1
	assert_matches 'state on a node +jobs cannot write'
	follow_advice
	run alice sjail --doctor
	assert_matches 'state on a node +a job can write'
}

@test "one line of the site's serves every home mode, and rules that name the home" {
	site_policy <<<'{ "state_dir": "/scratch/$USER/.sjail" }'
	alice mkdir -p /home/alice/data
	put /home/alice/.gitconfig <<<'[user] name = Alice'
	assert_jobs_work --ro /home/alice/data
	assert_jobs_work --home tmpfs
	assert_jobs_work --home read
}
