#!/usr/bin/env bats
# Nodes that append to one file on NFS lose nothing, and jobs leave no file of their own there.
# shellcheck disable=SC2016

export TEST_TIMEOUT=600 WAIT_TIMEOUT=300
load ../e2e/lib/cluster

setup_file() { cluster_start; }

jail() { alice sjail -q "$@"; }

# Eight tasks on both nodes, which end together. Sets $OWN to the project's state.
run_array() {
	jail sbatch --quiet --array=1-8 --mem=100 --wrap \
		'touch "up.$SLURM_JOB_ID"; until [ "$(ls | grep -c ^up)" = 8 ]; do sleep 1; done; hostname'
	wait_for queue_is_empty
	assert_equal "$(alice_sh 'sort -u slurm-*.out | xargs')" "node1 node2"
	OWN=$(alice_sh 'echo ~/.local/state/sjail/projects/"${PWD##*/}"-*')
}

@test "array tasks are all on record, and leave nothing in their entry" {
	run_array
	assert_equal "$(alice sjail --log --json | grep -c '"step":"batch"')" 16
	assert_equal "$(alice_sh 'ls -A "$1"/jobs/*/*/ | xargs' "$OWN")" "record.json summary.json"
}

@test "without the plugin, text that comes late reaches each task's log" {
	user_config <<<'{ "slurm": { "entry": "launcher" } }'
	run_array
	alice_sh 'for file in "$1"/jobs/*/*/out.*; do echo late >>"$file"; done' "$OWN"
	jail squeue
	assert_equal "$(alice_sh 'grep -lx late slurm-*.out | wc -l')" 8
}

@test "nodes reach each other at addresses that Slurm does not know" {
	user_config <<<'{ "filesystem": { "ro": ["/opt/probes"] } }'
	serve node1 7000 fence-server.py 7000
	serve node2 7000 fence-server.py 7000
	run jail srun --nodes=2 --label sh -c 'touch "up.$SLURM_NODEID"
		until [ "$(ls | grep -c ^up)" = 2 ]; do sleep 1; done; fence-try.py tcp,fd77::11,7000 tcp,fd77::12,7000'
	assert_line "0: tcp,fd77::12,7000 ok"
	assert_line "1: tcp,fd77::11,7000 ok"
}
