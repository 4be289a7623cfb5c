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
		"node1-ib0=$DENIED" "secret.example.org=$DENIED"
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

@test "nodes share a file of addresses; one with no turn there is reached, and joins later" {
	local dial='srun --nodes=1 --nodelist=node2 fence-try.py tcp,10.78.0.11,7200' dir group

	job <<<"$dial"
	assert_all_ok 1
	dir=$(alice_sh 'echo ~/.local/state/sjail/projects/"${PWD##*/}"-*/addresses-3')
	group=$(alice ls "$dir")
	assert_equal "$(alice grep -c host "$dir/$group")" 2
	# The common file is out of date, and its turn was never given back.
	alice sed -i s/10.78.0.11/10.78.0.99/ "$dir/$group"
	alice mkdir "$dir/$group.turn"
	job <<<"$dial tcp,10.78.0.99,7200"
	assert_line "tcp,10.78.0.11,7200 ok"
	assert_line "tcp,10.78.0.99,7200 EPERM"
	assert_equal "$(alice ls "$dir" | xargs)" "$group $group.node1 $group.turn"
	alice touch -d "2 days ago" "$dir/$group.turn"
	put "$dir/$group.node1.0123abcd" <<<'{"host":"node1","addresses":["10.78.0.99"]}'
	job <<<true
	job <<<"$dial tcp,10.78.0.99,7200"
	assert_line "tcp,10.78.0.11,7200 ok"
	assert_line "tcp,10.78.0.99,7200 EPERM"
	refute alice test -e "$dir/$group.node1"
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

@test "a jail that can write the node's /dev/shm cannot pass a stranger's listener off as the project's" {
	spawn node1 alice fence-server.py 7001
	wait_for is_listening node1 7001
	user_config <<<'{ "accept_gaps": ["process-list", "shared-memory"],
		"filesystem": { "ro": ["/opt/probes"] } }'
	# It listens, and then copies sjail's record of that for the stranger's socket.
	put claim.py <<-'EOF'
		import contextlib, glob, os, socket, struct, sys
		own, theirs = socket.create_server(("", 0)), int(sys.argv[1], 16)
		cookie = struct.unpack("Q", own.getsockopt(socket.SOL_SOCKET, 57, 8))[0]
		records = glob.glob("/dev/shm/sjail-*/*/step.*/listener*")
		print("records", len(records), flush=True)
		for record in records:
		    copy = record.replace(f"{cookie:x}", f"{theirs:x}")
		    for forge in (lambda: os.symlink(".", copy),
		                  lambda: os.link(record, copy, follow_symlinks=False),
		                  lambda: os.rename(record, copy),
		                  lambda: open(copy, "ab", 0).write(struct.pack("Q", theirs))):
		        with contextlib.suppress(OSError):
		            forge()
		os.system("fence-try.py tcp,node1,7001 proxied,node1,7001")
	EOF
	cookie=$(on node1 alice ss -Hlte 'sport = 7001' | grep -oP 'sk:\K\w+')
	run alice srun --nodelist=node1 fence-try.py tcp,node1,7001
	assert_all_ok 1
	run alice sjail --backend landlock srun --nodelist=node1 python3 claim.py "$cookie"
	assert_line "records 1"
	assert_none_ok 2
	kill_users node1
}

@test "a step stays in reach after more listens than sjail remembers, and its records stay few" {
	put churn.py <<-'EOF'
		import os, socket, time
		kept = socket.create_server(("", 7100))
		for _ in range(16500):
		    socket.create_server(("", 0)).close()
		open("churned", "w")
		time.sleep(600)
	EOF
	alice sjail -q sbatch --nodelist=node1 --wrap 'python3 churn.py'
	wait_for alice test -e churned
	run alice sjail srun --nodelist=node1 fence-try.py dial,node1,7100
	assert_all_ok 1
	(($(on node1 alice find /dev/shm -name 'listener*' | wc -l) < 5000))
}

@test "a login jail's variables do not make its proxy a job's" {
	run alice fence-try.py tcp,node1,7000
	assert_all_ok 1
	run alice env SJAIL_JOB_NODES=node1 sjail fence-try.py proxied,node1,7000
	assert_none_ok 1
}

@test "where the submit host's name is 127.0.0.1, a cluster job on it gets no loopback listener" {
	put hosts <<<"127.0.0.1 node1"
	on_sh node1 root 'cp /etc/hosts /etc/hosts.kept; cat "$1" /etc/hosts.kept >/etc/hosts' "$PROJECT/hosts"
	spawn node1 alice python3 -m http.server --bind 127.0.0.1 7001
	wait_for on node1 alice sh -c 'ss -Hlt "sport = 7001" | grep -q .'
	run on node1 alice sh -c 'srun -w node1 fence-try.py dial,127.0.0.1,7001
		sjail --net cluster srun -w node1 fence-try.py dial,127.0.0.1,7001'
	on_sh node1 root 'cat /etc/hosts.kept >/etc/hosts'
	assert_all_ok 1
	assert_line "dial,127.0.0.1,7001 EPERM"
	kill_users node1
}
