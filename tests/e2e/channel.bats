#!/usr/bin/env bats
# The channel to a jail's supervisor, and `sjail --status`.
# shellcheck disable=SC2034,SC2016 # lib/backends.bash reads the variables; inner shells expand

load lib/cluster
load lib/backends

setup_file() {
	cluster_start
	backends_setup_file
}

setup() {
	test_setup
	configure_jail
}

# jails HOST KEY...: those members of each of alice's jails there.
jails() {
	on "$1" alice sjail --status --json | python3 -c '
import json, sys
report = json.load(sys.stdin)
assert report["version"] == 1 and report["host"] == sys.argv[1]
for jail in report["jails"]:
    if jail["host"] == sys.argv[1]:
        print(*(jail.get(key) for key in sys.argv[2:]))' "$@"
}

has_jails() { [[ $(jails "$1" state | wc -l) == "$2" ]]; }
litter() { on "${1:-login}" root find /dev/shm -name '*channel*'; }

# hold [COMMAND]: a jail that runs COMMAND, and then waits for `release`. Sets $SOCKET.
hold() {
	alice rm -f fifo up
	alice mkfifo fifo
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) bash -c "${1-}
		touch up; cat fifo" </dev/null
	wait_for alice test -e up
	SOCKET=$(alice_sh 'echo /dev/shm/sjail-channel-*/channel')
}

release() {
	alice_sh ': >fifo'
	wait_spawn
	assert_success
}

check_status() {
	local id

	hold 'sjail --status >inside'
	assert_equal "$(jails login state pid backend project network)" \
		"running $SPAWN_PID $BACKEND $PROJECT proxy"
	id=$(jails login jail)
	run alice sjail --status
	assert_matches $'PROJECT\n'"$id +running +login +$SPAWN_PID +- +[-0-9T:]+ +$BACKEND +$PROJECT\$"
	run alice cat inside
	assert_matches $'PROJECT\n'"$id +running +login +- +- +[-0-9T:]+ +$BACKEND +$PROJECT\$"
	run bob sjail --status
	assert_output "You have no running jail."
	release
	assert_equal "$(jails login jail)$(litter)" ""
}

@test "on each backend, the user and the jail see its status, and nothing is left" {
	on_each_backend check_status
}

check_step() {
	alice rm -f up inside
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) srun -w node1 bash -c \
		'sjail --status >inside; echo $SLURM_JOB_ID >id; touch up; exec sleep 600' </dev/null
	wait_for alice test -e up
	assert_equal "$(jails node1 jail job backend)" "$(jails login jail) $(alice cat id) $BACKEND"
	run alice cat inside
	assert_matches "running +node1 +- +$(alice cat id) "
	run on_sh node1 alice 'channel-client.py /dev/shm/sjail-*/*/step.*/channel ask notice hello'
	assert_contains "nobody to read a notice"
	alice scancel "$(alice cat id)"
	wait_spawn
	wait_for has_jails node1 0
	wait_for is_swept node1
}

is_swept() { [[ -z $(litter "$1") ]]; }

@test "on each backend, a job's step has a channel on its node" {
	on_each_backend check_step
}

@test "each side gets only its own rows, and malformed requests are refused" {
	hold
	run alice channel-client.py "$SOCKET" ask status
	assert_contains '"pid":'
	run alice channel-client.py "$SOCKET" ask describe
	assert_contains 'the user cannot ask for \"describe\"'
	run alice channel-client.py "$SOCKET" ask notice "$(printf '%0401d' 0)"
	assert_contains "1 to 400 bytes"
	run jail_sh 'for request in "ask status" "ask notice forged" "ask other" "ask describe more" \
		ask "version describe" "ask $(printf %09000d 0)"; do channel-client.py jail $request; done'
	assert_output '{"error":"a jail cannot ask for \"status\""}
{"error":"a jail cannot ask for \"notice\""}
{"error":"a jail cannot ask for \"other\""}
{"error":"\"describe\" takes 0 argument(s)"}
{"error":"the request is malformed"}
{"error":"the request has version 2, not 1","fix":"use the release of sjail that started this jail"}
{"error":"the request is larger than 8192 bytes"}'
	release
	assert_output ""
}

