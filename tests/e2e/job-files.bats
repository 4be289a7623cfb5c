#!/usr/bin/env bats
# sbcast and `scontrol write batch_script`: alike inside and outside, but within the jail's walls.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/cluster

setup_file() { cluster_start; }

# alike <<SCRIPT: it prints the same outside the jail and inside, which is left in $output.
alike() {
	local outside

	put case.sh
	run alice bash case.sh
	outside=$output
	run alice sjail -q bash case.sh
	assert_output "$outside"
}

@test "sbcast copies a file to each node as Slurm's does" {
	put job.sh <<-'END'
		exec 2>&1
		to=/tmp/copy-$SLURM_JOB_ID
		seq 500000 >data; chmod 750 data; touch -d @1000000 data
		sbcast -p data $to; echo "status $?"
		srun sh -c "cmp data $to && stat -c '%a %Y' $to"
		echo short >data
		sbcast data $to 2>&1 | grep -om1 'File exists'
		sbcast data $to 2>/dev/null || echo failed
		sbcast -f -C data $to && srun cat $to
		sbcast missing $to; echo "status $?"
	END
	alike <<<'salloc -Q -N2 bash job.sh'
	assert_matches $'^status 0\n750 1000000\n750 1000000\nFile exists\nfailed\nshort\nshort\n'
}

@test "srun --bcast runs a copy on each node as Slurm's does, and needs a job" {
	put job.sh <<-'END'
		printf '#!/bin/sh\necho "$(dirname $0) $1"\n' >/tmp/program
		chmod +x /tmp/program
		mkdir -p copies
		srun --bcast=/tmp/named-$SLURM_JOB_ID /tmp/program a
		srun --bcast=$PWD/copies/ /tmp/program b
		srun ls /tmp/named-$SLURM_JOB_ID | wc -l
	END
	alike <<<'salloc -Q -N2 bash job.sh'
	assert_output "$(printf '%s\n' '/tmp a' '/tmp a' "$PROJECT/copies b" "$PROJECT/copies b" 2)"
	alice salloc -Q srun --bcast=/scratch/alice/program /bin/true
	alice rm /scratch/alice/program
	run alice sjail -q salloc -Q srun --bcast=/scratch/alice/program /bin/true
	assert_failure
	refute alice test -e /scratch/alice/program
	run alice sjail -q srun --bcast /bin/true
	assert_failure
	assert_contains 'fix: run this srun under salloc or sbatch'
}

@test "sbcast writes only within the jail, for jobs in scope" {
	put data <<<text
	alice salloc -Q sbcast data /scratch/alice/copy
	alice rm /scratch/alice/copy
	run alice sjail -q salloc -Q sbcast data /scratch/alice/copy
	assert_failure
	refute alice test -e /scratch/alice/copy
	job=$(alice sbatch --parsable --wrap 'sleep 600')
	wait_job_state "$job" RUNNING
	alice sbcast -j "$job" data "$PROJECT/outside"
	run alice sjail -q sbcast -j "$job" data "$PROJECT/inside"
	assert_failure
	assert_contains 'Invalid job id specified'
}

@test "scontrol writes the user's script as Slurm's does" {
	put job.sh <<<$'#!/bin/sh\n#SBATCH -t 5\necho work'
	alike <<-'END'
		job=$(sbatch -H --parsable job.sh)
		scontrol write batch_script $job -
		scontrol write batch_script $job | sed "s/$job/N/g"
		scontrol -Q write batch $job copy
		cmp job.sh slurm-$job.sh && cmp job.sh copy && rm copy && echo same
		scontrol write batch_script 999999 - 2>&1; echo "status $?"
	END
	assert_line 'batch script for job N written to slurm-N.sh'
	assert_line same
}

@test "scontrol gives no script from outside the jail, and writes none there" {
	job=$(alice sbatch -H --parsable --wrap 'echo private')
	run alice sjail -q scontrol write batch_script "$job" -
	assert_output 'job script retrieval failed: Invalid job id specified'
	run alice sjail -q --scope user scontrol write batch_script "$job" -
	assert_failure
	refute_contains private
	job=$(alice sjail -q sbatch -H --parsable --wrap true)
	run alice sjail -q scontrol write batch_script "$job" /scratch/alice/script
	assert_failure
	refute alice test -e /scratch/alice/script
	alice scontrol write batch_script "$job" /scratch/alice/script
	alice test -s /scratch/alice/script
}
