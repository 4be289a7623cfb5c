#!/usr/bin/env bats
# A real NFS server that stops answering, and a client that remembers what was absent.
# shellcheck disable=SC2016

load ../e2e/lib/cluster
load ../e2e/lib/backends

setup_file() {
	cluster_start
	serve_web
}

teardown() {
	on files root tc qdisc del dev eth0 root 2>/dev/null || true
	test_teardown
}

STATE=/home/alice/.local/state/sjail

@test "a running job sees its project's first grant at its next connection" {
	put probe 755 <<-'EOF'
		#!/bin/sh
		curl -sf http://allowed.example.org/ || echo refused
		until test -e /tmp/granted; do sleep 0.2; done
		curl -sf http://allowed.example.org/
	EOF
	spawn login alice sjail -q srun --nodelist=node1 ./probe
	wait_for grep -q refused "$SPAWN_LOG"
	alice sjail --grant allowed.example.org
	CWD=/ on_sh node1 alice 'cd /tmp/sjail-$UID/*/files && touch granted'
	wait_spawn
	assert_success
	assert_line "from the web"
}

@test "a stalled server is named by a start, and by a running jail's network and queries" {
	local jail log local=/var/tmp/project

	alice mkdir $local
	CWD=$local spawn login alice sjail -q --allow allowed.example.org bash -c '
		squeue && curl -sf http://allowed.example.org/ && touch ready
		until test -e stalled; do sleep 0.2; done
		squeue || echo "squeue $?" &
		curl -s http://allowed.example.org/ | sed "s/^/curl: /"
		wait
		touch finished'
	jail=$SPAWN_JOB log=$SPAWN_LOG
	wait_for root test -e $local/ready
	on files root tc qdisc add dev eth0 root netem loss 100%
	root touch $local/stalled
	CWD=$local spawn login alice sjail -q echo ran
	wait_for grep -q "^sjail: waiting for /home/alice" "$SPAWN_LOG"
	wait_for root test -e $local/finished
	on files root tc qdisc del dev eth0 root
	wait_spawn
	assert_line ran
	wait_spawn "$jail" "$log"
	assert_matches "curl: .*the filesystem of $STATE does not answer"
	assert_line "squeue: sjail: the filesystem of $STATE does not answer"
	assert_line "squeue 1"
}
