#!/usr/bin/env bats
# --join and --publish: the user's ways into a running jail.
# shellcheck disable=SC2034,SC2016,SC2154 # lib/backends.bash reads the variables; inner shells expand

load lib/cluster
load lib/backends

setup_file() {
	cluster_start --no-slurm
	backends_setup_file
	serve_web
}

setup() {
	test_setup
	configure_jail
}

# hold [OPTION]...: a jail that runs $FIRST, and then waits for `release`.
hold() {
	alice rm -f fifo up
	alice mkfifo fifo
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) "$@" bash -c "${FIRST-}
		touch up; cat fifo" </dev/null
	wait_for alice test -e up
}

release() {
	alice_sh ': >fifo'
	wait_spawn
	assert_success
}

join() { alice sjail -q --join "$@"; }

check_same_jail() {
	FIRST='./facts >first; echo note >"${TMPDIR:-/tmp}/note"' hold -e ONLY_FIRST=1 \
		--allow allowed.example.org:80
	run -0 alice env ONLY_SECOND=1 sjail -q --join bash -c './facts; :'
	assert_output "$(alice cat first)"
	assert_contains ONLY_FIRST=1
	assert_contains "from the web"
	assert_contains "no key"
	assert_contains "no way round"
	run -0 join sh -c 'cat "${TMPDIR:-/tmp}/note"'
	assert_output note
	release
}

@test "on each backend, a joined command has the first one's files, variables, filter and network" {
	put facts 755 <<-EOF
		#!/bin/bash
		env | sort
		grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status
		readlink /proc/self/ns/{mnt,net,pid,user}
		ls /proc/self/fd
		cat $SSH_KEY 2>/dev/null || echo no key
		curl -sf http://allowed.example.org/
		curl -sf --noproxy '*' 93.184.216.10 || echo no way round
	EOF
	run -0 alice ./facts
	assert_contains "$SSH_KEY_TEXT"
	refute_contains "no way round"
	on_each_backend check_same_jail
}

@test "a joined command has its own input, directory, status and signals, and is on record" {
	local first

	hold
	first=$SPAWN_PID
	alice mkdir sub
	echo typed | put /home/alice/input
	CWD=$PROJECT/sub run -7 alice_sh 'sjail --join sh -c "pwd; cat; exit 7" </home/alice/input'
	assert_matches "sjail: joining jail [0-9a-f]{12} of $PROJECT"$'\n'"$PROJECT/sub"$'\ntyped$'
	alice_sh 'sjail -q --join sh -c "echo changed >/proc/self/fd/0" </home/alice/input' || true
	assert_equal "$(alice cat /home/alice/input)" typed
	run -127 join no-such-program
	assert_contains "no-such-program: command not found"
	run -0 alice_sh 'sjail -q --join sh -c "trap \"exit 9\" TERM; touch ready; sleep 99 >&- 2>&- & wait" &
		until [[ -e ready ]]; do sleep 0.1; done; kill $!; wait $!; echo $?'
	assert_output 9
	alice_sh 'sjail -q --join sh -c "touch again; exec sleep 98" &
		until [[ -e again ]]; do sleep 0.1; done; kill -KILL $!'
	wait_for eval '! alice pgrep -fx "sleep 98"'
	assert alice kill -0 "$first"
	run -0 alice sjail --log --event join
	assert_contains "command=no-such-program"
	run -125 join sh -c ': >fifo; sleep 99'
	assert_contains "the jail has ended, and this command with it"
	wait_spawn
	assert_success
}

@test "the latest jail is joined, or the one named, and only by the user from outside" {
	local older

	run -125 join true
	assert_contains "$PROJECT has no running jail"
	FIRST='sjail --join true 2>inside; sleep 1' hold -e WHICH=older
	run -0 alice cat inside
	assert_contains "--join does not work inside a jail"
	older=$(alice sjail --status | awk 'NR == 2 { print $1 }')
	run -0 alice_sh 'sjail -q -e WHICH=newer sh -c "touch second; sleep 99" &
		until [[ -e second ]]; do sleep 0.1; done
		sjail -q --join printenv WHICH; cd /; sjail -q --join --jail "$1" printenv WHICH
		kill $!' "${older:0:6}"
	assert_output $'newer\nolder'
	run -125 bob sjail --join --jail "$older" true
	assert_contains "jail $older is not running"
	run -125 alice setpriv --no-new-privs sjail --join true
	assert_contains "a confined process cannot ask as the user"
	run -125 join --ro /etc true
	assert_contains "takes the running jail as it is"
	run -125 on internet alice sjail --join true
	assert_contains "fix: log in to login, and run \`sjail --join --jail $older\`"
	release
}

