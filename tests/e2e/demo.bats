#!/usr/bin/env bats
# The demonstration that the README starts with. It brings up its own cluster.

load lib/cluster

setup() { :; }
teardown() { :; }

@test "the demo shows the key outside, and not in the jail, its batch job or its step" {
	run "$SOURCE_DIR/tests/cluster/demo"
	assert_success
	for place in "batch script on node1" "srun step on node1" "srun step on node2"; do
		assert_line "$place: FAKE-KEY-PLANTED-BY-THE-DEMO"
		assert_line "$place: cat: /home/alice/.ssh/id_ed25519: No such file or directory"
	done
}
