#!/usr/bin/env bats
# srun's --output and --error under pressure, and other things that plain Slurm has no twin for.
# shellcheck disable=SC2016 # the scripts are expanded in the cluster

load lib/cluster

DOOR=/run/sjail/libexec/sjail-door.so # the one library that a task gets

setup_file() { cluster_start --cpus 16 --conf DefMemPerCPU=10; }

teardown() {
	root umount -lq "$PROJECT/small" || true
	test_teardown
}

small_disk() {
	alice mkdir small
	root mount -t tmpfs -o size=64k,mode=1777 small "$PROJECT/small"
}

inotify_instances() {
	on_sh "$1" root 'for pid in $(pgrep -u alice); do
		find "/proc/$pid/fd" -lname anon_inode:inotify 2>/dev/null; done | wc -l'
}

@test "output arrives whole while /dev/shm is full" {
	root mount -t tmpfs -o size=4k,mode=1777 full /dev/shm
	root_sh 'head -c 4096 /dev/zero >/dev/shm/filler'
	refute alice_sh 'echo more >/dev/shm/more'
	run alice sjail -q srun -o out-%J seq 100000
	root umount /dev/shm
	assert_success
	alice_sh 'seq 100000 | cmp - out-*'
}

@test "a stalled reader holds the task back, and then gets everything" {
	alice mkfifo pipe
	put reader.py <<-'EOF'
		import fcntl, os, struct, termios, time
		def written():
		    return os.path.getsize("count") if os.path.exists("count") else 0
		pipe = open("pipe", "rb")
		while not struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, b"    "))[0]:
		    time.sleep(0.1)
		while not os.path.exists("blocked") and written() < 200:
		    time.sleep(0.1)
		print("held back" if written() < 200 else "ran ahead")
		print(sum(map(len, iter(lambda: pipe.read(1 << 20), b""))) >> 20)
	EOF
	put writer.py <<-'EOF'
		import os, select
		for _ in range(200):
		    for _ in range(256):
		        if not select.select([], [1], [], 2)[1]:
		            open("blocked", "w").close()
		        os.write(1, bytes(4096))
		    with open("count", "a") as count:
		        count.write(".")
	EOF
	run -0 alice_sh 'sjail -q srun -o pipe python3 writer.py & python3 reader.py; wait $!'
	assert_output $'held back\n200'
}

@test "on a full disk the step runs on, as outside, and the loss is told once" {
	local task='seq 100000; touch "ended-$0"; exit 3'

	small_disk
	run -3 alice srun -o small/log sh -c "$task" outside
	alice mv small/log outside.log
	run -3 alice sjail -q srun -o small/log sh -c "$task" inside
	assert_equal "$(grep -c "output is lost: No space left on device" <<<"$output")" 1
	alice test -e ended-outside -a -e ended-inside
	alice cmp small/log outside.log
}

@test "a labelled task's own file tells of a loss too" {
	run -0 alice_sh 'ln -s /dev/full log0 && sjail -q srun -l -o log%t -e all seq 1000'
	assert_equal "$(grep -c "0: sjail: .* is lost: No space left on device" <<<"$output")" 1
}

@test "steps and their batch job hold no inotify instance, so the limit of 128 is none on steps" {
	put job.sh 755 <<-'EOF'
		#!/bin/sh
		for n in 1 2 3 4; do
			srun --overlap -o out-%s sh -c 'echo up; until [ -e go ]; do sleep 1; done' &
		done
		wait
	EOF
	job=$(alice sjail -q sbatch --parsable -w node1 job.sh)
	wait_for alice test -s out-0 -a -s out-1 -a -s out-2 -a -s out-3
	assert_equal "$(inotify_instances node1)" 0
	spawn node1 alice tail -f "$PROJECT/out-0"
	counts_one() { [[ $(inotify_instances node1) == 1 ]]; }
	wait_for counts_one
	on node1 alice kill "$SPAWN_PID"
	alice touch go
	wait_job "$job"
	assert_job_state "$job" COMPLETED
}

@test "only the real srun is given the file" {
	spawn login alice sjail -q srun -o log sh -c 'echo up; until [ -e go ]; do sleep 0.2; done'
	wait_for alice test -s log
	put ask.py <<-'EOF'
		import re, socket
		name = re.search(r"@(sjail-output-\w+)", open("/proc/net/unix").read())[1]
		channel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
		channel.connect("\0" + name)
		try:
		    channel.send(b"t.0.1.0")
		    print(socket.recv_fds(channel, 4, 1)[1])
		except ConnectionError:
		    print([])
	EOF
	run -0 alice python3 ask.py
	assert_output '[]'
	alice touch go
	wait_spawn
	assert_success
	assert_equal "$(alice cat log)" up
}

@test "the library reaches neither the site's prolog nor the task" {
	job=$(alice_sh 'sjail -q srun -o log sh -c "echo \$SLURM_JOB_ID \${LD_PRELOAD-none}"; cat log')
	assert_equal "${job#* }" "$DOOR"
	run -0 task_log "${job% *}" prolog
	assert grep -q SLURM_JOB_ID <<<"$output"
	refute grep -q LD_PRELOAD <<<"$output"
}

@test "a log in /tmp runs its job, with one warning for the jail" {
	run -0 alice sjail -q sh -c 'for n in 1 2; do
		sbatch -Q -W -o /tmp/x.log --wrap "echo $n; cp /tmp/x.log kept$n" || exit; done'
	assert_equal "$(grep -c 'the log /tmp/x.log will go when the job ends' <<<"$output")" 1
	assert_equal "$(alice cat kept1 kept2)" $'1\n2'
}

@test "a pattern does not excuse a log that can never be written" {
	for log in /scratch/%u/log /usr/%j/log; do
		run -1 alice sjail -q sbatch -H -o $log --wrap true
		assert grep -q "the log $log is refused" <<<"$output"
	done
}

@test "libslurm's error names sjail on every backend" {
	user_config <<<'{ "accept_gaps": ["process-list", "late-sockets"] }'
	for backend in native bwrap landlock; do
		run -1 alice sjail -q --backend $backend python3 -c 'import ctypes, glob
ctypes.CDLL(glob.glob("/usr/lib/*/libslurm.so.*")[0], ctypes.RTLD_GLOBAL).slurm_init(None)'
		assert grep -q 'sjail: a program linked with libslurm' <<<"$output"
	done
}

@test "the file arrives through a site's wrapper that closes descriptors" {
	put_on login root /usr/local/bin/srun 755 <<-'EOF'
		#!/usr/bin/python3
		import subprocess, sys
		print("wrapped", flush=True)
		sys.exit(subprocess.call(["/usr/bin/srun", *sys.argv[1:]]))
	EOF
	run alice sjail -q srun -o log-%s sh -c 'echo ${LD_PRELOAD-none}'
	root rm /usr/local/bin/srun
	assert_success
	assert_output wrapped
	assert_equal "$(alice cat log-0)" "$DOOR"
}
