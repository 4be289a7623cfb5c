#!/usr/bin/env bats
# Distributed training, launched as PyTorch's manual says.

export TEST_TIMEOUT=400
load lib/cluster

setup_file() { cluster_start; }

@test "two-node DDP averages its gradients" {
	alice cp /opt/tests/probes/peer-ddp.py .
	put train.sh <<-'EOF'
		#!/bin/sh
		#SBATCH --nodes=2 --ntasks-per-node=1 --mem=3G --output=train.log
		head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
		srun /opt/tools/pytorch/bin/python -m torch.distributed.run --nnodes=2 \
			--rdzv-id="$SLURM_JOB_ID" --rdzv-backend=c10d --rdzv-endpoint="$head:29500" \
			peer-ddp.py
	EOF
	run alice sjail --ro /opt/tools/pytorch sh -c 'sbatch --wait train.sh; s=$?; cat train.log; exit $s'
	assert_success
	assert_line "node1 jailed 1 gradient 2.0"
	assert_line "node2 jailed 1 gradient 2.0"
	refute_contains "is refused"
}
