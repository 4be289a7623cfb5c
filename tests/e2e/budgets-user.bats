#!/usr/bin/env bats
# slurm.limits.per_user: one budget for all of a user's projects.

load lib/cluster

setup_file() { cluster_start; }

jail() { alice sjail -q "$@"; }
held() { jail sbatch --parsable --hold "$@" --wrap true; }
queued() { root squeue --noheader --array "$@" | wc -l; }

# enforce LIMITS [MORE]
enforce() {
	site_policy <<<"{ \"enforce\": { \"slurm\": { \"limits\": { $1 } }, ${2-} } }"
}

assert_refused() {
	assert_status 1
	assert_contains "$1"
	assert_contains "  fix: "
}

# Leaves the last minutes of a UTC day, in which a budget would start again under the test.
within_one_day() {
	(($(date +%s) % 86400 < 86400 - 55)) || wait_for eval '(($(date +%s) % 86400 < 3600))'
}

@test "three places are three in all: whatever the directory, the state directory or the config" {
	enforce '"per_user": { "queued_jobs": 3 }'
	alice sbatch --quiet --hold --wrap true
	first=$(held)
	new_project second
	put /home/alice/moved.json <<<'{ "state_dir": "/scratch/alice/moved" }'
	jail --config /home/alice/moved.json sbatch --quiet --hold --wrap true
	new_project third
	run held --array=1-2
	assert_refused "it would add 2 to the queue, and 1 of 3 places are left (slurm.limits.per_user.queued_jobs)"
	alice env XDG_STATE_HOME=/scratch/alice/xdg sjail -q sbatch --quiet --hold --wrap true
	new_project fourth
	for client in "sbatch --wrap" srun salloc; do
		# shellcheck disable=SC2086
		run alice env HOME=/scratch/alice sjail -q --no-config $client true
		assert_refused "0 of 3 places are left"
	done
	user_config <<<'{ "slurm": { "limits": { "per_user": { "queued_jobs": 9 } } } }'
	run held
	assert_failure
	assert_contains slurm.limits.per_user.queued_jobs
	user_config <<<'{}'
	assert_equal "$(queued)" 4

	bob_sh 'mkdir -p work && cd work && sjail -q sbatch --quiet --hold --wrap true'
	alice scancel "$first"
	held
}

@test "queued_jobs alone stays a limit for each project, and --check-config says so" {
	enforce '"queued_jobs": 3'
	for name in a b c; do
		new_project $name
		held --array=1-3
	done
	assert_equal "$(queued)" 9
	run root sjail --check-config "$SITE_POLICY"
	assert_contains "add enforce.slurm.limits.per_user.queued_jobs"

	enforce '"queued_jobs": 3, "per_user": { "queued_jobs": 10 }'
	run root sjail --check-config "$SITE_POLICY"
	assert_success
	refute_contains per_user
	run held
	assert_refused "0 of 3 places are left (slurm.limits.queued_jobs)"
	new_project d
	held
	run held
	assert_refused "0 of 10 places are left (slurm.limits.per_user.queued_jobs)"
}

@test "projects with their own state directories, on three hosts, share the places at one moment" {
	enforce '"queued_jobs": 9, "per_user": { "queued_jobs": 5 }'
	top=$PROJECT
	for host in login node1 node2; do
		put "$host/flood" <<-'EOF'
			touch ready
			until [[ -e go ]]; do sleep 0.1; done
			for i in {1..5}; do sbatch -QH --wrap true 2>>refusals & done
			wait
			touch finished
		EOF
		CWD=$top/$host spawn $host alice env XDG_STATE_HOME=/scratch/alice/$host sjail -q bash flood
	done
	wait_for alice ls {login,node1,node2}/ready
	alice touch {login,node1,node2}/go
	wait_for alice ls {login,node1,node2}/finished
	assert_equal "$(queued)" 5
	assert_equal "$(alice cat {login,node1,node2}/refusals | grep -c '0 of 5 places are left')" 10
}

@test "hours are shared, also by updates and requeues, and what is not used comes back" {
	within_one_day
	enforce '"per_user": { "cpu_hours_per_day": 4, "gpu_hours_per_day": 1 }'
	run held
	assert_refused "it has no time limit"
	ended=$(jail sbatch --parsable -t 120 --wrap true)
	wait_job "$ended"
	waiting=$(held -t 30)
	first=$PROJECT
	new_project other
	put /home/alice/hours.json <<<'{ "state_dir": "/scratch/alice/hours" }'
	big=$(jail --config /home/alice/hours.json sbatch --parsable -H -t40 -c3 --gres=gpu:1 --wrap true)
	PROJECT=$first
	run held -t 91
	assert_refused "of today's 4 are left (slurm.limits.per_user.cpu_hours_per_day)"
	run held -t 21 --gres=gpu:1
	assert_refused "0.33 of today's 1 are left (slurm.limits.per_user.gpu_hours_per_day)"
	run jail scontrol requeue "$ended"
	assert_refused "it could use 2.00 CPU-hours"
	run jail scontrol update "JobId=$waiting" TimeLimit=130
	assert_refused slurm.limits.per_user.cpu_hours_per_day
	alice scancel "$big"
	jail scontrol requeuehold "$ended"
	held -t 21 --gres=gpu:1
}

@test "where the home cannot be written nothing is submitted, until the site names a state_dir" {
	enforce '"per_user": { "queued_jobs": 1 }'
	bob_sh 'mkdir -p work; rm -rf .local/state/sjail; mkdir -p .local/state; chmod 500 .local/state'
	export CWD=/home/bob/work
	run bob env XDG_STATE_HOME=/scratch/bob/own sjail -q sbatch --hold --wrap true
	assert_refused enforce.state_dir
	assert_equal "$(queued)" 0
	enforce '"per_user": { "queued_jobs": 1 }' '"state_dir": "/scratch/$USER/sjail"'
	bob sjail -q sbatch --hold --wrap true
	run bob sjail -q sbatch --hold --wrap true
	assert_refused "0 of 1 places are left"
	put_on login bob /home/bob/same.json <<<'{ "state_dir": "/scratch/bob/sjail" }'
	run bob sjail -q --config /home/bob/same.json sbatch --hold --wrap true
	assert_refused "0 of 1 places are left"
}