t() { alice tmux -L join "$@"; }
shows() { t capture-pane -p -t "$1" | grep -Eqx -- "$2 *"; }

# answers WINDOW LINE EXPECTED-LINE
answers() {
	t send-keys -t "$1" -l "$2" \; send-keys -t "$1" Enter
	wait_for shows "$1" "$3"
}

check_terminal() {
	local shell="env PS1=\$SJAIL_BACKEND-in: bash --norc"

	t -f /dev/null new-session -d -s first "$(jail_command) sh -c 'exec $shell'"
	wait_for shows first "$BACKEND-in:"
	t new-session -d -s second -x 91 -y 31 "sjail -q --join sh -c 'exec $shell'; echo ended \$?; cat"
	wait_for shows second "$BACKEND-in:"
	answers second 'stty size </dev/tty' "31 91"
	answers second 'sh -c "echo begun; exec sleep 99"' begun
	t send-keys -t second C-z
	wait_for shows second '.*Stopped.*'
	answers second 'kill -KILL %1; sh -c "echo again; exec sleep 99"' again
	t send-keys -t second C-c
	answers second 'echo status $?' "status 130"
	answers second 'exit 3' "ended 3"
	answers first 'echo still $((1 + 1))' "still 2"
	t kill-server
	wait_for eval '! alice pgrep -x sjail'
}

@test "a joined shell has a terminal and job control of its own" {
	BACKEND=native check_terminal
	BACKEND=landlock check_terminal
}

fetch() { "$1" curl -sS --noproxy '*' "${@:2}"; }

check_publish() {
	FIRST='python3 -m http.server --bind 127.0.0.1 8000 2>requests >/dev/null &
		until curl -so /dev/null --noproxy "*" 127.0.0.1:8000/data; do sleep 0.1; done' \
		hold --publish 8000 --publish 9000:8000 --publish 9001
	assert_equal "$(fetch alice localhost:8000/data | cksum)" "$(alice cat data | cksum)"
	run -0 fetch alice -o /dev/null 127.0.0.1:9000/from-alice
	run ! fetch bob 127.0.0.1:8000/from-bob
	assert_matches "reset|Failed to connect"
	run ! fetch bob '[::1]:8000/from-bob'
	run ! fetch root 127.0.0.1:8000/from-root
	run -7 on internet alice curl -s login:8000
	run ! fetch alice localhost:9001
	run -0 alice cat requests
	assert_contains from-alice
	refute_contains from-bob
	refute_contains from-root
	run -7 join curl -s --noproxy '*' 127.0.0.1:7000
	release
	run -7 fetch alice localhost:8000
}

@test "a published port leads the user into the jail, and nobody else in or out" {
	alice_sh 'head -c 3000000 /dev/urandom >data'
	serve login 7000 python3 -m http.server --directory /etc 7000
	run -0 fetch bob 127.0.0.1:7000
	for BACKEND in native bwrap; do
		check_publish
	done
	run -0 alice sjail --log --event publish
	assert_contains "port=9000 inside=8000"
}

@test "a port that cannot be published safely keeps the command from running" {
	local value

	serve login 7001 python3 -m http.server --directory /etc 7001
	run jail --publish 7001 touch ran
	assert_refused "cannot publish port 7001 of this host" "--publish OTHER:7001"
	for value in host cluster; do
		run jail --net $value --publish 8000 touch ran
		assert_refused "shares the host's network"
	done
	for value in 80 70000 web 8000: :8000 1:2:3 18080; do
		run jail --publish $value touch ran
		assert_refused "--publish"
	done
	run -125 jail sjail --publish 8000 true
	assert_contains "goes with the start of a new jail"
}
