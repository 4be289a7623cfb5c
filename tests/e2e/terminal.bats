#!/usr/bin/env bats
# The terminal, as a user meets it: in a shell in tmux.

load lib/cluster
load lib/backends

setup_file() {
	cluster_start --no-slurm
	backends_setup_file
	ALICE_UID=$(alice id -u)
	export ALICE_UID
}

setup() {
	test_setup
	configure_jail
	alice tmux -L "$BATS_TEST_NUMBER" -f /dev/null new-session -d -x 80 -y 24 \
		env PS1='outer> ' bash --norc
	await 'outer>'
}

# The test's own tmux client is quicker than one that enters the host.
t() { tmux -S "$(host_path login "/tmp/tmux-$ALICE_UID/$BATS_TEST_NUMBER")" "$@"; }
enter_line() { t send-keys -l "$1" \; send-keys Enter; }

# Does a whole line of the screen match?
shows() {
	local screen

	screen=$(t capture-pane -p)
	grep -Eqx -- "$1" <<<"$screen" || fail "$screen"
}

await() { wait_for shows "$1 *"; }

# start_in_jail COMMAND-LINE: on a cleared screen.
start_in_jail() {
	enter_line "clear; echo fresh$((++FRESH)); $(jail_command) $1"
	await "fresh$FRESH"
}

# Waits for the outer shell, and checks the status of its last command.
await_status() {
	wait_for at_outer_prompt
	enter_line "echo status $((++FRESH)) is \$?"
	await "status $FRESH is [0-9]+"
	shows "status $FRESH is $1"
}

at_outer_prompt() {
	[[ $(t capture-pane -p | grep . | tail -n 1) == *'outer>' ]] || fail "$(t capture-pane -p)"
}

interactive_shell() {
	start_in_jail "env PS1='inner> ' bash --norc"
	await 'inner>'
	enter_line 'sh -c "echo sleeping; exec sleep 600"'
	await sleeping
	t send-keys C-z
	await '\[1\]\+ +Stopped.*'
	enter_line 'kill -9 %1; sh -c "echo again; exec sleep 600"'
	await again
	t send-keys C-c
	await '\^C.*'
	enter_line 'echo "$? in $SJAIL_BACKEND, $(stty size)"; exit 3'
	await "130 in $BACKEND, 24 80"
	await_status 3
}

@test "a shell in the jail has its own job control" {
	on_each_backend interactive_shell
}

suspends() {
	enter_line 'modes=$(stty -g)'
	start_in_jail "sh -c 'echo ready; exec sed s/^/got:/'"
	await ready
	t send-keys C-z
	await_status 148
	enter_line '[[ $(stty -g) == "$modes" ]] && echo restored; fg'
	await restored
	wait_for relaying
	enter_line one
	await got:one
	t send-keys C-c
	await_status 130
	enter_line 'clear; [[ $(stty -g) == "$modes" ]] && echo restored again'
	await 'restored again'
}

# sjail has the keyboard once the outer terminal no longer translates output.
relaying() {
	root stty -a -F "$(t display-message -p '#{pane_tty}')" | grep -q -- -opost
}

@test "Ctrl-Z, fg and Ctrl-C work on a command, and the terminal's modes come back" {
	on_each_backend suspends
}

redrawn_as() {
	t send-keys Up
	shows "$1 .*"
}

full_screen() {
	t resize-window -x 80 -y 24
	enter_line "$(jail_command) ./screen"
	await '24x80 start'
	assert_equal "$(t display-message -p '#{alternate_on}')" 1
	t send-keys Up
	await '24x80 KEY_UP'
	t resize-window -x 100 -y 30
	await '30x100 KEY_RESIZE'
	t send-keys C-z
	await_status 148
	t resize-window -x 90 -y 20
	enter_line fg
	wait_for relaying
	wait_for redrawn_as 20x90
	t send-keys q
	await_status 0
}

@test "a full-screen program gets keys and resizes, and redraws after fg" {
	put screen 755 <<-'EOF'
		#!/usr/bin/python3
		import curses
		def main(screen, key="start"):
		    while key != "q":
		        screen.erase()
		        screen.addstr("%dx%d %s" % (*screen.getmaxyx(), key))
		        key = curses.keyname(max(screen.getch(), 0)).decode()
		curses.wrapper(main)
	EOF
	for BACKEND in native landlock; do
		full_screen
	done
}

@test "Ctrl-C also ends a script that is waiting for sjail" {
	put loop 755 <<-'EOF'
		#!/bin/bash
		sjail -q sh -c 'echo sleeping; exec sleep 600'
		echo went on
	EOF
	for command in ./loop "./loop </dev/null"; do
		enter_line "clear; echo fresh$((++FRESH)); $command"
		await "fresh$FRESH"
		await sleeping
		t send-keys C-c
		await_status 130
		refute shows '.*went on'
	done
}

