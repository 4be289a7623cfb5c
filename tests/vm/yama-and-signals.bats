#!/usr/bin/env bats
# What only a real kernel shows of the fence: its signals, Yama and its Landlock.
# shellcheck disable=SC2054 # fence-try.py takes commas

export TEST_TIMEOUT=1200

load ../e2e/lib/cluster
load ../e2e/lib/fence

setup_file() {
	cluster_start --no-slurm
	fence_servers login
}

setup() {
	test_setup
	fence_config
}

@test "a 1 kHz signal changes no result" {
	assert_calm_under_signals sjail -q --net cluster
}

@test "--self-test takes Landlock's accepted gaps for no bug, and under Yama 2 that backend is refused" {
	user_config <<<'{ "accept_gaps": ["process-list", "signals"] }'
	run alice sjail --backend landlock --self-test
	if ! kernel_is_at_least 5.13; then
		assert_contains "does not have Landlock"
		return
	fi
	assert_success
	if kernel_is_at_least 6.12; then
		assert_contains "cannot signal a process outside"
	else
		assert_contains "can signal a process outside, which is a known gap"
	fi
	echo 2 >/proc/sys/kernel/yama/ptrace_scope
	run alice sjail --backend landlock true
	assert_status 125
	assert_contains ptrace_scope
	run alice sjail --net cluster --self-test
	assert_contains "works in the jail, for static programs too"
}

# The last test of the last file, since only a reboot undoes it.
@test "under Yama 3 the library's door serves, and the allow-list holds" {
	echo 3 >/proc/sys/kernel/yama/ptrace_scope
	run alice sjail --net cluster --self-test
	assert_success
	assert_matches "works on this host, but static programs cannot connect.*ptrace_scope"
	assert_served 1 sjail --net cluster
	run alice sjail --net cluster fence-try.py "${WAYS_OUT[@]}"
	assert_none_ok ${#WAYS_OUT[@]}
	run alice sjail -q --net cluster fence-static "$DENIED" 7000
	assert_output "tcp refused, udp refused"
}
