#!/usr/bin/env bats
# What a command costs does not grow with the queue, the history or the ledger.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/cluster

setup_file() { cluster_start; }

jail() { alice sjail -q "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }
held() { jail sbatch --parsable --hold --wrap true; }

# How often slurmctld has been asked for all of a user's jobs.
loads() {
	root sdiag | awk '$1 == "REQUEST_JOB_USER_INFO" { sub(/.*count:/, ""); n = $1 } END { print n + 0 }'
}

# How many reports slurmdbd has made.
reports() {
	root sacctmgr show stats | awk '$1 == "DBD_GET_JOBS_COND" { sub(/.*count:/, ""); print $1 }'
}

# With no id, since accounting lists a short job only once its placeholder is filled in.
has_ended() { (($(alice sacct -nP -o jobid,state | grep -cE "^$1(.batch)?.COMPLETED") == 2)); }

@test "a command that names jobs loads those and no others" {
	hidden=$(alice sbatch --parsable --hold --wrap true)
	first=$(held) second=$(held)
	before=$(loads)
	job=$(jail sbatch --parsable --hold --dependency="afterok:$first:$second" --wrap true)
	jail scontrol hold "$first,$second"
	jail scontrol update "JobId=$second" "Dependency=afterany:$first"
	run jail scontrol hold "$first,$hidden"
	assert_contains "Invalid job id"
	assert_equal "$(loads)" "$before"
	waits=$(alice squeue -h -j "$job,$second" -o %E -S i | xargs)
	assert_equal "${waits//(unfulfilled)/}" \
		"afterany:$first afterok:$first,afterok:$second"
}

@test "a burst of submissions shares its loads, and stops at the budget" {
	user_config <<<'{ "slurm": { "limits": { "queued_jobs": 20 } } }'
	before=$(loads)
	jail_sh 'for i in {1..18}; do sbatch -QH --wrap true || exit; done'
	(($(loads) - before <= 9)) || fail "$(($(loads) - before)) loads"
	# A jail without the budget takes a place, unknown to the sum that the burst shared.
	jail --no-config sbatch -QH --wrap true
	run jail_sh 'for i in {1..5}; do sbatch -QH --wrap true & done; wait'
	assert_contains slurm.limits.queued_jobs
	assert_equal "$(alice squeue -h | wc -l)" 20
	jail scancel --me
	held
}

@test "sacct asks once, and shows what the real one shows of the jobs in scope" {
	job=$(jail sbatch --parsable --wait -J 'a|b' --wrap true)
	hidden=$(alice sbatch --parsable --wait --wrap true)
	wait_for has_ended "$job"
	wait_for has_ended "$hidden"
	jail sacct
	for options in '' -X -n -b -p -nP '-P --delimiter=:: -o jobid,comment' '-o jobname%-30,uid' \
		'-o jobid -o state%20' -l; do
		assert_equal "$(jail_sh "sacct $options")" "$(alice_sh "sacct -j $job $options")"
	done
	assert_equal "$(jail sacct -nXP -o workdir)" "$PROJECT"
	before=$(reports)
	jail sacct
	# The other is the search for jobs that died early, which is made once a minute.
	(($(reports) - before <= 2)) || fail "$(($(reports) - before)) reports"
}

@test "a hidden job's text cannot pass for a row of sacct's" {
	job=$(jail sbatch --parsable --wait --wrap true)
	printf -v name '\n%10d %s' "$(alice id -u)" "$(job_field "$job" WorkDir)"
	hidden=$(alice sbatch --parsable --wait -J "$name" --wrap true)
	wait_for has_ended "$job"
	wait_for has_ended "$hidden"
	for options in '-o jobname%-300,jobid' '-P -o jobname,jobid'; do
		run alice_sh "sacct $options"
		assert_contains "$hidden"
		assert_equal "$(jail_sh "sacct $options")" "$(alice_sh "sacct -j $job $options")"
	done
}

@test "tasks whose log is /dev/null leave no file in the ledger" {
	job=$(jail sbatch --parsable --hold --array=1-4 -o /dev/null --wrap 'touch $SLURM_JOB_ID.ran')
	entry=$(job_field "$job" WorkDir)
	alice scontrol release "$job"
	wait_job "$job"
	assert_equal "$(alice_sh 'ls *.ran | wc -l')" 4
	assert_equal "$(alice ls "$entry" | xargs)" "record.json summary.json"
	alice test ! -e "${entry%/jobs/*}/late-2"
}

@test "each submission folds a bounded number of old entries, until none is left" {
	entry=$(job_field "$(held)" WorkDir)
	old=${entry%/*/*}/$(date -u -d '9 days ago' +%Y%m%d)
	wait_for alice_sh 'ls -d "$1"/*.tidied' "${old%/*}"
	alice_sh 'mkdir -p "$1"/000000000000-0000000000000{100..399} && rmdir "$1"/../*.tidied &&
		tee "$1"/000000000000-0000000000000{100..399}/record.json <"$2/record.json"' \
		"$old" "$entry"
	held
	wait_for alice_sh '(($(ls "$1" | wc -l) == 50)) && ! ls -d "$1"/../*.tidied' "$old"
	held
	wait_for alice test ! -e "$old"
	assert_equal "$(alice jq length "$old.json")" 300
}

@test "squeue loads a long queue once, as outside, when it is known to be long" {
	array=$(alice sbatch --parsable --hold --array=1-210 --wrap true)
	alice scontrol update "JobId=${array}_[2-210]" Comment=split
	jail squeue
	before=$(loads)
	jail squeue
	assert_equal "$(loads)" $((before + 1))
}
