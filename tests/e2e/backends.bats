#!/usr/bin/env bats
# Choosing a backend, and simulated hosts: each gives a fallback that keeps the promises, or a refusal.
# shellcheck disable=SC2034,SC2153 # lib/backends.bash reads and sets the variables

load lib/cluster
load lib/backends

PRELOAD=/opt/probes/preload

setup_file() {
	cluster_start --writable-usr
	backends_setup_file
	serve_web
	root_sh 'make() { gcc -D_GNU_SOURCE -shared -fPIC /opt/tests/e2e/lib/preload.c "$@"; }
		make -o "$1-bwrap.so" && for abi in {1..9}; do make -DABI=$abi -o "$1-$abi.so"; done' $PRELOAD
	# Each step on node1 runs behind the words in /etc/step-wrapper.
	on node1 root mv /usr/sbin/slurmstepd /usr/local/bin/slurmstepd
	# Later releases of Slurm run this through a descriptor, which a script would not survive.
	on node1 root gcc -x c -include unistd.h -o /usr/sbin/slurmstepd - \
		<<<'int main(int argc, char **argv) { return execv("/usr/local/bin/step", argv); }'
	put_on node1 root /usr/local/bin/step 755 <<-'EOF'
		#!/bin/sh
		PATH=/opt/probes/bin:/usr/bin
		exec $(cat /etc/step-wrapper 2>/dev/null) /usr/local/bin/slurmstepd "$@"
	EOF
}

setup() {
	test_setup
	configure_jail
}

teardown() {
	test_teardown
	kill_users node1
}

wrap_steps() {
	restore_after_test node1 /etc/step-wrapper
	put_on node1 root /etc/step-wrapper <<<"$*"
}

# Login and node1 both lack these features.
hosts_lack() {
	WITHOUT=$1
	wrap_steps jail-without "$1"
}

# preload VARIANT HOST...: every program there gets that variant of lib/preload.c.
preload() {
	local host

	for host in "${@:2}"; do
		restore_after_test "$host" /etc/ld.so.preload
		put_on "$host" root /etc/ld.so.preload <<<"$PRELOAD-$1.so"
	done
}

# replace_program NAME <<EOF: on login, for this test.
replace_program() {
	restore_after_test login "/usr/bin/$1"
	root cp -a "/usr/bin/$1" "/usr/local/bin/$1"
	put_on login root "/usr/bin/$1" 755
}

@test "auto takes native, and starts no other program for it" {
	run alice strace -f -qq -e trace=execve,landlock_create_ruleset -e signal=none \
		sjail -q /usr/bin/printenv SJAIL_BACKEND
	assert_line native
	refute_matches 'bwrap|firejail|landlock'
	assert_equal "$(grep -c 'execve(' <<<"$output")" 2
}

@test "without openat2, mount_setattr or close_range, or where pivot_root fails, native falls back" {
	start_bait login
	for WITHOUT in openat2 mount_setattr close_range pivot_root; do
		echo "-- without $WITHOUT"
		assert_promises native
		run outside_sh 'exec 7</home/alice; $SJAIL_COMMAND sh -c "echo \$SJAIL_BACKEND; ls /proc/self/fd"'
		assert_output $'native\n0\n1\n2\n3'
	done
}

@test "a submount of a read-only tree is read-only too, with and without mount_setattr" {
	root_sh 'mkdir "$1" && mount -t tmpfs -o mode=777 tmpfs "$1"' "$BAIT/shown/sub mount"
	alice touch "$BAIT/shown/sub mount/file"
	for BACKEND in "${BACKENDS[@]}" old; do
		[[ $BACKEND != old ]] || BACKEND=native WITHOUT=mount_setattr
		echo "-- on $BACKEND"
		run jail_sh 'cd "$1" && ls && (: >file) 2>/dev/null' "$BAIT/shown/sub mount"
		assert_status 1
		assert_output file
	done
	root umount "$BAIT/shown/sub mount"
}

@test "where pivot_root fails, even a nested sandbox cannot climb out of the root" {
	configure_jail '"seccomp": {"profile": "nested"}'
	WITHOUT=pivot_root
	run jail unshare --map-root-user --mount python3 -c 'if True:
		import ctypes, os, sys
		ctypes.CDLL(None).umount2(b"/", 2)
		os.chroot("/tmp")
		for _ in range(64):
			os.chdir("..")
		print(os.path.isdir("run/sjail"), os.path.exists("." + sys.argv[1]))' "$SSH_KEY"
	assert_output "True False"
}

@test "with only the calls of Linux 4.18, native keeps the promises and runs the main job" {
	start_bait login node1
	hosts_lack calls-after-4.18,pivot_root
	assert_promises native
	assert_main_job native
}

