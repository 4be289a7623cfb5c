#!/usr/bin/env bats
# Open MPI and MPICH on two nodes, from inside the jail.

load lib/cluster

PROGRAMS=/scratch/lab/mpi

setup_file() {
	local library

	cluster_start
	quieten_open_mpi
	CWD=/ alice mkdir $PROGRAMS
	for library in openmpi mpich; do
		alice mpicc.$library -O2 -rdynamic -o $PROGRAMS/$library /opt/tests/probes/mpi-check.c
	done
	alice_sh 'gcc -o "$1" "$2" $(pkg-config --cflags --libs pmix)' \
		$PROGRAMS/cleanup /opt/tests/probes/mpi-cleanup.c
}

setup() {
	test_setup
	use_entry auto
}

use_entry() {
	user_config <<-EOF
		{ "filesystem": { "ro": ["/opt/probes", "$PROGRAMS"] }, "slurm": { "entry": "$1" } }
	EOF
}

# assert_ranks jailed|free: two ranks ran on each node, with single-copy transfers and no warning.
assert_ranks() {
	assert_success
	output=$(sort <<<"$output")
	assert_output "$(printf "%s $1 single-copy\n" {0,1}"/4 node1" {2,3}"/4 node2")"
}

# in_job SCRIPT [WRAPPER]...: runs a batch job of four tasks on two nodes, and shows its log.
in_job() {
	run alice "${@:2}" sh -c 'sbatch --quiet --wait -N2 --ntasks-per-node=2 -o log --wrap "$0"
		status=$?; cat log; exit $status' "$1"
}

# Runs a script outside, under the default policy, and under --net host.
assert_runs_everywhere() {
	in_job "$1 $SSH_KEY"
	assert_ranks free
	in_job "$1 $SSH_KEY" sjail -q
	assert_ranks jailed
	in_job "$1 $SSH_KEY" sjail -q --net host
	assert_ranks jailed
}

@test "Open MPI under srun --mpi=pmix" {
	assert_runs_everywhere "srun --mpi=pmix $PROGRAMS/openmpi"
}

@test "Open MPI under mpirun" {
	assert_runs_everywhere "mpirun.openmpi --bind-to none $PROGRAMS/openmpi"
}

@test "MPICH under srun --mpi=pmi2" {
	assert_runs_everywhere "srun --mpi=pmi2 $PROGRAMS/mpich"
}

@test "MPICH under mpiexec" {
	assert_runs_everywhere "mpiexec.mpich $PROGRAMS/mpich"
}

@test "both start straight from the login jail, without the plugin" {
	use_entry launcher
	run alice sjail -q srun -N2 --ntasks-per-node=2 --mpi=pmix $PROGRAMS/openmpi "$SSH_KEY"
	assert_ranks jailed
	run alice sjail -q srun -N2 --ntasks-per-node=2 --mpi=pmi2 $PROGRAMS/mpich "$SSH_KEY"
	assert_ranks jailed
}

@test "PMI2's spawn request starts nothing outside the jail" {
	local ask=(salloc -N1 -n2 srun -n1 --overlap --mpi=pmi2 pmi-spawn.py "$PROJECT/intruder")

	put intruder 755 <<-EOF
		#!/bin/sh
		cat $SSH_KEY >$PROJECT/stolen
	EOF
	wait_for spawns_outside "${ask[@]}"
	wait_for alice grep -q "$SSH_KEY_TEXT" stolen
	alice rm stolen
	run alice sjail "${ask[@]}"
	assert_contains "cmd=spawn_result rc=-1"
	assert_contains "failed to exec srun: Operation not permitted"
	run alice sjail "${ask[@]}" "$PROJECT/intruder"
	assert_contains "cmd=spawn_result rc=-1"
	wait_for queue_is_empty
	refute alice test -e stolen
	refute root grep -rqs intruder /tmp
}

@test "PMIx deletes no file outside the jail" {
	local entry canary=/home/alice/canary

	alice touch $canary
	run alice srun --mpi=pmix $PROGRAMS/cleanup $canary
	assert_success
	refute alice test -e $canary
	alice touch $canary
	for entry in spank launcher; do
		use_entry $entry
		run alice sjail -q srun --mpi=pmix $PROGRAMS/cleanup $canary
		assert_success
		assert_matches '^(PMIX_ERR_)?NOT.SUPPORTED$'
		wait_for queue_is_empty
		assert alice test -e $canary
	done
}

@test "the PMIx server of another step is out of reach" {
	put job 755 <<-'EOF'
		#!/bin/sh
		rm -f server
		srun --overlap --mpi=pmix sh -c 'echo "${PMIX_SERVER_URI2##*:}" >server; exec sleep 600' &
		until [ -s server ]; do sleep 0.1; done
		srun --overlap fence-try.py "dial,127.0.0.1,$(cat server)"
		kill $!
	EOF
	run alice salloc -N1 ./job
	assert_matches "dial,127.0.0.1,[0-9]+ ok"
	run alice sjail salloc -N1 ./job
	assert_matches "dial,127.0.0.1,[0-9]+ EPERM"
}

@test "both run where the fence has the library's door alone" {
	local host kernel command

	for kernel in 4.18 no-ptrace; do
		for host in node1 node2; do
			cluster stop slurmd $host
			on $host root fence-old-kernel $kernel slurmd </dev/null &>/dev/null
			wait_for is_listening $host 6818
		done
		for command in "pmix $PROGRAMS/openmpi" "pmi2 $PROGRAMS/mpich"; do
			if [[ $kernel == 4.18 ]]; then
				in_job "srun --mpi=$command $SSH_KEY" sjail -q
				assert_ranks jailed
				continue
			fi
			# No rank may read another's memory there, in a jail or not.
			in_job "OMPI_MCA_btl_vader_single_copy_mechanism=none UCX_TLS=^cma \
				srun --mpi=$command $SSH_KEY" sjail -q
			assert_success
			assert_equal "$(grep -c '^[0-3]/4 node[12] jailed' <<<"$output")" 4
		done
	done
	for host in node1 node2; do
		cluster restart slurmd $host
	done
}
