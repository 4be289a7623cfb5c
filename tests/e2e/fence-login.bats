#!/usr/bin/env bats
# The network of a login jail in each mode, with and without a network namespace.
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

@test "outside a jail and under --net host, every way out works" {
	local count=${#WAYS_OUT[@]}

	run alice fence-try.py "${WAYS_OUT[@]}"
	assert_all_ok "$count"
	run alice sh -c "fence-race address $DENIED 7000 && fence-race descriptor $DENIED 7000"
	assert_output $'address: reached\ndescriptor: reached'
	run alice sjail --net host fence-try.py "${WAYS_OUT[@]}"
	assert_all_ok $((count - 1))
	assert_line "unix,/run/outside ENOENT"
}

@test "proxy mode reaches the proxy and network.direct, and nothing else" {
	assert_fenced 1 sjail
	assert_served 1 sjail
}

@test "cluster mode reaches the proxy and network.direct, and nothing else" {
	assert_fenced 1 sjail --net cluster
	assert_served 1 sjail --net cluster
	assert_fenced 1 sjail --net cluster env -u LD_PRELOAD
	assert_served 1 sjail --net cluster env -u LD_PRELOAD
}

@test "without network namespaces the fence confines the jail" {
	run alice fence-no-netns.sh unshare --map-root-user --net true
	assert_contains "No space left"
	assert_fenced 1 fence-no-netns.sh sjail
	assert_served 1 fence-no-netns.sh sjail
}

@test "mode none reaches network.direct alone" {
	local wrapper

	for wrapper in env fence-no-netns.sh; do
		assert_fenced 1 $wrapper sjail --net none
		run alice $wrapper sjail --net none fence-try.py tcp,db.example.org,7002 dial,127.0.0.1,18080
		assert_line "tcp,db.example.org,7002 ok"
		assert_line "dial,127.0.0.1,18080 ECONNREFUSED"
	done
}

@test "a direct connection that cannot be recorded is not made" {
	local mode try='fence-try.py tcp,db.example.org,7002'

	for mode in proxy cluster; do
		spawn login alice sjail -q --net $mode bash -c "$try >before
			until test -e go; do sleep 0.1; done; $try >after"
		wait_for alice test -s before
		alice_sh 'chmod a-w ~/.local/state/sjail/projects/*/audit/*; touch go'
		wait_spawn
		alice_sh 'chmod u+w ~/.local/state/sjail/projects/*/audit/*'
		assert alice grep -q ' ok$' before
		assert alice test -s after
		refute alice grep ' ok$' after
		alice rm before after go
	done
}

@test "network.deny beats network.direct" {
	local mode

	user_config <<-EOF
		{ "filesystem": { "ro": ["/opt/probes"] }, "network": { "deny": ["93.184.216.12"],
		  "direct": ["db.example.org:7002", "other.example.org:7002"] } }
	EOF
	for mode in proxy cluster; do
		run alice sjail --net $mode fence-try.py tcp,{db,other}.example.org,7002
		assert_all_ok 1
		assert_line "tcp,other.example.org,7002 ok"
	done
}

@test "the host's other listeners are out of reach by any address, unless network.direct names one" {
	local mode tries=(tcp,{127.0.0.1,127.1.2.3,0.0.0.0,::1,::,::ffff:127.0.0.1,login,fd77::10},7000)

	run alice fence-try.py "${tries[@]}"
	assert_all_ok 8
	run alice sjail --net cluster fence-try.py "${tries[@]}"
	assert_none_ok 8
	user_config <<<'{"filesystem": {"ro": ["/opt/probes"]}, "network": {"direct": ["localhost:7000"]}}'
	for mode in proxy cluster; do
		run alice sjail --net $mode fence-try.py tcp,localhost,7000 tcp,localhost,700
		assert_all_ok 1
		assert_line "tcp,localhost,7000 ok"
	done
}

@test "listening on one address does not open the same port on another" {
	spawn login bob python3 -m http.server --bind 127.0.0.1 7100
	wait_for is_listening login 7100
	run alice sjail --net cluster bash -c 'python3 -m http.server --bind 127.0.0.2 7100 &>/dev/null &
		until fence-try.py dial,127.0.0.2,7100 | grep ok; do sleep 0.1; done
		fence-try.py dial,127.0.0.1,7100'
	assert_line "dial,127.0.0.2,7100 ok"
	assert_line "dial,127.0.0.1,7100 EPERM"
}

@test "a Unix path is looked up in the jail's view" {
	local tries=(unix,{link,../../../run/outside,/proc/self/root/run/outside,/proc/1/root/run/outside})

	alice ln -s /run/outside link
	run alice fence-try.py "${tries[@]:0:3}"
	assert_all_ok 3
	run alice sjail --net cluster fence-try.py "${tries[@]}"
	assert_none_ok 4
}

@test "sockets behave as usual behind the fence" {
	local expected without wrapper

	expected=$(alice fence-usual.py)
	for wrapper in {"","fence-old-kernel "{5.9,4.18}}" sjail --net cluster"; do
		# shellcheck disable=SC2086 # several words
		run alice $wrapper -q fence-usual.py
		assert_output "$expected"
	done
	run alice sjail -q --net cluster env -u LD_PRELOAD fence-usual.py
	assert_output "$expected"
	# With neither a namespace nor Landlock's scopes to keep them in, there are no Unix datagrams.
	without=$(sed '/^unix_datagrams/s/ .*/ EAFNOSUPPORT/' <<<"$expected")
	run alice fence-old-kernel 4.18 fence-no-netns.sh sjail -q fence-usual.py
	assert_output "$without"
	kernel_is_at_least 6.12 || expected=$without
	run alice fence-no-netns.sh sjail -q fence-usual.py
	assert_output "$expected"
}

@test "ways that need no connect are closed" {
	run alice fence-closed
	assert_success
	# The newest kernels refuse a routing header themselves, and older ones may lack MPTCP.
	output=${output/routing-header closed/}
	root test -e /proc/sys/net/mptcp/enabled || output=${output/mptcp closed/}
	refute_contains closed
	run alice sjail --net cluster fence-closed
	assert_success
	assert_line "listener closed"
	refute_matches " open"
}

@test "a kernel without sock_diag refuses cluster mode, and still serves network.direct" {
	run alice fence-old-kernel no-diag sjail --net cluster touch ran
	assert_status 125
	assert_contains "cannot use --net cluster: the network filter needs sock_diag"
	refute alice test -e ran
	assert_served 1 fence-old-kernel no-diag sjail
}

@test "a refusal is explained once, and audited" {
	run --separate-stderr alice sjail -q --net cluster fence-try.py "tcp,$DENIED,7000"{,}
	assert_output "tcp,$DENIED,7000 EPERM"$'\n'"tcp,$DENIED,7000 EPERM"
	assert_equal "$(grep -c "^sjail: the connection to $DENIED:7000 is refused" <<<"$stderr")" 1
	assert_stderr_contains "fix: go through \$https_proxy, or list the host and port in network.direct"
	run alice sjail --log --json
	assert_matches "\"target\": ?\"$DENIED:7000\""
	run alice sjail --log --denied
	assert_contains "$DENIED:7000"
}

@test "no other user and no other jail can use a fenced jail's proxy" {
	local before

	before=$(root ss -Hltn)
	spawn login alice sjail --net cluster sh -c \
		'fence-try.py proxied,allowed.example.org,7001 && exec sleep 600'
	wait_for grep -q ' ok$' "$SPAWN_LOG"
	assert_equal "$(root ss -Hltn)" "$before"
	run bob fence-try.py dial,127.0.0.1,18080
	assert_output "dial,127.0.0.1,18080 ECONNREFUSED"
	new_project second
	user_config <<<'{ "filesystem": { "ro": ["/opt/probes"] } }'
	run alice sjail --net cluster fence-try.py proxied,allowed.example.org,7001
	assert_line "proxied,allowed.example.org,7001 EACCES"
}

@test "when the fence dies, connects fail and the jail ends" {
	local fence sjail

	# The shell keeps nsenter from stopping along with sjail.
	spawn login alice sh -c '"$@"; exit $?' sh sjail --net cluster sh -c 'fence-try.py tcp,db.example.org,7002
		until [ -e go ]; do sleep 0.1; done; fence-try.py tcp,93.184.216.12,7002; fence-closed; sleep 600'
	wait_for grep -q ' ok$' "$SPAWN_LOG"
	fence=$(root pgrep --oldest --uid alice --exact sjail-fence)
	sjail=$(root pgrep --parent "$SPAWN_PID")
	# Stopped, sjail cannot end the jail before it has tried.
	alice kill -STOP "$sjail"
	alice kill -KILL "$fence"
	alice touch go
	wait_for grep -q '^listener' "$SPAWN_LOG"
	alice kill -CONT "$sjail"
	wait_spawn
	assert_status 125
	assert_line "tcp,93.184.216.12,7002 ENOSYS"
	assert_line "listener closed"
	assert_contains "network fence ended"
}

@test "an outside listener for IPv6 alone does not close the jail's own IPv4 port" {
	spawn login bob python3 -c 'import socket, time
both = socket.create_server(("::", 7102), family=socket.AF_INET6, dualstack_ipv6=True)
only = socket.create_server(("::", 7101), family=socket.AF_INET6)
time.sleep(600)'
	wait_for is_listening login 7101
	run alice fence-try.py dial,::1,7101 dial,127.0.0.1,7102
	assert_all_ok 2
	run alice sjail -q --net cluster python3 -c 'import os, socket
own = socket.create_server(("127.0.0.1", 7101))
os.system("fence-try.py dial,127.0.0.1,7101 dial,::1,7101 dial,127.0.0.1,7102")'
	assert_line "dial,127.0.0.1,7101 ok"
	assert_line "dial,::1,7101 EPERM"
	assert_line "dial,127.0.0.1,7102 EPERM"
}