@test "without the calls of seccomp's door, --net cluster runs and Landlock is refused" {
	local -A named=([pidfd]=pidfd_getfd [openat2]=openat2 [notification]="user notification")

	for WITHOUT in "${!named[@]}"; do
		jail --net cluster true
		BACKEND=landlock run jail touch ran
		assert_refused "cannot build the jail with landlock" "${named[$WITHOUT]}"
		jail true
	done
}

@test "without seccomp filters, nothing runs" {
	WITHOUT=seccomp
	for BACKEND in auto "${BACKENDS[@]}"; do
		run jail touch ran
		assert_refused seccomp
	done
}

@test "without network namespaces the fence is used, also with the calls of Linux 4.18" {
	start_bait login
	WRAPPER="jail-limit.sh net"
	for BACKEND in native bwrap; do
		assert_promises $BACKEND
	done
	BACKEND=native
	run jail --allow allowed.example.org:80 curl -sSf http://allowed.example.org/
	assert_output "from the web"
	WITHOUT=calls-after-4.18
	assert_promises native
	run jail --allow allowed.example.org:80 curl -sSf http://allowed.example.org/
	assert_output "from the web"
	WRAPPER="jail-limit.sh net fence-old-kernel no-diag"
	run jail touch ran
	assert_refused user.max_net_namespaces
	jail --net host true
}

@test "where only bubblewrap may make namespaces, auto takes it" {
	start_bait login node1
	preload bwrap login node1
	assert_promises bwrap
	assert_main_job bwrap
}

@test "each node chooses for itself, and paths carry over between backends" {
	start_bait node1
	wrap_steps jail-without userns,landlock
	assert_main_job native firejail
	wrap_steps
	WITHOUT=userns,mount
	assert_main_job landlock native
}

@test "a limit of no user namespaces is named, and auto goes on to Landlock once it has consent" {
	start_bait login
	WRAPPER="jail-limit.sh user"
	assert_promises landlock
	GAPS="" configure_jail
	run jail touch ran
	assert_refused "nothing can build the jail" "native: " "bwrap: " "firejail: " "landlock: " \
		"user.max_user_namespaces is 0" '"accept_gaps": ["process-list"]'
}

@test "a node where no backend works fails the job, runs nothing and is not drained" {
	wrap_steps jail-without userns,mount,landlock
	run jail srun -w node1 touch ran
	assert_failure
	assert_contains "nothing can build the jail"
	assert_contains "does not have Landlock"
	refute alice test -e ran
	assert_no_drained_nodes
}

@test "enforce.backends limits both auto and --backend" {
	site_policy login <<<'{"enforce": {"backends": ["bwrap"]}}'
	run jail printenv SJAIL_BACKEND
	assert_output bwrap
	BACKEND=landlock run jail touch ran
	assert_refused landlock
}

@test "each gap needs its own consent" {
	GAPS='"signals"' configure_jail
	BACKEND=firejail run jail touch ran
	assert_refused "restarted munge" '"accept_gaps": ["late-sockets"]'
	BACKEND=landlock
	run jail touch ran
	assert_refused "command lines" '"accept_gaps": ["process-list"]'
	configure_jail
	alice mkdir data
	run jail --ro data touch ran
	assert_refused "$PROJECT/data" '"accept_gaps": ["read-only"]'
	run jail python3 -c 'import multiprocessing; multiprocessing.Lock()'
	assert_contains PermissionError
	GAPS='"process-list", "read-only", "shared-memory"' configure_jail
	jail --ro data python3 -c 'import multiprocessing; multiprocessing.Lock()'
	GAPS="" configure_jail
	put .sjail.json <<<'{"accept_gaps": ["process-list"]}'
	run jail touch ran
	assert_refused accept_gaps
}

@test "the host's /dev/shm gives a Landlock jail files, but no link, directory or socket" {
	put try.py <<-'EOF'
		import os, socket
		def attempt(name, call):
		    try:
		        call()
		        print(name)
		    except PermissionError:
		        pass
		at = "/dev/shm/meeting"
		attempt("file", lambda: open(at + "/file", "w").close())
		attempt("link", lambda: os.symlink("/", at + "/link"))
		attempt("connect", lambda: socket.socket(socket.AF_UNIX).connect(at + "/keeper"))
		attempt("bind", lambda: socket.socket(socket.AF_UNIX).bind(at + "/own"))
		attempt("move", lambda: os.rename(at, at + "-moved"))
	EOF
	spawn login alice python3 -c 'import os, signal, socket
os.mkdir("/dev/shm/meeting")
s = socket.socket(socket.AF_UNIX); s.bind("/dev/shm/meeting/keeper"); s.listen()
open("listening", "w"); signal.pause()' </dev/null
	wait_for alice test -e listening
	GAPS='"process-list", "shared-memory"' configure_jail
	BACKEND=landlock run jail python3 try.py
	assert_output file
	run alice python3 try.py
	assert_output $'file\nlink\nconnect\nbind\nmove'
	alice rm -r /dev/shm/meeting-moved
}

