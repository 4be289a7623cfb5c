#!/usr/bin/env bats
# Killed processes, restarted daemons, full disks and bad requests: nothing runs unjailed, hangs,
# is lost, is sent twice or stays behind.
# shellcheck disable=SC2016,SC2154 # the commands expand in the jail; batch sets $job

load lib/cluster
load lib/confined

setup_file() { cluster_start; }

jail() { alice sjail -q "$@"; }

nothing_left() {
	local host

	queue_is_empty || return
	for host in login node1 node2; do
		run on_sh $host root 'find /tmp /dev/shm -user alice; pgrep -u alice -a -r R,S,D,T; true'
		assert_output '' || return
	done
}

# victim HOST PGREP-ARGUMENT...: kills the one process of alice's that they pick.
victim() {
	local pid

	pid=$(on "$1" root pgrep -u alice "${@:2}")
	on "$1" root kill -KILL "$pid"
}

kill_on_login() {
	case $1 in
	shim) victim login -f '^srun .*--comment doomed' ;;
	request) root_sh 'kill -KILL $(ps -o ppid= "$(pgrep -o -f "^srun .*--comment=doomed")")' ;;
	chaperon) root pkill -KILL -u alice -f 'sjail-chaperon --serve' ;;
	client) victim login -o -f '^srun .*--comment=doomed' ;;
	sjail) alice kill -KILL "$SPAWN_PID" ;;
	esac
}

@test "whichever process on the login node dies, a pending or running srun ends" {
	local who stage

	for stage in --begin=now+1hour --begin=now; do
		for who in shim request chaperon client sjail; do
			echo "$who, $stage"
			alice rm -f started
			spawn login alice sjail -q bash -c \
				"srun $stage --comment doomed -o log sh -c '>started; exec sleep 1000'
				echo status \$?; sinfo --noheader --format=%R --partition=main"
			wait_for root_sh 'squeue --noheader | grep .'
			[[ $stage != *now ]] || wait_for alice test -e started
			kill_on_login $who
			wait_spawn
			[[ $who == sjail ]] || assert_matches $'status [1-9].*\nmain'
			# As outside, Slurm cannot know that a pending srun was killed until it may run.
			[[ $who$stage != client*hour ]] || root scancel --user=alice
			jail sinfo >/dev/null
			wait_for nothing_left
		done
	done
}

kill_on_node() {
	case $1 in
	waiter) victim node1 -o -x slurmstepd ;;
	sentry) victim node1 -n -x slurmstepd ;;
	keeper) victim node1 -o -x sjail-enter ;;
	init) victim node1 -f '^sjail-init' ;;
	esac
}

@test "whichever process on the node dies, the job ends with its payload" {
	local who

	for who in waiter sentry keeper init; do
		echo "$who"
		alice rm -f started
		job=$(jail sbatch --parsable -w node1 --wrap 'setsid sleep 1000 & >started; sleep 1000')
		wait_for alice test -e started
		kill_on_node $who
		wait_job "$job"
		assert_job_state "$job" FAILED
		wait_for nothing_left
	done
	assert_no_drained_nodes
}

@test "a job whose chaperon died before Slurm answered exists at most once, and is in scope" {
	root pkill -STOP -x slurmctld
	spawn login alice sjail -q sbatch --hold --job-name=once --wrap true
	wait_for root_sh 'ss -Htn state established "( sport = :6817 )" | grep -v "^0 "'
	root pkill -KILL -u alice -f 'sjail-chaperon --serve'
	wait_spawn
	root pkill -CONT -x slurmctld
	assert_failure
	assert_contains 'fix:'
	wait_for root_sh 'squeue --noheader --name=once | grep .'
	run jail squeue --noheader --format=%j
	assert_output once
	job=$(jail squeue --noheader --format=%i)
	jail scontrol release "$job"
	wait_job "$job"
	assert_job_state "$job" COMPLETED
}

@test "the chaperon's spare process is replaced when it dies, and goes when the chaperon does" {
	local pattern='^/[^ ]*/sjail-chaperon --serve' pid limit

	chaperons_number() { assert_equal "$(root pgrep -c -r R,S -f "$pattern")" "$1"; }
	ask() {
		alice touch "turn-$1"
		wait_for alice test -e "done-$1"
		wait_for chaperons_number 2
	}
	spawn login alice sjail -q sh -c 'for turn in 1 2 3 4; do
		until [ -e turn-$turn ]; do sleep 0.1; done
		sinfo --noheader --format=%R --partition=main; >done-$turn; done'
	ask 1
	victim login --newest -f "$pattern"
	ask 2
	# Also if no process could be made just then.
	pid=$(root pgrep --oldest -f "$pattern")
	limit=$(alice prlimit --pid "$pid" --nproc --noheadings --raw --output SOFT)
	alice prlimit --pid "$pid" --nproc=1:
	victim login --newest -f "$pattern"
	wait_for root_sh "! pgrep -P $pid && grep -q '^State:.S' /proc/$pid/status"
	alice prlimit --pid "$pid" --nproc="$limit:"
	ask 3
	victim login --oldest -f "$pattern"
	wait_for chaperons_number 0
	alice touch turn-4
	wait_spawn
	assert_output $'main\nmain\nmain\nmain'
	wait_for nothing_left
}

