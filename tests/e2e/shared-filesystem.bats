#!/usr/bin/env bats
# What sjail asks of a shared filesystem, and what it does when that does not answer.
# shellcheck disable=SC2016

load lib/cluster
load lib/backends

setup_file() {
	cluster_start
	serve_web
}

teardown() {
	[[ -z ${STALLED_HOST-} ]] || answer_again
	test_teardown
}

STATE=/home/alice/.local/state/sjail

# Sets $OWN to the project's state.
make_state() {
	alice sjail -q true
	OWN=$(alice_sh 'echo "$1/projects/${PWD##*/}"-*' $STATE)
}

# stall HOST DIR: covers it with a FUSE mount that has no server.
stall() {
	local SPAWN_PID SPAWN_LOG SPAWN_JOB

	CWD=/ spawn "$1" root bash -c 'exec 3<>/dev/fuse &&
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead "$0" &&
		exec sleep infinity' "$2"
	STALLED_HOST=$1 STALLED_DIR=$2 STALLED_PID=$SPAWN_PID
	wait_for on "$1" root grep -q "^dead $2 " /proc/mounts
}

answer_again() {
	on "$STALLED_HOST" root umount --lazy --no-canonicalize "$STALLED_DIR"
	on "$STALLED_HOST" root kill "$STALLED_PID"
	STALLED_HOST=
}

@test "a start names a filesystem that stalls after the plan is made, and the command waits" {
	make_state
	stall login "$OWN/audit"
	spawn login alice sjail -q touch ran
	wait_for grep -q "^sjail: waiting for $OWN/audit" "$SPAWN_LOG"
	refute alice test -e ran
	alice kill "$SPAWN_PID"
	wait_spawn
	assert_equal "$status" 143
}

@test "a step's start names it too, and a cancel ends the wait" {
	make_state
	stall node1 "$OWN/audit"
	spawn login alice sjail -q srun --nodelist=node1 touch ran
	wait_for grep -q "^sjail: waiting for $OWN/audit" "$SPAWN_LOG"
	alice scancel --me --signal=TERM
	wait_spawn
	assert_contains "does not answer"
	refute alice test -e ran
}

@test "a running jail's network and queries fail by name, and work again afterwards" {
	make_state
	put probe 755 <<-'EOF'
		#!/bin/bash
		squeue && touch ready
		for round in stalled again; do
			until [[ -e $round ]]; do sleep 0.1; done
			{ squeue --noheader; echo "squeue $?"; } &>"$round.squeue" &
			{ sbatch --hold --wrap true; echo "sbatch $?"; } &>"$round.sbatch" &
			curl -s http://allowed.example.org/ >"$round.curl"
			wait
			touch "$round.done"
		done
	EOF
	spawn login alice sjail -q --allow allowed.example.org ./probe
	local jail=$SPAWN_JOB log=$SPAWN_LOG
	# This one's chaperon has yet to start.
	spawn login alice sjail -q sh -c 'touch idle; until test -e stalled; do sleep 0.1; done; squeue'
	wait_for alice test -e ready -a -e idle
	stall login $STATE
	alice touch stalled
	wait_for grep -q "^squeue: sjail: the filesystem of $STATE does not answer" "$SPAWN_LOG"
	wait_for alice test -e stalled.done
	run alice cat stalled.curl
	assert_contains "the filesystem of $STATE does not answer"
	for client in squeue sbatch; do
		run alice cat stalled.$client
		assert_line "$client: sjail: waiting for $STATE"
		assert_line "$client: sjail: the filesystem of $STATE does not answer"
		assert_line "$client 1"
	done
	assert_equal "$(alice squeue --noheader --states=pending)" ""
	answer_again
	alice touch again
	wait_spawn
	wait_spawn "$jail" "$log"
	run alice cat again.curl again.squeue again.sbatch
	assert_line "from the web"
	assert_line "squeue 0"
	assert_line "sbatch 0"
}

@test "a jail's end names it, and keeps the command's status" {
	make_state
	spawn login alice sjail -q sh -c 'touch ready; until test -e go; do sleep 0.1; done; exit 7'
	wait_for alice test -e ready
	stall login $STATE
	alice touch go
	wait_for grep -q "^sjail: warning: waiting for $STATE" "$SPAWN_LOG"
	answer_again
	wait_spawn
	assert_equal "$status" 7
}

@test "a start does not look up what a listing shows to be absent" {
	make_state
	alice strace -f -e trace=%file -o /tmp/calls sjail -q true
	run alice grep -cE '"/home/alice/(\.vimrc|\.kube|project[^/]*/\.vscode)"' /tmp/calls
	assert_output 0
	alice mkdir .vscode
	alice touch .vscode/outside
	run alice sjail -q touch .vscode/inside
	assert_contains "Read-only file system"
}

@test "a job's nodes add no audit file of their own, and are on record" {
	make_state
	alice sjail -q sbatch --wait --array=1-2%1 --nodes=2 --wrap 'srun true; srun -N1 -r1 true'
	run alice find "$OWN/audit" -name '*node*' -o -name '*turn'
	assert_output ""
	run alice sjail --log --json --event enter
	assert_equal "${#lines[@]}" 6
	assert_contains '"node":"node2"'
}

@test "a node that gets no turn at the common audit file uses its own" {
	make_state
	alice mkdir -p "$OWN/audit/$(date -u +%F).turn"
	alice sjail -q srun --nodes=2 true
	run alice sjail --log --json --event enter
	assert_equal "${#lines[@]}" 1
	run alice grep -c '"enter"' "$OWN/audit/$(date -u +%F).node1.0.jsonl"
	assert_output 1
}

@test "a queued job does not start in state that has become another project's" {
	make_state
	job=$(alice sjail -q sbatch --parsable --hold --wrap 'touch ran')
	alice_sh 'echo "{\"version\":1,\"path\":\"/elsewhere\"}" >"$1/project.json"' "$OWN"
	alice scontrol release "$job"
	wait_job "$job"
	refute alice test -e ran
	run alice_sh 'cat "$1"/jobs/*/*/out.*' "$OWN"
	assert_contains "is another project's"
}
