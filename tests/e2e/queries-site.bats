#!/usr/bin/env bats
# Queries and updates stay within bounds where a site's wrapper or hook changes what they mean.

load lib/cluster

setup_file() { cluster_start; }

teardown() {
	root rm -f /usr/local/bin/sprio
	test_teardown
}

has_priorities() { (($(alice sprio -h | wc -l) == $1)); }

@test "sprio keeps its scope, whatever format a wrapper puts in place of the jail's" {
	local format waits=(--parsable -N1 --exclusive -w node1 --wrap 'sleep 600')

	wait_job_state "$(bob sbatch "${waits[@]}")" RUNNING
	hidden=$(alice sbatch "${waits[@]}")
	own=$(alice sjail -q sbatch "${waits[@]}")
	wait_for has_priorities 2
	assert_equal "$(alice sjail -q sprio -h -o 'job %i')" "job $own"
	assert_equal "$(alice sjail -q sprio)" "$(alice sprio | grep -v "^ *$hidden ")"
	put_on login root /usr/local/bin/sprio 755 <<<$'#!/bin/sh\nexec /usr/bin/sprio "$@" -o job=%i'
	assert_equal "$(alice /usr/local/bin/sprio -h | xargs)" "job=$hidden job=$own"
	for format in --noheader --format=%Y; do
		run alice sjail -q sprio -h "$format"
		[[ $output == "job=$own" || $status$output == 1*"only one job at a time"* ]] ||
			fail "$output"
	done
	assert_equal "$(alice sjail -q sprio -h -j "$own")" "job=$own"
}

@test "a job cannot be renamed so that a log named after it leaves its directory" {
	job=$(alice sjail -q sbatch -H --parsable --wrap true)
	run alice sjail -q scontrol update "job=$job" name=../x
	assert_status 1
	assert_contains "the job's name is refused"
	alice sjail -q scontrol update "job=$job" name=a/b
	assert_equal "$(alice squeue -h -j "$job" -o %j)" a/b
}
