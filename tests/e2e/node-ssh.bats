#!/usr/bin/env bats
# ssh to a job's own nodes, which is a step in the jail. No node of this cluster runs sshd.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/cluster

setup_file() {
	cluster_start
	add_host_name 10.77.0.12 node2.cluster.example.org
	add_host_name 10.77.0.112 node2-ib0
	add_host_name 93.184.216.11 node2.example.org
}

# in_job [OPTION]... <<SCRIPT: runs a jailed job on both nodes, and sets $output to its log.
in_job() {
	{ echo '#!/bin/bash' && cat; } | put job.sh
	run alice sjail -q sbatch --wait -N2 -o log "$@" job.sh
	run alice cat log
}

@test "a node answers to each of its names, and a stranger gets the real ssh" {
	in_job <<-'END'
		for host in node2 alice@node2 NODE2 node2.cluster.example.org node2-ib0 10.77.0.12; do
			ssh -x -o BatchMode=yes $host -q hostname
		done
		/usr/bin/ssh -l alice -p 22 node2 ssh node1 hostname
		for host in node2.example.org denied.example.org; do
			ssh -v $host hostname 2>&1 | grep -c 'OpenSSH_.*, OpenSSL'
		done
		/usr/bin/ssh -V 2>&1 | grep -c 'OpenSSH_.*, OpenSSL'
	END
	assert_output "$(printf '%s\n' node2 node2 node2 node2 node2 node2 node1 1 1 1)"
}

@test "the command has ssh's streams, status, directory and environment, and the job's GPUs" {
	in_job --gres=gpu:2 --ntasks-per-node=2 <<-'END'
		head -c 3000000 /dev/urandom >data
		ssh node2 cat <data | cmp - data && echo same
		echo unread | { ssh -n node2 cat; cat; }
		ssh node2 'echo out; echo err >&2; exit 7' 2>err; echo "$? $(<err)"
		MINE=1 SENT=2 ssh -o SendEnv=SENT node2 'echo "$PWD|$MINE|$SENT|$SLURM_PROCID|$SJAIL"'
		ssh node2 'echo $CUDA_VISIBLE_DEVICES; squeue -hs -j $SLURM_JOB_ID -o %i | grep -v batch |
			xargs scontrol show step | grep -o " CPUs=[0-9]*"'
		echo 'echo shell' | ssh -T node2
		ssh bob@node2 true 2>err; echo "$? $(grep -c 'is refused' err)"
		ssh -L 8000:localhost:8000 node2 true 2>err; echo "$? $(grep -c 'is refused' err)"
	END
	assert_output "$(printf '%s\n' same unread out '7 err' '/home/alice||2||1' 0,1 ' CPUs=2' \
		shell '255 1' '255 1')"
}

@test "the command is in the jail" {
	on node2 alice grep -q "$SSH_KEY_TEXT" "$SSH_KEY"
	in_job <<<"ssh node2 cat $SSH_KEY"
	assert_output "cat: $SSH_KEY: No such file or directory"
}

@test "a daemon outlives the ssh that started it" {
	in_job <<-'END'
		ssh node2 "cd $PWD; (until [ -e go ]; do sleep 0.1; done; hostname >daemon) &>/dev/null &"
		ssh -f node2 "cd $PWD; until [ -e go ]; do sleep 0.1; done; hostname >forked"
		touch go
		until [[ -s daemon && -s forked ]]; do sleep 0.1; done
		cat daemon forked
	END
	assert_output $'node2\nnode2'
}

@test "pdsh, rsync, scp and Hydra work with no key" {
	in_job <<-'END'
		pdsh -R ssh -w "$SLURM_JOB_NODELIST" hostname | sort
		echo text >file
		rsync file node2:/tmp/a && scp -q file node2:/tmp/b && ssh node2 cat /tmp/a /tmp/b
		ls /tmp/a 2>/dev/null
		# Slurm 23.11 and later put an option of srun's there, which no ssh takes.
		unset HYDRA_LAUNCHER_EXTRA_ARGS
		mpiexec.hydra -launcher ssh -hosts node1,node2 -n 2 hostname | sort
	END
	assert_output $'node1: node1\nnode2: node2\ntext\ntext\nnode1\nnode2'
}

@test "on the Landlock backend the ssh on PATH does the same" {
	user_config <<<'{ "accept_gaps": ["process-list"] }'
	run alice sjail -q --backend landlock salloc -Q -w node2 sh -c \
		'ssh node2 hostname; ssh -V 2>&1 | grep -c ^OpenSSH_'
	assert_output $'node2\n1'
}

@test "ssh works from salloc's shell, with a terminal too, and stays blocked if a rule says so" {
	run alice sjail -q salloc -Q -w node2 ssh node2 hostname
	assert_output node2
	run alice sjail -q salloc -Q -w node2 script -qec 'ssh -t node2 "test -t 0 && hostname"' /dev/null
	assert_contains node2
	user_config <<<'{ "commands": { "block": ["ssh"] } }'
	run alice sjail -q salloc -Q -w node2 ssh node2 hostname
	assert_contains 'this command is blocked'
}
