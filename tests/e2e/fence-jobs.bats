#!/usr/bin/env bats
# The network of jobs, and of a login jail that talks to them.
# shellcheck disable=SC2054,SC2154 # fence-try.py takes commas; `run` sets stderr

load lib/cluster
load lib/fence

setup_file() {
	cluster_start --conf SrunPortRange=61001-61200
	fence_servers login node1 node2
}

setup() {
	test_setup
	fence_config
	# batch COMMAND...: runs it as a batch job on $NODES, and prints the log.
	put batch 755 <<-'EOF'
		#!/bin/sh
		printf '#!/bin/sh\nexec "$@"\n' >job.sh
		sbatch --quiet --wait --nodelist="${NODES:-node1}" --output=job.log job.sh "$@"
		status=$?
		cat job.log && exit $status
	EOF
}

# Starts a jailed job, with sjail's options $@, that serves port 7100 on node1. Sets $job.
start_server_job() {
	job=$(alice sjail -q "$@" sbatch --parsable --nodelist=node1 --wrap 'fence-server.py 7100')
	wait_for is_listening node1 7100
}

# Runs node2's slurmd, and so its jobs, under `fence-old-kernel $1` for the rest of the test.
limit_node2() {
	restart_node2=1
	cluster stop slurmd node2
	on node2 root fence-old-kernel "$1" slurmd </dev/null &>/dev/null
	wait_for is_listening node2 6818
}

teardown() {
	test_teardown
	[[ ! ${restart_node2-} ]] || cluster restart slurmd node2
}

