#!/usr/bin/env bats
# The fence's second door, which is its library, and the confinement of its own processes.
# shellcheck disable=SC2054,SC2154 # fence-try.py takes commas; `run` sets stderr

load lib/cluster
load lib/fence

setup_file() {
	cluster_start --no-clients
	fence_servers login
}

setup() {
	test_setup
	fence_config
}

@test "with the library's door alone, the proxy and network.direct are in reach, and nothing else" {
	local kernel

	for kernel in 4.18 no-ptrace; do
		assert_fenced 1 fence-old-kernel $kernel sjail --net cluster
		assert_served 1 fence-old-kernel $kernel sjail --net cluster
	done
	run alice fence-old-kernel 4.18 sjail --net cluster fence-try.py "tcp,$DENIED,7000"
	assert_contains "sjail: the connection to $DENIED:7000 is refused"
}

@test "a program that goes round the library gets no further" {
	local program old=(fence-old-kernel 4.18 sjail -q --net cluster)

	alice gcc -static -o static /opt/tests/probes/fence-static.c
	for program in ./static fence-static; do
		run alice $program "$DENIED" 7000
		assert_output "tcp ok, udp ok"
		run alice "${old[@]}" $program "$DENIED" 7000
		assert_output "tcp refused, udp refused"
		run alice sjail -q --net cluster $program "$DENIED" 7000
		assert_line "tcp refused, udp refused"
		run alice sjail -q --net cluster $program 93.184.216.12 7002
		assert_output "tcp ok, udp refused"
	done
	run alice "${old[@]}" env -u LD_PRELOAD fence-try.py "${WAYS_OUT[@]}"
	assert_none_ok ${#WAYS_OUT[@]}
	run alice "${old[@]}" fence-closed
	assert_success
	refute_matches " open"
}

@test "a request at the door is checked as a system call would be" {
	run alice sjail -q --net cluster fence-door.py
	assert_output "$(printf '%s\n' 'udp ok 1' 'vsock EAFNOSUPPORT 0' 'raw EINVAL 0' \
		'icmp EPROTONOSUPPORT 0' 'pair ENOTSUP 0' 'no-socket EBADF 0' 'ioctl ENOSYS 0' \
		{version,short,long}' EPROTO 0')"
}

@test "a 1 kHz signal changes no result" {
	assert_calm_under_signals env
	assert_calm_under_signals sjail -q --net cluster
}

@test "a program built with AddressSanitizer runs beside the library" {
	alice gcc -fsanitize=address -o checked /opt/tests/probes/fence-static.c
	run alice sjail -q --net cluster env ASAN_OPTIONS=detect_leaks=0 ./checked 93.184.216.12 7002
	assert_output "tcp ok, udp refused"
}

@test "--doctor and --self-test say which doors a host has" {
	local report

	for report in --doctor --self-test; do
		run alice sjail --net cluster $report
		assert_contains "works on this host, for static programs too"
		run alice fence-old-kernel 4.18 sjail --net cluster $report
		assert_matches "static programs cannot connect.*does not offer seccomp user notification"
		run alice fence-old-kernel no-ptrace sjail --net cluster $report
		assert_matches "static programs cannot connect.*ptrace_scope"
	done
	assert_success
	assert_contains "works in the jail, but static programs cannot connect"
	run alice fence-old-kernel no-diag sjail --doctor
	assert_contains "load the kernel module tcp_diag"
}

@test "the fence, the relay and the socket maker are filtered, and hold nothing of sjail's environment" {
	local mode pid filtered secret=FAKE-SECRET-OF-THE-FENCE-TEST
	local -A expected=([proxy]=1 [cluster]=2)

	for mode in proxy cluster; do
		spawn login alice env LAB_TOKEN=$secret sjail --net $mode sh -c \
			'fence-try.py datagram,@absent tcp,db.example.org,7002; exec sleep 600'
		wait_for grep -q ' ok$' "$SPAWN_LOG"
		assert_equal "$(root memory-holds.py "$SPAWN_PID" $secret)" yes
		filtered=0
		for pid in $(root pgrep --uid alice '^sjail-fence'); do
			assert_equal "$(root memory-holds.py "$pid" $secret)" no
			! root grep -q '^NoNewPrivs:.1' "/proc/$pid/status" || filtered=$((filtered + 1))
		done
		assert_equal $filtered "${expected[$mode]}"
		alice kill -TERM "$SPAWN_PID"
		wait_spawn
		wait_for root_sh '! pgrep --uid alice ^sjail-fence'
	done
}

@test "when the fence's monitor dies, the jail ends" {
	spawn login alice sjail --net cluster sh -c 'fence-try.py tcp,db.example.org,7002; sleep 600'
	wait_for grep -q ' ok$' "$SPAWN_LOG"
	alice kill -KILL "$(root pgrep --oldest --uid alice --exact sjail-fence-mon)"
	wait_spawn
	assert_status 125
	assert_contains "network fence ended"
}
