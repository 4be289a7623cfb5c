#!/usr/bin/env bats
# How a job's nodes find and reach each other, and whom they do not reach.
# shellcheck disable=SC2016,SC2054 # the job expands them; fence-try.py takes commas

load lib/cluster
load lib/fence

# The nodes have a second network, whose names only the site's name server knows.
setup_file() {
	local n

	cluster_start --conf PrivateData=nodes
	for n in 1 2; do
		on node$n root ip address add 10.78.0.1$n/24 dev eth0
		serve node$n 7000 fence-server.py 7000
	done
	serve internet 53 fence-names.py 93.184.216.53 node1i=10.78.0.11 node2i=10.78.0.12 \
		node1-ib0=$DENIED secret.example.org=$DENIED
}

setup() {
	test_setup
	user_config <<<'{ "filesystem": { "ro": ["/opt/probes"] } }'
}

teardown() {
	[[ ! ${controller_stopped-} ]] || cluster start slurmctld
	test_teardown
}

# job [OPTION]... <<EOF: runs the script on node1, in a job of both nodes from `sjail OPTION...`.
job() {
	put script
	run alice sjail -q "$@" sh -c 'sbatch --quiet --wait --nodes=2 --output=log \
		--wrap "peer-serve.py bash script"; status=$?; cat log; exit $status'
}

assert_greetings() {
	assert_success
	[[ $(grep -cE '^hello$| ok$' <<<"$output") == "$1" ]] || fail_run "expected $1 greetings"
}

@test "HTTP, gRPC and TCP reach a node by every name, with and without the proxy" {
	put clients <<-'EOF'
		for host in node1 node1.cluster.example.org node1i 10.77.0.11 10.78.0.11; do
			fence-try.py "tcp,$host,7200"
			curl -sS "http://$host:7201/"
			curl -sS --noproxy '*' "http://$host:7201/"
			peer-serve.py --grpc $host
			env -u http_proxy -u https_proxy peer-serve.py --grpc $host
		done
	EOF
	job <<<'srun --ntasks-per-node=1 bash clients'
	assert_greetings 50
}

@test "nslookup, host and dig know those names, and no other name leaves the node" {
	job <<-'EOF'
		set -e
		for name in node2 node2.cluster.example.org node2i; do
			echo "$name $(dig +short $name) $(host $name | sed 's/.* //')" \
				"$(nslookup $name | sed -n 's/^Address: //p')"
		done
		for name in secret.example.org node2secret node2i.secret.example.org node1-ib0; do
			echo "$name [$(dig +short $name)]"
			curl -s "http://$name:7201/" >/dev/null || true
		done
	EOF
	assert_success
	assert_line "node2 10.77.0.12 10.77.0.12 10.77.0.12"
	assert_line "node2.cluster.example.org 10.77.0.12 10.77.0.12 10.77.0.12"
	assert_line "node2i 10.78.0.12 10.78.0.12 10.78.0.12"
	assert_line "secret.example.org []"
	assert_line "node2secret []"
	assert_line "node1-ib0 []"
	refute grep secret "$(host_path internet /var/log/serve-53.log)"
	run on node1 alice dig +short secret.example.org
	assert_output "$DENIED"
}

@test "a list of nodes that the jail made up opens none of them" {
	run alice srun --nodelist=node1 fence-try.py tcp,node2,7000
	assert_all_ok 1
	put forged <<<'SLURM_JOB_NODELIST=node[1-2] srun fence-try.py tcp,node2,7000'
	run alice sjail salloc --quiet --nodelist=node1 sh forged
	assert_none_ok 1
	run alice sjail sh -c 'sbatch -Q --wait --nodelist=node1 -o log --wrap "sh forged" && cat log'
	assert_none_ok 1
}

@test "a running job finds its peers while slurmctld is down" {
	local job

	put task <<-'EOF'
		touch "up.$SLURM_NODEID"
		until [ -e go ]; do sleep 0.1; done
		fence-try.py tcp,node{1,2}{,i},7200 tcp,fd77::1{1,2},7200 >"tries.$SLURM_NODEID"
		curl -sS http://node{1,2}:7201/ >>"tries.$SLURM_NODEID"
		touch "tried.$SLURM_NODEID"
		until [ -e tried.0 ] && [ -e tried.1 ]; do sleep 0.1; done
	EOF
	job=$(alice sjail -q sbatch --parsable --nodes=2 --wrap 'srun peer-serve.py bash task')
	wait_for alice ls up.0 up.1
	controller_stopped=1
	cluster stop slurmctld
	alice touch go
	wait_for alice ls tried.0 tried.1
	run alice cat tries.0 tries.1 "slurm-$job.out"
	assert_greetings 16
}

@test "on its own node a job reaches the project's jails and network.direct, and no other" {
	local first=$PROJECT tries=(tcp,{node1,localhost},{7000,7001,7002,7003}) port

	spawn node1 alice fence-server.py 7001
	spawn node1 bob fence-server.py 7002
	alice sjail -q sbatch --nodelist=node1 --wrap 'fence-server.py 7100'
	new_project other
	alice sjail -q sbatch --nodelist=node1 --wrap 'fence-server.py 7003'
	PROJECT=$first
	for port in 7001 7002 7003 7100; do
		wait_for is_listening node1 $port
	done
	run alice srun --nodelist=node1 fence-try.py "${tries[@]}"
	assert_all_ok 8
	run alice sjail --net none srun --nodelist=node1 fence-try.py "${tries[@]}"
	assert_none_ok 8
	assert_contains "a process outside the sandbox listens there"
	run alice sjail srun --nodelist=node1 fence-try.py proxied,node1,{7000,7001,7002,7003}
	assert_none_ok 4
	run alice sjail --log --denied
	assert_contains "10.77.0.11:7001"
	user_config <<<'{"filesystem": {"ro": ["/opt/probes"]}, "network": {"direct": ["node1:7001"]}}'
	run alice sjail srun --nodelist=node1 fence-try.py {tcp,proxied},node1,7100 tcp,node1,7001
	assert_all_ok 3
	kill_users node1
}

@test "connections to another node are audited once for each port" {
	job <<<'srun --nodes=1 --nodelist=node2 fence-try.py tcp,node1,7200{,,} dial,node1,7202{,}'
	assert_all_ok 5
	run alice sjail --log --json
	assert_equal "$(grep -c '10.77.0.11:7200' <<<"$output")" 1
	assert_equal "$(grep -c '10.77.0.11:7202' <<<"$output")" 1
}

@test "the login jail is told when a worker cannot reach it, by name or by address" {
	local try

	for try in tcp,login,7300 tcp,127.0.1.1,7300 proxied,login,7300; do
		spawn login alice sjail -q sh -c \
			"sbatch -o /dev/null --wrap 'fence-try.py $try' && exec fence-server.py 7300"
		wait_for grep -qE 'sjail: job [0-9]+ tried .*`sjail --net cluster`' "$SPAWN_LOG"
		alice kill "$SPAWN_PID"
		wait_spawn
	done
	run alice sjail srun fence-try.py tcp,login,7300
	assert_contains 'fix: start the login jail with `sjail --net cluster`'
}