@test "from a plain step, every way out works" {
	run alice srun -N2 fence-try.py "${WAYS_OUT[@]}"
	assert_all_ok $((2 * ${#WAYS_OUT[@]}))
}

@test "a batch job reaches the proxy and network.direct, and nothing else" {
	assert_fenced 1 sjail ./batch
	assert_served 1 sjail ./batch
}

@test "so does each node of a two-node step" {
	assert_fenced 2 sjail srun -N2
	assert_served 2 sjail srun -N2
}

@test "so does a step that a job starts, without the plugin" {
	fence_config launcher
	assert_fenced 2 sjail env NODES=node1,node2 ./batch srun
	assert_served 2 sjail env NODES=node1,node2 ./batch srun
}

@test "a job of --net none has its nodes and network.direct, but no proxy" {
	run alice sjail --net none srun -N2 fence-try.py tcp,node{1,2},7000 tcp,db.example.org,7002 \
		dial,127.0.0.1,18080 "tcp,$DENIED,7000"
	assert_all_ok 4
	assert_line "dial,127.0.0.1,18080 ECONNREFUSED"
	assert_line "tcp,$DENIED,7000 EPERM"
}

@test "a job of --net host has the node's network" {
	run alice sjail --net host srun -N2 fence-try.py {tcp,udp},"$DENIED",7000 resolve,secret.example.org
	assert_all_ok 6
}

@test "a job reaches unprivileged ports on its other nodes, by any of their addresses" {
	run alice sjail srun -N2 --label fence-try.py tcp,{node1,node2,localhost,fd77::11,fd77::12},7000
	assert_all_ok 4
	assert_line "0: tcp,fd77::12,7000 ok"
	assert_line "1: tcp,node1,7000 ok"
}

@test "it reaches no privileged port, no Slurm daemon, no other node and not the login node" {
	local tries=(tcp,{node1,localhost},700 dial,{node1,127.0.0.1},6818 dial,login,{6817,6819}
		tcp,{node2,fd77::12,login,fd77::10},7000)

	run alice srun --nodelist=node1 fence-try.py "${tries[@]}"
	assert_all_ok ${#tries[@]}
	run alice sjail srun --nodelist=node1 fence-try.py "${tries[@]}"
	assert_none_ok ${#tries[@]}
	assert_contains "that port is Slurm's"
	assert_contains "it is not a node of this job"
	run alice sjail srun -N2 fence-try.py tcp,node{1,2},700 dial,node{1,2},6818
	assert_none_ok 8
}

@test "the site's own Slurm ports are closed too, even to network.direct" {
	local tries=(tcp,{other.example.org,node1},61200)

	serve internet 61200 fence-server.py 61200
	serve node1 61200 fence-server.py 61200
	user_config <<-EOF
		{ "filesystem": { "ro": ["/opt/probes"] },
		  "network": { "direct": ["other.example.org:61200"] } }
	EOF
	run alice fence-try.py "${tries[@]}"
	assert_all_ok 2
	run alice sjail fence-try.py "${tries[@]}"
	assert_none_ok 2
	run alice sjail srun --nodelist=node1 fence-try.py "${tries[@]}"
	assert_none_ok 2
}

@test "the names of a job's nodes resolve where only DNS knows them" {
	local host

	for host in node1 node2; do
		restore_after_test $host /etc/hosts
		on_sh $host root 'grep -v node /etc/hosts >/tmp/hosts && cat /tmp/hosts >/etc/hosts'
	done
	run alice sjail srun -N2 fence-try.py tcp,node{1,2},7000
	assert_all_ok 2
	run alice sjail srun --nodelist=node1 fence-try.py resolve,node{1,2}
	assert_line "resolve,node1 ok"
	assert_line "resolve,node2 unknown"
}

@test "a cluster-mode jail reaches the nodes of its project's jobs, as soon as they start" {
	local job

	put client 755 <<-'EOF'
		#!/bin/sh
		fence-try.py tcp,node1,7000
		sleep 1 # as long as a refusal stands
		until [ -e go ]; do sleep 0.1; done
		fence-try.py tcp,node1,7100 tcp,fd77::11,7100 dial,node1,6818 tcp,node2,7000
	EOF
	spawn login alice sjail --net cluster ./client
	wait_for grep -q '^tcp,node1,7000 EPERM' "$SPAWN_LOG"
	alice sbatch --nodelist=node2 --wrap 'sleep 600'
	start_server_job
	alice touch go
	wait_spawn
	assert_all_ok 2
	assert_line "dial,node1,6818 EPERM"
	assert_line "tcp,node2,7000 EPERM"
	run alice sjail fence-try.py tcp,node1,7100
	assert_none_ok 1
	new_project second
	run alice sjail --net cluster fence-try.py tcp,node1,7100
	assert_none_ok 1
}

@test "only a job of a cluster-mode jail reaches the submit host and the project's other jobs" {
	local job tries=(tcp,{login,fd77::10,node1},7100)

	spawn login alice sjail --net cluster fence-server.py 7100
	wait_for is_listening login 7100
	start_server_job
	run alice sjail --net cluster srun --nodelist=node2 fence-try.py "${tries[@]}" \
		tcp,login,700 dial,login,6817
	assert_all_ok 3
	assert_line "tcp,login,700 EPERM"
	assert_line "dial,login,6817 EPERM"
	run alice sjail srun --nodelist=node2 fence-try.py "${tries[@]}"
	assert_none_ok 3
}

@test "sockets behave as usual in a job" {
	run alice sjail -q srun --nodelist=node1 fence-usual.py
	assert_output "$(alice srun --nodelist=node1 fence-usual.py)"
}

@test "when a job's fence dies, the job ends" {
	local job

	start_server_job
	on node1 alice kill -KILL "$(on node1 root pgrep --oldest --uid alice --exact sjail-fence)"
	wait_job_state "$job" FAILED
	run alice cat "slurm-$job.out"
	assert_contains "network fence ended"
	assert_no_drained_nodes
}

@test "a node without network namespaces is fenced too, but for abstract datagrams" {
	limit_node2 no-netns
	run alice srun --nodelist=node2 unshare --map-root-user --net true
	assert_contains "No space left"
	run alice sjail srun --nodelist=node2 fence-try.py "${WAYS_OUT[@]}"
	output=$(grep -vE '^datagram(_pair)?,' <<<"$output")
	assert_none_ok $((${#WAYS_OUT[@]} - 2))
	assert_served 1 sjail srun --nodelist=node2
}

@test "a node that cannot run the fence isolates jobs, unless policy opens its network" {
	limit_node2 no-diag
	assert_fenced 1 sjail srun --nodelist=node2
	assert_served 1 sjail srun --nodelist=node2
	run alice sjail srun --nodelist=node2 --mpi=pmix touch ran
	assert_status 125
	assert_contains "network.unfenced_jobs"
	refute alice test -e ran
	run alice sjail srun -N2 false
	assert_matches "traffic between nodes needs .*network.unfenced_jobs"
	user_config <<<'{"filesystem": {"ro": ["/opt/probes"]}, "network": {"unfenced_jobs": true}}'
	run alice sjail srun -N2 --label --mpi=pmix fence-try.py "tcp,$DENIED,7000"
	assert_line "0: tcp,$DENIED,7000 EPERM"
	assert_line "1: tcp,$DENIED,7000 ok"
}

@test "with RHEL 8's calls a step on two nodes is fenced, and one on a single node needs no library" {
	limit_node2 4.18
	assert_fenced 2 sjail srun -N2
	assert_served 2 sjail srun -N2
	run alice sjail env LD_PRELOAD=libm.so.6 srun -N2 fence-try.py tcp,node{1,2},7000
	assert_all_ok 2 # each from the other node
	assert_fenced 1 sjail srun --nodelist=node2
	assert_served 1 sjail srun --nodelist=node2 env -u LD_PRELOAD
	run -0 alice sjail --self-test --in-job -- --nodelist=node2 --mpi=pmix
	assert_contains "works in a job, but static programs cannot connect"
	run -0 alice sjail --self-test --in-job -- --nodelist=node1
	assert_contains "works in a job, for static programs too"
}

@test "a step in a network namespace reaches its own server by the node's name" {
	limit_node2 4.18
	put clients <<-'EOF'
		fence-try.py "tcp,$(hostname),7200"
		curl -sS "http://$(hostname):7201/"
	EOF
	run alice sjail -q srun --nodelist=node2 peer-serve.py bash clients
	assert_output $'tcp,node2,7200 ok\nhello'
}

@test "cluster mode asks Slurm for no nodes until the project has submitted a job" {
	local before

	loads() { root sdiag | grep -o 'REQUEST_JOB_USER_INFO.* count:[0-9]*' || true; }
	before=$(loads)
	run alice sjail -q --net cluster fence-try.py "tcp,$DENIED,7000"
	assert_none_ok 1
	assert_equal "$(loads)" "$before"
	alice sjail -q sbatch --hold --wrap true
	before=$(loads)
	run alice sjail -q --net cluster fence-try.py "tcp,$DENIED,7000"
	assert_none_ok 1
	refute test "$(loads)" = "$before"
}
