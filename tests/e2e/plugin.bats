#!/usr/bin/env bats
# The plugin for jobs from an ordinary shell: --sjail, and the site's enforce.jobs.
# shellcheck disable=SC2016,SC2154 # the commands expand in the job; batch sets $job

load lib/cluster
load lib/confined

setup_file() { cluster_start; }

setup() {
	test_setup
	put_probe
}

force() {
	site_policy "${@:2}" <<<"{ \"enforce\": { \"jobs\": { $1 } } }"
}

@test "--sjail jails sbatch, srun and salloc, and only then" {
	batch sbatch probe
	assert_output "$FREE"
	batch sbatch --sjail probe
	assert_output "$CONFINED"
	run alice srun --sjail -N2 ./probe
	assert_output "$CONFINED"$'\n'"$CONFINED"
	run alice salloc --quiet --sjail sh -c './probe; srun ./probe'
	assert_output "$CONFINED"$'\n'"$CONFINED"
}

@test "--sjail uses the user's policy" {
	alice_sh 'mkdir -p /scratch/alice/data && echo shown >/scratch/alice/data/file'
	user_config <<<'{ "filesystem": { "ro": ["/scratch/alice/data"] } }'
	run alice srun --sjail cat /scratch/alice/data/file
	assert_output shown
}

@test "--sjail works in a script's directives, and with a script on stdin" {
	printf '#!/bin/sh\n#SBATCH --sjail\n./probe\n' | put job.sh
	batch sbatch job.sh
	assert_output "$CONFINED"
	alice_sh 'sbatch --quiet --wait -o redirected <job.sh'
	alice_sh 'cat probe | sbatch --quiet --wait -o piped --sjail'
	run alice cat redirected piped
	assert_output "$CONFINED"$'\n'"$CONFINED"
}

@test "the word --sjail as a script's argument or an option's value is no option" {
	run alice_sh 'echo unread | { sbatch --quiet --wait -o log probe --sjail; cat - log; }'
	assert_output "unread"$'\n'"$FREE"
	run alice_sh 'cat probe | sbatch --comment --sjail'
	assert_status 1
	assert_contains 'as in --comment=--sjail'
}

@test "enforce.jobs chooses by user, group, account, partition and QOS" {
	local rule

	for rule in 'users alice' 'groups alice'; do
		force "\"${rule% *}\": [\"${rule#* }\"]"
		run alice srun ./probe
		assert_output "$CONFINED"
		run bob srun sh -c 'munge -n >/dev/null && echo "free ${SJAIL-}"'
		assert_output 'free '
	done
	for rule in accounts:account=biology partitions:partition=short qos:qos=high; do
		force "\"${rule%:*}\": [\"${rule#*=}\"]"
		run alice srun "--${rule#*:}" ./probe
		assert_output "$CONFINED"
		batch sbatch "--${rule#*:}" probe
		assert_output "$CONFINED"
		run alice srun ./probe
		assert_output "$FREE"
	done
}

@test "a forced job has its arguments, variables, steps and nested jobs, and no secrets" {
	force '"users": ["alice"]'
	put job.sh <<-'END'
		#!/bin/bash
		echo "$1|$COLOUR|${LAB_API_KEY-}|$SJAIL_PROJECT|$PWD|$CUDA_VISIBLE_DEVICES"
		srun -N2 ./probe
		sbatch --quiet --wait -o nested probe && cat nested
	END
	batch env COLOUR=blue LAB_API_KEY=fake sbatch -N2 --gres=gpu:1 job.sh 'a b'
	assert_output "a b|blue||$PROJECT|$PROJECT|0"$'\n'"$CONFINED"$'\n'"$CONFINED"$'\n'"$CONFINED"
	run alice sjail --log --json
	assert_contains '"forced":true'
}

@test "a forced job's variables wait for the jail" {
	echo "echo \"\${SJAIL:-outside}\" >>$PROJECT/sourced" | put rc
	batch env BASH_ENV="$PROJECT/rc" sbatch probe
	assert alice grep -q outside sourced
	alice rm sourced
	force '"users": ["alice"]'
	batch env BASH_ENV="$PROJECT/rc" sbatch probe
	assert_output "$CONFINED"
	run alice cat sourced
	assert_output 1
	run task_log "$job" prolog
	assert_success
	assert_contains "SLURM_JOB_ID=$job"
	refute_matches $'\nBASH_ENV='
	run task_log "$job" epilog
	assert_success
	assert_contains "SLURM_JOB_ID=$job"
	refute_matches $'\nBASH_ENV='
}

