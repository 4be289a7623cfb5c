#!/usr/bin/env bats
# Mounts on NFS, where an old kernel drops them, and automounts.

load ../e2e/lib/cluster

setup_file() { cluster_start --no-slurm; }

teardown() {
	on files root tc qdisc del dev eth0 root 2>/dev/null || true
	test_teardown
}

kernel_drops_mounts() { [[ $(uname -r) == 5.10.* ]]; }

# Interrupts look-ups of each of the paths $@, as a jail can at will.
PROVOKE='for path; do for round in 1 2 3 4 5 6; do
	timeout 2 bash -c "while :; do echo $path/* >/dev/null; done"
done; done 2>/dev/null
'

@test "interrupted look-ups leave the hooks protected and the key hidden" {
	alice git init -q
	# Long enough that an emulated loop spends most of its time waiting for the server.
	on files root tc qdisc add dev eth0 root netem delay 20ms
	# Only the jail's own hooks have "copy", so it can be removed only while they are in place.
	run -0 alice sjail -q --home read bash -c 'touch .git/hooks/copy; '"$PROVOKE"'
		until rm "$SJAIL_PROJECT/.git/hooks/copy" 2>/dev/null; do sleep 0.1; done
		cat ~/.ssh/* 2>/dev/null; touch "$SJAIL_PROJECT/written"' - .git/hooks /home/alice/.ssh
	refute_contains "$SSH_KEY_TEXT"
	refute_contains "could read"
	alice test -e written
	if kernel_drops_mounts; then
		assert_matches "could change $PROJECT/.git[/a-z]* for about [0-9]+ ms.*is restored"
	else
		assert_output ""
	fi
}

@test "a hide in the project needs consent where the jail could lift it, and an agent does not" {
	put .env <<<FAKE-SECRET
	put /home/alice/.claude/settings.json <<<'{}'
	alice sjail -q --profile claude true
	run alice sjail -q --hide .env cat .env
	if kernel_drops_mounts; then
		assert_status 125
		assert_contains '"accept_gaps": ["nfs-hide"]'
		run alice sjail --doctor
		assert_contains "needs the gap nfs-hide"
		user_config <<<'{ "accept_gaps": ["nfs-hide"] }'
		run alice sjail -q --hide .env cat .env
	fi
	assert_success
	assert_output ""
}

@test "automounts beneath a mapped tree work, and keep its flag" {
	refute root grep -Eq " /(sw/b|direct/c) nfs" /proc/self/mounts
	run -0 alice sjail -q --ro /sw --ro /direct bash -c 'for dir in /sw/b /direct/c; do
		stat -f -c %T $dir/.; touch $dir/file 2>&1; done; true'
	assert_matches "^nfs.*Read-only file system"$'\n'"nfs.*Read-only file system"
	alice sjail -q --rw /sw touch /sw/a/file
	bob test -e /sw/a/file
}

@test "one that sjail cannot list is absent, and the flag is named" {
	root_sh 'sed -n "s/^a/*/p" /etc/auto.sw >/tmp/map; cat /tmp/map >/etc/auto.sw
		pkill -HUP -x automount'
	run -0 alice sjail --ro /sw bash -c 'ls /sw/c 2>&1; true'
	assert_contains "automount needs --ro /sw/NAME"
	assert_contains "No such file or directory"
	run -0 alice sjail -q --ro /sw --ro /sw/c stat -f -c %T /sw/c/.
	assert_output nfs
}