check_out_of_reach() {
	run jail channel-client.py "$SOCKET" ask status
	assert_matches '^unreachable: (No such file or directory|Permission denied)$'
}

@test "no jail, other user or confined process reaches the user's side" {
	hold
	run alice channel-client.py "$SOCKET" ask status
	assert_contains '"pid":'
	on_each_backend check_out_of_reach
	user_config <<<'{ "accept_gaps": ["process-list", "shared-memory"],
		"filesystem": { "host_tmp": true } }'
	for BACKEND in native bwrap landlock; do
		check_out_of_reach
	done
	run alice sjail --ro "${SOCKET%/*}" true
	assert_contains "cannot be mapped"
	run bob channel-client.py "$SOCKET" ask status
	assert_output "unreachable: Permission denied"
	run root channel-client.py "$SOCKET" ask status
	assert_contains "another user's jail"
	run alice setpriv --no-new-privs channel-client.py "$SOCKET" ask status
	assert_contains "a confined process cannot ask as the user"
	release
}

@test "a notice is one escaped line on the jail's terminal, or else on stderr" {
	hold
	alice channel-client.py "$SOCKET" ask notice $'one\ntwo\e[2J'
	release
	assert_output 'sjail: one\x0atwo\x1b[2J'
	alice rm up
	spawn login alice terminal-session.py -- sjail -q bash -c 'touch up; cat fifo' </dev/null
	wait_for alice test -e up
	alice_sh 'channel-client.py /dev/shm/sjail-channel-*/channel ask notice "$1"' $'bell\a'
	release
	assert_line 'sjail: bell\x07\r'
}

@test "clients that stall or linger hold up neither the user nor the jail's end" {
	hold 'channel-client.py jail linger && { channel-client.py jail stall >stalled & }'
	wait_for alice test -s stalled
	assert_equal "$(jails login state)" running
	release
	run jail_sh 'channel-client.py jail stall | { read -r && channel-client.py jail linger &&
		echo sent; kill -KILL $$; }'
	assert_line sent
	assert_equal "$(litter)" ""
}

@test "a client that lingers at a helper which cannot start does not hold up the supervisor" {
	local chaperon=/opt/sjail/libexec/sjail/sjail-chaperon supervisor

	alice mkfifo go
	# Below a shell, since nsenter would stop when its child does.
	spawn login alice sh -c '"$@"; :' sh sjail --quiet bash -c 'touch up; cat go
		channel-client.py /run/sjail/chaperon linger >/dev/null 2>&1 && touch sent
		timeout 20 sinfo; echo "sinfo: $?"' </dev/null
	wait_for alice test -e up
	restore_after_test login $chaperon
	root chmod a-x $chaperon
	supervisor=$(alice pgrep -P "$SPAWN_PID")
	alice kill -STOP "$supervisor"
	alice_sh ': >go'
	wait_for alice test -e sent
	alice kill -CONT "$supervisor"
	wait_spawn
	assert_contains "cannot run $chaperon"
	assert_line "sinfo: 1"
}

sleeps() { alice grep -q '^State:.S' "/proc/$1/status"; }
switches() { alice grep ctxt_switches "/proc/$1/status"; }

@test "a supervisor sleeps through other jails' starts, and keeps no process for the channel" {
	local before

	hold
	before=$(alice pgrep -P "$SPAWN_PID")
	has_jails login 1
	wait_for children_are "$before"
	wait_for sleeps "$SPAWN_PID"
	before=$(switches "$SPAWN_PID")
	on_each_backend jail true
	assert_equal "$(switches "$SPAWN_PID")" "$before"
	release
}

children_are() { [[ $(alice pgrep -P "$SPAWN_PID") == "$1" ]]; }
is_listed_as() { [[ $(jails login state pid) == "$1" ]]; }

@test "a suspended jail is listed, a killed one is not, and the next start sweeps it" {
	local pid

	# The test cluster's way into a host would stop with a child of its own.
	WRAPPER="timeout 600" hold
	pid=$(jails login pid)
	alice kill -STOP "$pid"
	wait_for is_listed_as "suspended $pid"
	alice kill -KILL "$pid"
	wait_spawn
	assert alice test -S "$SOCKET"
	assert has_jails login 0
	jail true
	assert_equal "$(litter)" ""
}
