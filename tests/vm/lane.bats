#!/usr/bin/env bats
# The guest's cluster is what it claims to be, and the main job runs on it.

load ../e2e/lib/cluster
load ../e2e/lib/backends

setup_file() {
	cluster_start
	backends_setup_file
	serve_web
}

@test "homes are on NFS and closed to root, software is automounted, and alice is in LDAP" {
	run on node1 alice stat -f -c %T . /home/alice /sw /sw/a/. /direct/c/.
	assert_output "$(printf '%s\n' nfs nfs autofs nfs nfs)"
	run root ls /home/alice
	assert_contains "Permission denied"
	refute root grep -q ^alice: /etc/passwd
	assert_equal "$(root cat /proc/sys/kernel/yama/ptrace_scope)" 1
	run alice sjail -q id -un
	assert_output alice
}

@test "the main job runs, and keeps the promises on its node" {
	configure_jail
	start_bait node1
	assert_main_job native
}
