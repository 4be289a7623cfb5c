#!/usr/bin/env bats
# Real workflow engines, unchanged, from inside the jail. Their workflows are in tests/e2e/workflows.

export TEST_TIMEOUT=400 WAIT_TIMEOUT=300
load lib/cluster

setup_file() { cluster_start; }

setup() {
	test_setup
	alice cp -r /opt/tests/e2e/workflows/. .
}

@test "Snakemake finishes a workflow of several jobs, and reports the one that fails" {
	local log

	run alice sjail snakemake --slurm --jobs 4 --keep-going --max-status-checks-per-second 1 \
		--default-resources slurm_account=biology runtime=20 mem_mb=400 -- total broken
	assert_status 1
	assert_contains "3 of 4 steps (75%) done"
	assert_contains "Error in rule broken"
	assert_matches "SLURM-job '([0-9]+)' failed, SLURM status is: 'FAILED'"
	log=.snakemake/slurm_logs/rule_broken/${BASH_REMATCH[1]}.log
	assert alice grep -qx "this rule gives up" "$log"
	run alice cat part-20 part-22 total
	assert_matches $'^20 jailed [0-9]+\\.0\n22 jailed [0-9]+\\.0\n42$'
}

@test "submitit runs an array, reports a failure, and resumes a job from its checkpoint" {
	local job

	spawn login alice sjail --ro /opt/tools/workflows /opt/tools/workflows/bin/python with-submitit.py
	wait_for grep -q '^interrupted\|^Traceback' "$SPAWN_LOG"
	job=$(sed -n 's/^interrupted //p' "$SPAWN_LOG")
	[[ $job ]] || fail "$(<"$SPAWN_LOG")"
	# Slurm holds a requeued job back for two minutes, and kills one restarted within a second.
	wait_job_state "$job" PENDING
	root scontrol update JobId="$job" StartTime=now+2
	wait_spawn
	assert_success
	assert_line "cluster slurm"
	assert_line "squares [(9, False), (16, False)]"
	assert_line "failure True"
	assert_line "training ('half done', '1')"
	run alice cat "logs/$job/${job}_0_log.out"
	assert_contains "Requeued job $job"
	assert_contains "Job completed successfully"
}

@test "Dask computes with its scheduler in a cluster-mode jail and its workers in jobs" {
	run alice sjail --net cluster --ro /opt/tools/dask /opt/tools/dask/bin/python with-dask.py
	assert_success
	assert_line "workers [('node1', False), ('node2', False)]"
	assert_line "sum 5000050000"
	refute_contains "refused"
	wait_for queue_is_empty
}
