#!/usr/bin/env bats
# Nodes that have no slurm.conf of their own, and fetch one from slurmctld.
# shellcheck disable=SC2016 # the job's shell expands these

load lib/cluster

setup_file() { cluster_start --configless; }

@test "Slurm's commands work in a job whose node lacks the login node's slurm.conf" {
	local entry

	refute on node1 root test -e /etc/slurm/slurm.conf
	for entry in spank launcher; do
		user_config <<<"{\"slurm\": {\"entry\": \"$entry\"}}"
		job=$(alice env SLURM_CONF=/etc/slurm/slurm.conf sjail -q sbatch --parsable \
			--wrap 'srun echo step; squeue -h -j $SLURM_JOB_ID -o %T')
		wait_job "$job"
		run alice cat "slurm-$job.out"
		assert_output $'step\nRUNNING'
	done
}
