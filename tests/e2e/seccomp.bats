#!/usr/bin/env bats
# The seccomp profiles and the limits. tests/unit/filter.c checks every call's number.

load lib/cluster
load lib/backends

setup_file() {
	cluster_start --no-slurm
	backends_setup_file
}

setup() {
	test_setup
	configure_jail
}

NEVER=(bpf=EPERM clone3=ENOSYS io_uring_enter=ENOSYS keyctl=ENOSYS tiocsti=EPERM
	tiocsti-high=EPERM tioclinux=EPERM socket-packet=EAFNOSUPPORT socket-vsock=EAFNOSUPPORT)
NESTING=(unshare=EPERM clone=EPERM setns=EPERM mount=EPERM chroot=EPERM open_tree=EPERM)
DEBUGGING=(ptrace=EPERM process_vm_readv=EPERM perf_event_open=EPERM personality=EPERM
	userfaultfd-user=EPERM)
ALWAYS=(getpid uname unshare-files personality-query get_mempolicy socket-inet)

use_profile() {
	configure_jail "\"seccomp\": {\"profile\": \"$1\"}"
}

# assert_refuses CALL=ERRNO...: of all the calls above, just these differ from outside. $ABI is
# their prefix.
assert_refuses() {
	local calls=("${NEVER[@]%=*}" "${NESTING[@]%=*}" "${DEBUGGING[@]%=*}" "${ALWAYS[@]}") outside

	calls=("${calls[@]/#/${ABI-}}")
	outside=$(alice jail-call "${calls[@]}")
	run jail jail-call "${calls[@]}"
	assert_success
	assert_equal "${#lines[@]}" "${#calls[@]}"
	assert_equal "$(grep -vxF "$outside" <<<"$output" | tr ' ' = | sort)" \
		"$(printf '%s\n' "${@/#/${ABI-}}" | sort)"
}

refuses_defaults() { assert_refuses "${NEVER[@]}" "${NESTING[@]}"; }

@test "the default profile refuses mounts, namespaces, bpf, io_uring and keyrings on each backend" {
	on_each_backend refuses_defaults
}

@test "strict also refuses ptrace, perf and personality" {
	use_profile strict
	assert_refuses "${NEVER[@]}" "${NESTING[@]}" "${DEBUGGING[@]}"
	run jail strace true
	assert_failure
	assert_contains "Operation not permitted"
}

@test "nested lets an inner sandbox run, which can undo nothing of the jail" {
	local inner=(bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev echo inside)

	run jail "${inner[@]}"
	assert_failure
	use_profile nested
	assert_refuses "${NEVER[@]}"
	run jail "${inner[@]}"
	assert_output inside
	echo hidden | put data/secret
	run jail --hide data unshare --map-root-user --mount sh -c '
		mount -t tmpfs tmpfs /tmp && echo mounted
		exec 2>/dev/null
		umount -l data; mount --bind . /tmp; cat data/secret /tmp/data/secret
		mount -o remount,bind,rw "$1"; touch "$1/new" || echo read-only' sh "$BAIT/shown"
	assert_output $'mounted\nread-only'
}

@test "a project's file can choose strict, but not nested" {
	put .sjail.json <<<'{"seccomp": {"profile": "strict"}}'
	run jail jail-call ptrace
	assert_output "ptrace EPERM"
	put .sjail.json <<<'{"seccomp": {"profile": "nested"}}'
	run jail jail-call unshare
	refute_contains "unshare ok"
	assert_matches "unshare EPERM|seccomp.profile"
}

@test "32-bit calls meet the same profiles" {
	local ABI=

	[[ $(uname -m) != x86_64 ]] || ABI=i386:
	run jail jail-call ${ABI}getpid
	assert_output "${ABI}getpid ok"
	refuses_defaults
	use_profile strict
	assert_refuses "${NEVER[@]}" "${NESTING[@]}" "${DEBUGGING[@]}"
}

@test "seccomp.deny adds calls, closes the 32-bit ABI, and refuses an unknown name" {
	configure_jail '"seccomp": {"deny": ["uname", "get_mempolicy"]}'
	assert_refuses "${NEVER[@]}" "${NESTING[@]}" uname=EPERM get_mempolicy=EPERM
	if [[ $(uname -m) == x86_64 ]]; then
		run jail jail-call i386:uname
		assert_output "i386:uname ENOSYS"
	fi
	configure_jail '"seccomp": {"deny": ["unmae"]}'
	run jail touch ran
	assert_refused '"unmae"'
}

@test "--list-syscalls follows the profile and seccomp.deny, and the manual names each call" {
	local name

	run alice sjail --list-syscalls
	assert_matches $'\nmount +EPERM +changes mounts\n'
	assert_matches $'\nunshare +EPERM +with a CLONE_NEW\\* flag'
	refute_contains ptrace
	configure_jail '"seccomp": {"profile": "nested", "deny": ["uname"]}'
	run alice_sh 'sjail --list-syscalls --json | python3 -m json.tool --compact'
	assert_contains '"name":"uname"'
	assert_contains '"name":"bpf"'
	refute_contains '"name":"mount"'
	use_profile strict
	run alice sjail --list-syscalls
	assert_matches $'\nptrace +EPERM'
	for name in "${lines[@]%% *}"; do
		assert grep -q "\`$name\`" "$SOURCE_DIR/docs/dev/seccomp.md"
	done
}

debuggers_work() {
	run jail_sh '
		gdb -nx -batch -ex "catch syscall exit_group" -ex run -ex continue true 2>&1 |
			grep -c "^Catchpoint 1 (call to\|exited normally\|Error disabling"
		strace -f -e trace=chdir sh -c "(cd /usr)" 2>&1 | grep -o "chdir(./usr.)"'
	assert_output $'2\nchdir("/usr")'
}

@test "gdb and strace work on each backend" {
	on_each_backend debuggers_work
}

multiprocessing_works() {
	run jail python3 pool.py
	assert_output "$(printf '%s [1, 2, 3] shared\n' fork spawn forkserver)"
}

@test "Python's multiprocessing works on each backend" {
	put pool.py <<-'EOF'
		import multiprocessing
		from multiprocessing import shared_memory
		if __name__ == "__main__":
		    for method in ("fork", "spawn", "forkserver"):
		        context = multiprocessing.get_context(method)
		        shared_memory.SharedMemory(create=True, size=4096).unlink()
		        with context.Pool(2) as pool, context.Manager() as manager:
		            print(method, pool.map(abs, [-1, 2, -3]), manager.list(["shared"])[0])
	EOF
	GAPS='"process-list", "late-sockets", "shared-memory"' configure_jail
	on_each_backend multiprocessing_works
}

limits_hold() {
	run jail python3 greedy.py
	assert_matches $'^forked [1-3]?[0-9]\nMemoryError\ncannot raise$'
	# Without a user namespace, the user's processes outside count too.
	[[ $BACKEND != native ]] || assert_line "forked 38"
}

@test "limits.processes and limits.memory_mb hold, and cannot be raised inside" {
	put greedy.py <<-'EOF'
		import os, resource, signal
		children = []
		try:
		    while len(children) < 60:
		        children.append(os.fork() or signal.pause())
		except BlockingIOError:
		    pass
		for child in children:
		    os.kill(child, signal.SIGKILL)
		print("forked", len(children))
		try:
		    bytes(300 << 20)
		except MemoryError:
		    print("MemoryError")
		try:
		    resource.setrlimit(resource.RLIMIT_NPROC, (100, 100))
		except ValueError:
		    print("cannot raise")
	EOF
	run jail python3 greedy.py
	assert_output "forked 60"
	configure_jail '"limits": {"processes": 40, "memory_mb": 200}'
	on_each_backend limits_hold
	run jail_sh 'df --output=size -m /tmp /dev/shm | tr -d " " | tail -n 2'
	assert_output $'200\n200'
}
