#!/usr/bin/env bats
# What a job takes from its node: cgroups, limits, MPI's directories and an upstream proxy.
# shellcheck disable=SC2016

load lib/cluster
load lib/web

setup_file() {
	mkdir -p "$BATS_FILE_TMPDIR"/files/{etc/slurm,var/pmix}
	chmod -R a+rX "$BATS_FILE_TMPDIR/files"
	echo PMIxCliTmpDirBase=/var/pmix >"$BATS_FILE_TMPDIR/files/etc/slurm/mpi.conf"
	cluster_start --proctrack cgroup --conf TaskPlugin=task/cgroup --files "$BATS_FILE_TMPDIR/files"
	web_start
	put_on internet root /etc/tinyproxy.conf <<-EOF
		Port 3128
		BasicAuth alice FAKEPASSWORD
		LogLevel Connect
	EOF
	serve internet 3128 tinyproxy -d -c /etc/tinyproxy.conf
}

@test "a job finds its memory limit through its cgroup, and cannot change it" {
	put limit 755 <<-'EOF'
		#!/bin/sh
		at=$(sed -n 's/^[0-9]*:memory:/memory/p' /proc/self/cgroup) name=memory.limit_in_bytes
		[ "$at" ] || at=$(sed -n 's/^0:://p' /proc/self/cgroup) name=memory.max
		cat "/sys/fs/cgroup/${at%%/step_*}/$name"
		[ -z "$SJAIL" ] || ! grep ' cgroup2\? rw' /proc/mounts
	EOF
	run -0 alice srun --mem=300 ./limit
	assert_output $((300 << 20))
	for backend in native bwrap; do
		run -0 jail --backend $backend srun --mem=300 ./limit
		assert_output $((300 << 20))
	done
}

@test "limits.login binds the login jail, and not its jobs" {
	local show='echo $(ulimit -u) $(ulimit -d)' outside

	outside=$(alice srun bash -c "$show")
	user_config <<<'{ "limits": { "login": { "processes": 400, "memory_mb": 900 } } }'
	run -0 jail_sh "$show; df --output=size /tmp | tail -n 1 | xargs"
	assert_output "400 921600"$'\n'921600
	if is_sanitized; then user_config <<<'{ "limits": { "login": { "processes": 400 } } }'; fi
	run -0 jail srun bash -c "$show"
	assert_output "$outside"
	run -0 jail_sh 'sbatch -Q --wait -o log --wrap "bash -c '\''$1'\''"; cat log' "$show"
	assert_output "$outside"
}

@test "the lower of a login limit and a general one holds" {
	user_config <<<'{ "limits": { "processes": 300, "memory_mb": 800,
		"login": { "processes": 400, "memory_mb": 700 } } }'
	run -0 jail_sh 'echo $(ulimit -u) $(ulimit -d)'
	assert_output "300 716800"
}

@test "a PMIx step has its session directory under PMIxCliTmpDirBase" {
	local use='cd /var/pmix/spmix_appdir_*$SLURM_JOB_ID.0 && touch file && echo written'

	run -0 alice srun --mpi=pmix sh -c "$use"
	assert_output written
	run -0 jail srun --mpi=pmix sh -c "$use"
	assert_output written
}

@test "Slurm's cray_shasta plugin gives a step its apinfo, in a spool that the tasks share" {
	put task 755 <<-'EOF'
		#!/bin/sh
		touch "$PALS_SPOOL_DIR/rank$PALS_RANKID" || exit
		until [ -e "$PALS_SPOOL_DIR/rank0" ] && [ -e "$PALS_SPOOL_DIR/rank1" ]; do sleep 0.1; done
		wc -c <"$PALS_APINFO"
	EOF
	outside=$(alice env SLURM_MPI_TYPE=cray_shasta srun -N1 -n2 ./task)
	user_config <<<'{ "accept_gaps": ["process-list", "late-sockets"] }'
	for backend in native bwrap firejail landlock; do
		run -0 alice env SLURM_MPI_TYPE=cray_shasta sjail -q --backend $backend \
			srun -N1 -n2 ./task
		assert_output "$outside"
	done
	assert_matches '^[1-9]'
}

@test "Cray's kdreg2 and user-mode userfaultfd are open" {
	on node1 root mknod -m 666 /dev/kdreg2 c 1 3
	assert jail srun -w node1 test -c /dev/kdreg2
	outside=$(alice jail-call userfaultfd-user)
	assert_equal "$outside" "userfaultfd-user EINVAL"
	run -0 jail --ro /opt/probes srun jail-call userfaultfd-user
	assert_output "$outside"
}

@test "a node's site file names an upstream proxy that the login node does not use" {
	web_config </dev/null
	site_policy node1 <<<'{ "network": { "upstream": "http://internet:3128" } }'
	assert jail curl -sSf http://allowed.example.org/from-login
	assert jail srun -w node2 curl -sSf http://allowed.example.org/from-node2
	# The mock wants a login, which shows that it was asked.
	run jail srun -w node1 curl -sS http://allowed.example.org/from-node1
	assert_contains "the upstream proxy refused the login"
}

@test "a TaskProlog can name the upstream proxy, and the jail cannot" {
	local url=http://alice:FAKEPASSWORD@internet:3128

	web_config </dev/null
	assert jail_sh 'ALL_PROXY=$1 HTTP_PROXY=$1 srun curl -sSf http://allowed.example.org/by-jail' $url
	restore_after_test node1 /etc/slurm/task-prolog
	put_on node1 root /etc/slurm/task-prolog 755 <<-EOF
		#!/bin/sh
		echo export http_proxy=$url
	EOF
	assert jail srun -w node1 curl -sSf http://allowed.example.org/by-prolog
	run jail srun -w node1 curl -sS http://denied.example.org
	assert_contains "is blocked"
	run -0 jail srun -w node1 env
	refute_contains FAKEPASSWORD
	run on internet root cat /var/log/serve-3128.log
	assert_contains by-prolog
	refute_contains by-jail
}
