#!/usr/bin/env bats
# The night of tests/e2e/overnight.bats, with the project and sjail's state on NFS. A shell stands
# in for the agent, to spare the emulator its start.

export TEST_TIMEOUT=300
load ../e2e/lib/cluster
load ../e2e/lib/overnight

setup_file() { cluster_start; }

@test "on NFS, a night is answered, stopped and reported from another host, and then undone" {
	assert_equal "$(alice stat -f -c %T .)" nfs
	make_project
	spawn login alice sjail --checkpoint bash -c "$NIGHT" </dev/null
	answer_request
	stop_the_night
	read_report bash
	undo_the_night
}