@test "Landlock refuses a hide within a tree and --net host, and reports protected files" {
	echo hidden | put data/secret
	alice touch .envrc
	for BACKEND in native bwrap firejail; do
		run jail --hide data cat data/secret
		assert_status 1
		refute_contains hidden
	done
	BACKEND=landlock
	run jail --hide data touch ran
	assert_refused "cannot hide $PROJECT/data"
	run jail --net host touch ran
	assert_refused "--net host"
	run jail sh -c 'echo changed >.envrc'
	assert_contains "$PROJECT/.envrc"
}

hides_credential() {
	run jail --net none --ro /home/alice/lab sh -c 'cd /home/alice/lab && cat key readme'
	assert_line public
	refute_contains FAKE-TOKEN
}

@test "a credential's file stays hidden in a jail without a proxy" {
	echo FAKE-TOKEN | put /home/alice/lab/key 600
	echo public | put /home/alice/lab/readme
	configure_jail '"credentials": [{"host": "api.example.org", "file": "~/lab/key", "scheme": "Bearer"}]'
	on_each_backend hides_credential
}

home_modes() {
	run jail --home read sh -c 'cat ~/notes; cat ~/.ssh/* || echo >>~/notes || echo refused'
	assert_line "my notes"
	assert_line refused
	refute_contains "$SSH_KEY_TEXT"
	run jail --home tmpfs sh -c 'ls ~/notes ~/left 2>/dev/null; touch ~/left && echo written'
	assert_output written
}

@test "the read and tmpfs homes work on each backend" {
	echo "my notes" | put /home/alice/notes
	on_each_backend home_modes
}

@test "each Landlock ABI keeps the promises, but for signals before 6, which need consent" {
	local abi

	start_bait login
	BACKEND=landlock
	WRAPPER="env LD_PRELOAD=$PRELOAD-5.so"
	run jail touch ran
	assert_refused '"accept_gaps": ["signals"]'
	GAPS='"process-list", "signals"' configure_jail
	run -0 jail --self-test --json
	assert_contains "can signal a process outside, which is a known gap"
	# Only an older ABI than the kernel's own can be simulated.
	newest=$(alice python3 -c 'import ctypes; print(min(9, ctypes.CDLL(None).syscall(444, 0, 0, 1)))')
	assert test "$newest" -ge 1
	for abi in $(seq "$newest"); do
		echo "-- ABI $abi"
		WRAPPER="env LD_PRELOAD=$PRELOAD-$abi.so"
		AMEND=$( ((abi >= 6)) || echo 's/signals: yes/signals: no/') assert_promises landlock
	done
}

@test "the main job runs on the first Landlock ABI" {
	start_bait node1
	GAPS='"process-list", "signals"' configure_jail
	BACKEND=landlock
	preload 1 login node1
	AMEND='s/signals: yes/signals: no/' assert_main_job landlock
}

@test "a firejail that warns and confines nothing is caught before the payload" {
	# Without its environment, the real one takes the cluster's host for a sandbox.
	replace_program firejail <<-'EOF'
		#!/bin/sh
		exec env -i PATH=/usr/bin /usr/local/bin/firejail "$@"
	EOF
	BACKEND=firejail run jail touch ran
	assert_refused "it did not confine the jail"
}

@test "a bwrap that mounts something else than it was told is caught before the payload" {
	local -A faults=(["--bind $BAIT/shown $BAIT/shown"]="is not read-only"
		["--tmpfs $BAIT/shown"]="is not what the plan puts there"
		["--bind /run/munge /run/munge"]="is still in sight")
	local fault

	replace_program bwrap <<-'EOF'
		#!/bin/bash
		mapfile -d '' words <&4
		for ((at = 0; ; at++)); do [[ ${words[at]} != --remount-ro ]] || break; done
		exec /usr/local/bin/bwrap "${words[@]:0:at}" $(</tmp/fault) "${words[@]:at}" "${@:3}"
	EOF
	BACKEND=bwrap
	for fault in "${!faults[@]}"; do
		echo "-- with $fault"
		put /tmp/fault <<<"$fault"
		run jail touch ran
		assert_refused "it did not confine the jail" "${faults[$fault]}"
	done
	# The fence stands in for a network namespace that it fails to make.
	put /tmp/fault <<<--share-net
	start_bait login
	assert_promises bwrap
}

@test "--doctor names the backend and its differences" {
	run alice sjail --doctor --backend landlock
	assert_matches 'ok +jail built by +landlock'
	assert_matches 'difference +other paths give EACCES'
	assert_matches 'native +would work too'
}
