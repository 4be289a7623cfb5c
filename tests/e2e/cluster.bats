#!/usr/bin/env bats
# The test cluster and its helpers, on which every other test relies.

load lib/cluster

setup_file() { cluster_start --spank none --proctrack cgroup --conf KillWait=1; }

# Starts a second cluster, named in $other, and sets $other_init to its login host's PID 1.
start_other() {
	other=other-$$
	other_cluster up "$@"
	other_init=$(<"$CLUSTERS/$other/login/pid")
}

other_cluster() {
	"$SOURCE_DIR/tests/cluster/cluster" --name "$other" "$@"
}

@test "a command gets stdin, stdout, stderr and its status, and nothing else of ours" {
	export LEAKED=1
	run --separate-stderr alice_sh 'cat /dev/stdin; echo "$1" >/dev/stderr; exit 7' err <<<in
	assert_status 7
	assert_output in
	assert_stderr err

	run alice_sh 'echo "${LEAKED-none} $PWD $(id -Gn)"; ls /proc/$$/fd; true'
	assert_output "none $PROJECT alice lab"$'\n0\n1\n2'

	run alice_sh 'kill -TERM $$'
	assert_status 143
}

@test "a spawned command can be interrupted" {
	spawn login alice sh -c 'echo started; exec sleep 600'
	wait_for grep started "$SPAWN_LOG"
	alice kill -INT "$SPAWN_PID"
	wait_spawn
	assert_status 130
	assert_line started
}

@test "hosts share /home, and keep /tmp, /etc and their processes apart" {
	alice touch shared /tmp/local /dev/shm/local
	site_policy node1 <<<'{}'
	assert on node1 alice test -e shared -a -e "$SITE_POLICY"
	refute on node2 alice test -e /tmp/local -o -e /dev/shm/local -o -e "$SITE_POLICY"
	assert root pgrep slurmctld
	refute on node1 root pgrep slurmctld
	refute getent passwd 4201
}

@test "an ordinary user can make a user namespace, mount /proc and pivot" {
	run on node1 alice unshare -Urmpf --mount-proc sh -c \
		'mount -t tmpfs none /mnt && cd /mnt && /sbin/pivot_root . . && echo $$'
	assert_output 1
}

@test "the internet host answers by name over IPv4 and IPv6, and there is no route out" {
	serve internet 80 python3 -m http.server --bind :: --directory /etc 80
	add_host_name 93.184.216.14 new.example.org
	for name in allowed private allowed6 new; do
		run on node2 alice curl -sS "http://$name.example.org/hostname"
		assert_output internet
	done
	for host in $(cluster_hosts); do
		run on_sh "$host" root 'ip route show default; ip -6 route show default'
		assert_output ""
	done
}

@test "a job runs on both nodes, with the site's hooks and accounting" {
	job=$(alice env MARK=1 sbatch --parsable -N2 -A biology -q high --wrap 'srun hostname')
	wait_job "$job"
	assert_job_state "$job" COMPLETED
	run alice sort "slurm-$job.out"
	assert_output $'node1\nnode2'
	for hook in prolog epilog; do
		run task_log "$job" "$hook"
		assert_line MARK=1
		assert_line "cwd=$PROJECT"
	done
	wait_for alice_sh 'sacct -nPXj "$1" -o account,qos,state | grep -x "biology|high|COMPLETED"' "$job"
	assert_no_drained_nodes
}

@test "steps get PMIx, PMI2, a GPU and a cgroup" {
	assert alice srun --mpi=pmix printenv PMIX_RANK
	assert alice srun --mpi=pmi2 printenv PMI_FD
	run alice srun --gpus=1 sh -c 'echo $CUDA_VISIBLE_DEVICES; cat /proc/self/cgroup /dev/nvidia[01]'
	assert_line 0
	assert_matches 'job_[0-9]+/step_0'
	assert_contains "nvidia0: No such device or address"
	assert_contains "nvidia1: Operation not permitted"
}

@test "daemons restart, and take a new configuration" {
	cluster restart slurmd node2
	cluster conf MaxArraySize=77
	run alice scontrol show config
	assert_matches 'MaxArraySize += 77'
	assert_matches 'KillWait += 1 '
	assert alice srun -N2 true
}

@test "a cluster without Slurm's clients has none, and down leaves nothing" {
	start_other --no-clients --owner $$
	refute other_cluster run login alice which sbatch
	assert alice which sbatch
	other_cluster down
	refute test -e "$CLUSTERS/$other" -o -e "/proc/$other_init"
}

@test "a cluster ends with its owner" {
	sleep 600 3>&- &
	start_other --no-slurm --owner $!
	kill $!
	wait_for test ! -e "$CLUSTERS/$other" -a ! -e "/proc/$other_init"
}

@test "a killed cluster leaves no process, and down clears away its files and cgroups" {
	start_other --proctrack cgroup --owner $$
	read -r cgroup <"$CLUSTERS/$other/node1/cgroups"
	assert test -d "$cgroup"
	kill -KILL "$(<"$CLUSTERS/$other/keeper")"
	wait_for test ! -e "/proc/$other_init"
	other_cluster down
	refute test -e "$CLUSTERS/$other" -o -e "$cgroup"
}