@test "no variable takes a forced job round the jail" {
	local setting

	force '"users": ["alice"]'
	for setting in SJAIL=1 SJAIL_PLUGIN_FORCED=batch SJAIL_PLUGIN_PREPENDED=1; do
		run alice env "$setting" srun ./probe
		assert_output "$CONFINED"
	done
	for setting in SJAIL_USE_PLUGIN=0 SJAIL_USE_PLUGIN=1; do
		run alice env "$setting" srun ./probe
		assert_status 125
		assert_contains "found no job's ticket"
	done
}

@test "jobs from a jail run under enforce.jobs in both entry modes" {
	local entry

	force '"users": ["alice"]'
	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		batch sjail -q sbatch --wrap './probe; srun ./probe'
		assert_output "$CONFINED"$'\n'"$CONFINED"
	done
}

@test "what cannot be confined is refused, and does not run" {
	local option

	printf '#!/bin/sh\ntouch /scratch/alice/hook-ran\n' | put hook 755
	echo '0 ./hook' | put tasks.conf
	for option in '--task-prolog=hook true' '--task-e hook true' '--multi-prog tasks.conf'; do
		force '"users": ["bob"]'
		alice_sh "srun ${option/hook/$PROJECT/hook}"
		alice rm /scratch/alice/hook-ran
		force '"users": ["alice"]'
		run alice_sh "srun ${option/hook/$PROJECT/hook}"
		assert_failure
		assert_contains 'would run outside the sandbox that this site requires'
		refute alice test -e /scratch/alice/hook-ran
	done
	run alice env SLURM_CONTAINER=/bundle sbatch --quiet --wait -o log probe
	assert_status 125
	assert alice grep -q -e '--container would run outside' log
	run alice srun echo --multi-prog
	assert_output --multi-prog
}

@test "a node refuses them by itself where the login node does not" {
	printf '#!/bin/sh\ntouch /scratch/alice/hook-ran\n' | put hook 755
	echo '0 ./hook' | put tasks.conf
	force '"users": ["alice"]' node1 node2
	run alice srun --task-prolog="$PROJECT/hook" true
	assert_contains 'the job did not run: --task-prolog would run outside'
	cluster spank node1,node2
	run alice srun --multi-prog tasks.conf
	cluster spank all
	assert_contains 'the job did not run: --multi-prog would run outside'
	refute alice test -e /scratch/alice/hook-ran
}

@test "a forced job cannot inherit a file that its jail could not open" {
	force '"users": ["alice"]'
	batch sbatch --input="$SSH_KEY" --wrap cat
	assert_contains "cannot read $SSH_KEY"
	refute_contains "$SSH_KEY_TEXT"
	run alice sbatch --quiet --wait -o /scratch/alice/log probe
	assert_status 125
	assert alice grep -q 'cannot write /scratch/alice/log' /scratch/alice/log
}

@test "a forced job from the home is refused, and so is any job under a broken rule" {
	force '"users": ["alice"]'
	CWD=/home/alice run alice srun true
	assert_status 125
	assert_contains 'whose project is the directory that it was submitted from'
	force '"users": "alice", "typo": 1'
	run bob srun true
	assert_status 125
	assert_contains 'this site may require a sandbox for it'
	assert_contains 'policy.json: enforce.jobs.users'
	site_policy <<<'{ "typo": 1 }'
	run alice srun ./probe
	assert_output "$FREE"
	assert_no_drained_nodes
}

@test "a job's directories on a node go with it, and a link in them is not followed" {
	force '"users": ["alice"]'
	alice mkdir -p kept/inner
	run alice salloc --quiet -w node1 sh -c \
		'srun ln -s "$PWD/kept" /tmp/link && srun test -d /tmp/link/inner'
	assert_success
	wait_for on_sh node1 root '[[ -z $(find /tmp /dev/shm -name "sjail-*") ]]'
	assert alice test -d kept/inner
}