@test "jobs and jails outlive restarts of slurmctld and slurmd" {
	put_probe
	alice mkfifo go-on jail-on
	spawn login alice sjail -q sh -c \
		'sbatch --quiet -w node1 -o running --wrap ">started; cat go-on; srun ./probe"
		sbatch --parsable --hold -o held probe >id; cat jail-on
		# Just after a restart, slurmctld may say to try again.
		for try in $(seq 20); do scontrol release $(cat id) && exit; sleep 1; done; exit 1'
	wait_for alice test -e started -a -s id
	cluster restart slurmctld
	cluster restart slurmd node1
	alice_sh ': >go-on; : >jail-on'
	wait_spawn
	assert_success
	wait_for nothing_left
	run alice cat running held
	assert_output "$CONFINED"$'\n'"$CONFINED"
}

@test "with the state directory full, nothing is submitted, and the message says so" {
	local state=/var/tmp/state

	root_sh "mkdir $state && mount -t tmpfs -o size=1m,uid=alice,mode=700 small $state"
	user_config <<<"{ \"state_dir\": \"$state\" }"
	alice mkfifo go-on
	spawn login alice sjail -q sh -c 'cat go-on; sbatch --wrap true; echo status $?'
	wait_for alice_sh "grep -rq start $state"
	alice_sh "cat /dev/zero >$state/filler; : >go-on" 2>/dev/null
	wait_spawn
	assert_matches 'sbatch: sjail: .*No space left on device.*fix: .*status 1'
	queue_is_empty
	alice rm $state/filler
	run jail sbatch --test-only --wrap true
	assert_success
	root umount $state
}

@test "with the node's /dev/shm full, the job is refused, and no node drains" {
	put_probe
	on node1 root mount -t tmpfs -o nr_inodes=1 full /dev/shm
	run jail srun -w node1 ./probe
	on node1 root umount /dev/shm
	assert_status 125
	assert_matches 'No space left on device.*fix: '
	assert_no_drained_nodes
}

@test "a ledger that was cut short loses no job" {
	put_probe
	job=$(jail sbatch --parsable --hold probe)
	alice_sh 'find ~/.local/state/sjail -name record.json -exec truncate -s 9 {} +'
	run jail squeue --noheader --format=%i
	assert_output "$job"
	jail scontrol release "$job"
	wait_job "$job"
	run alice cat "slurm-$job.out"
	assert_output "$CONFINED"
}

@test "malformed requests are refused under a memory cap, and the chaperon goes on" {
	local cap=400000

	if is_sanitized; then cap=unlimited; fi
	run alice_sh "ulimit -v $cap"'; sjail -q sh -c "
		for case in version huge short words nul descriptors unknown; do
			chaperon-client.py \$case
		done; sinfo --noheader --format=%R --partition=main"'
	assert_contains 'a message has version 9, not 1'
	assert_line 'a message is larger than 16 MiB'
	assert_line 'a message was cut short'
	assert_line 'the request is malformed'
	assert_contains 'Too many references'
	assert_contains '../sh is refused: sjail does not know this Slurm command'
	assert_line main
}

@test "scripts and environments pass up to Slurm's own limits, and are refused past ours" {
	alice_sh '{ echo "#!/bin/sh"; echo "echo \${#BIG9}; exit"; head -c 2000000 /dev/zero | tr "\0" x; } >large
		{ cat large large large large large; } >huge'
	batch sjail -q bash -c 'for i in {1..9}; do printf -v BIG$i %100000s; export BIG$i; done
		exec "$@"' - sbatch large
	assert_output 100000
	run jail sbatch huge
	assert_status 1
	assert_matches 'the script is larger than 8 MiB.*fix: '
}

@test "silent clients hold up no other, and too many are turned away" {
	run jail chaperon-client.py hold 200 sinfo --noheader --format=%R --partition=main
	assert_output main
	run jail prlimit --nofile=2000 chaperon-client.py hold 1024 sinfo
	assert_status 1
	assert_matches 'too many Slurm commands run at once in this jail.*fix: '
}

@test "a request waits while others' descriptors in flight use up its limit" {
	run jail chaperon-client.py crowd 32 prlimit --nofile=16 \
		sinfo --noheader --format=%R --partition=main
	assert_output main
}
