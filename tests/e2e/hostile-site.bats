#!/usr/bin/env bats
# A site with everything at once: wrappers, a banner, job_submit, cli_filter, an Epilog,
# PrivateData, munge under a prefix, configless nodes, and homes that the nodes cannot write.
# shellcheck disable=SC2016,SC2153 # the quoted text is for the cluster; $PROJECT is its library's

load lib/cluster
load lib/backends
load lib/confined

# shellcheck disable=SC2034 # for the libraries
PROJECTS=/scratch/alice BAIT=/scratch/alice/bait WRAPPER="env PROJECT_CODE=p7"
BANNER="Welcome to Cluster3"
MUNGE=/usr/local/var/run/munge/munge.socket.2

setup_file() {
	cluster_start --files "$BATS_TEST_DIRNAME/hostile-site" --munge-prefix --configless \
		--node-homes ro --conf JobSubmitPlugins=lua --conf CliFilterPlugins=lua \
		--conf Epilog=/etc/slurm/epilog --conf PrivateData=accounts,jobs,reservations,usage,users
	backends_setup_file
	serve_web
}

setup() {
	test_setup
	configure_jail
}

teardown() {
	test_teardown
	kill_users node1
}

# in_both_modes COMMAND...
in_both_modes() {
	local entry

	for entry in spank launcher; do
		echo "-- entry: $entry"
		configure_jail "\"slurm\": { \"entry\": \"$entry\" }"
		"$@"
	done
}

keeps_its_column() { assert_promises "$BACKEND"; }

@test "each backend keeps its promises on the login node" {
	start_bait login
	run alice jail-try.py
	assert_output "$(tried_rows native | sed 's/yes$/no/')"
	on_each_backend keeps_its_column
}

@test "the main job runs through the wrappers, and keeps the promises on its node" {
	start_bait node1
	in_both_modes assert_main_job native
	run sort -u "$CLUSTER_DIR/shared/task-log/wrapped.4201"
	assert_line sbatch
	assert_line srun
}

every_kind_of_job() {
	alice rm -f out nested
	run --separate-stderr "$@" bash -c './probe
		sbatch --quiet --wait -N2 -o out job.sh; cat out
		srun -Q ./probe; salloc -Q srun ./probe'
	assert_equal "$(grep -vxF "$BANNER" <<<"$output" | uniq -c | xargs)" "7 $EXPECTED"
}

@test "no kind of job gets the key, a credential or a write outside" {
	put_probe
	alice sed -i "s,munge -n,munge --socket $MUNGE -n," probe
	put job.sh <<-'END'
		#!/bin/sh
		./probe
		srun ./probe
		sbatch --quiet --wait --output=nested --nodes=1 probe && cat nested
	END
	EXPECTED=$FREE every_kind_of_job alice env PROJECT_CODE=p7
	EXPECTED=$CONFINED in_both_modes every_kind_of_job jail
}

hooks_apply() {
	run jail sbatch --wrap 'xmrig --version'
	assert_failure
	assert_contains "xmrig may not run here"
	WRAPPER='' run jail srun true
	assert_failure
	assert_contains "set PROJECT_CODE"

	job=$(jail sbatch --parsable -J reported -o log --comment 'a; touch ran' --wrap 'echo done' |
		tail -n 1)
	wait_for assert_job_state "$job" COMPLETED
	run jail squeue --noheader --states=all --jobs="$job" --format='%k|%Z'
	assert_output "$BANNER"$'\n'"a; touch ran|$PROJECT"
	assert_equal "$(alice cat log)" $'done\nusage report'
	refute alice sh -c 'find /scratch/alice -name ran | grep .'
}

@test "the site's rules, banner and report reach a jailed job" {
	in_both_modes hooks_apply
}

passes_its_own_checks() {
	run jail --doctor
	assert_success
	run jail --self-test --in-job
	assert_success
}

@test "--doctor and --self-test pass" {
	in_both_modes passes_its_own_checks
}