@test "in the background sjail leaves the keyboard alone, and stops when the command wants it" {
	enter_line 'set -b'
	start_in_jail "sh -c 'echo ready; read -r line; echo got:\$line' &"
	await '.*Stopped.*'
	enter_line 'echo $((6 * 7))'
	await 42
	enter_line fg
	wait_for relaying
	enter_line one
	await got:one
	await_status 0
}

@test "in a pipeline, the keyboard stays with the program at its end" {
	put pager 755 <<<'read -r a; read -rp "$a? " b </dev/tty; echo "$a $b"; exec cat'
	start_in_jail "sh -c 'echo first; exec sleep 600' | bash pager"
	await '.*first\?.*'
	enter_line second
	await 'first second'
	t send-keys C-c
	await_status 130
}

cannot_keep_reading() {
	alice rm -f stolen
	start_in_jail ./reader
	await ready
	t send-keys C-z
	await_status 148
	enter_line 'echo "$((6 * 7)) is a secret"; kill %%; wait; echo ended'
	await '42 is a secret'
	await ended
	assert_equal "$(alice cat stolen)" ""
}

@test "nothing inside keeps reading from the outer shell while sjail is stopped" {
	put reader 755 <<-'EOF'
		#!/bin/bash
		setsid --fork sh -c 'exec >stolen; echo ready >&2; exec cat'
		exec sleep 600
	EOF
	on_each_backend cannot_keep_reading

	enter_line 'clear; ./reader'
	await ready
	enter_line 'a secret'
	wait_for alice grep -q secret stolen
}

cannot_reach_outer() {
	start_in_jail ./meddle
	await_status 0
	refute shows '.*(typed|signalled).*'
	shows 'TIOCSTI: EPERM'
	shows 'the outer terminal: no'
}

@test "nothing inside can type into the outer shell, change its terminal or signal it" {
	put meddle 755 <<-'EOF'
		#!/usr/bin/python3
		import errno, fcntl, os, signal, termios
		signal.signal(signal.SIGUSR1, signal.SIG_IGN)
		try:
		    for byte in b"echo typed\n":
		        fcntl.ioctl(0, termios.TIOCSTI, bytes([byte]))
		except OSError as error:
		    print("TIOCSTI:", errno.errorcode[error.errno])
		own = os.fstat(0)
		same = os.environ["OUTER"] == f"{own.st_dev}:{own.st_ino}"
		print("the outer terminal:", "yes" if same else "no")
		os.system("stty -echo")
		for target in (0, int(os.environ["OUTER_PID"])):
		    try:
		        os.kill(target, signal.SIGUSR1)
		    except OSError:
		        pass
	EOF
	enter_line 'export OUTER=$(stat -Lc %d:%i /dev/stdin) OUTER_PID=$$; trap "echo signal${x-}led" USR1'
	on_each_backend cannot_reach_outer
	shows 'outer> echo status.*'

	enter_line 'clear; ./meddle'
	await 'the outer terminal: yes'
	await signalled
}

# new_window OPTIONS COMMAND-LINE
new_window() {
	t new-window "$1" -c "$PROJECT" "PATH=$CLUSTER_PATH $(jail_command) $2"
}

hangs_up() {
	new_window -a "sh -c 'setsid --fork sleep 601; echo sleeping; exec sleep 600'"
	await sleeping
	t kill-window
	wait_for refute root pgrep --uid alice 'sleep|sjail|bwrap|firejail'
}

@test "closing the terminal ends the jail" {
	on_each_backend hangs_up
}

has_bell() {
	[[ $(t display-message -p -t "$1" '#{window_bell_flag}') == 1 ]]
}

rings() {
	local window

	window=$(new_window -dP "sh -c 'setsid sjail-notify done </dev/null >/dev/null 2>&1; cat'")
	wait_for has_bell "$window"
	t kill-window -t "$window"
}

@test "sjail-notify rings the outer tmux, also from a hook without a terminal" {
	on_each_backend rings
	refute has_bell 0
	run jail sjail-notify
	assert_status 1
	assert_contains "no terminal to ring"
}

@test "sjail-notify lets no control character of its message through" {
	run alice script -qec "sjail -q sjail-notify $'a\\e]0;b\\ac'" /dev/null </dev/null
	assert_contains $'\e]9;sjail: a\\x1b]0;b\\x07c\e\\\a'
}

inner_tmux() {
	enter_line "$(jail_command) tmux -f /dev/null new-session 'echo \"in \$SJAIL_BACKEND\"; read -r line'"
	await "in $BACKEND"
	enter_line ''
	await_status 0
}

@test "tmux runs inside, where the backend has terminals of its own" {
	for BACKEND in native bwrap firejail; do
		inner_tmux
	done
}
