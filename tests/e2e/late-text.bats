#!/usr/bin/env bats
# Slurm's own file for each batch job: its text reaches the log, and it goes once no more can come.
# shellcheck disable=SC2016

load lib/daily

# Both scripts of the site write to the logs of jobs whose names ask for it.
setup_file() {
	local site=$BATS_FILE_TMPDIR/site/etc/slurm

	mkdir -p "$site"
	cat >"$site/late" <<-'END'
		#!/bin/bash
		job=$(/usr/bin/scontrol --oneliner show job "$SLURM_JOB_ID" | grep "^JobId=$SLURM_JOB_ID ")
		log=$(grep -oP ' StdOut=\K\S+' <<<"$job")
		case $SLURM_SCRIPT_CONTEXT,$job in
		epilog_task,*JobName=tasks*) echo "to stderr" >&2; echo "by name" >>"$log" ;;
		epilog_slurmd,*JobName=reported*) [[ ! -w $log ]] || echo "report" >>"$log" ;;
		esac
	END
	cat >"$site/job_submit.lua" <<-'END'
		function slurm_job_submit(job)
			if job.name == "common" then job.std_out = "common.out" end
			return slurm.SUCCESS
		end
		function slurm_job_modify() return slurm.SUCCESS end
	END
	chmod -R a+rX "$BATS_FILE_TMPDIR/site"
	chmod 755 "$site/late"
	cluster_start --files "$BATS_FILE_TMPDIR/site" --conf TaskEpilog=/etc/slurm/late \
		--conf JobSubmitPlugins=lua
}

# run_job [OPTION]...: submits from a jail, waits outside, and sets $ENTRY and $NOTES.
run_job() {
	job=$(jail sbatch --parsable --hold "$@")
	ENTRY=$(job_field "$job" WorkDir)
	NOTES=${ENTRY%/jobs/*}/late-2
	alice scontrol release "$job"
	wait_for queue_is_empty
}

slurms_files() { alice_sh 'ls "$1" | grep -c "^out\.\|^err\."' "$ENTRY" || true; }
use_launcher() { user_config <<<'{ "slurm": { "entry": "launcher" } }'; }

# slurmd refuses a launch in the second in which it ended the job.
run_again() {
	alice scontrol requeue "$job"
	wait_job_state "$job" PENDING
	sleep 2
	root scontrol update job "$job" StartTime=now
}

# As if the jobs had ended an hour ago.
age_notes() {
	alice_sh 'cd "$1" && for name in *; do mv "$name" "$((${name%%.*} - 12))${name#"${name%%.*}"}"; done
		touch -d "1 hour ago" "$2"/*' "$NOTES" "$ENTRY"
}

@test "with the plugin, array tasks leave no file" {
	run_job --array=1-3 -o 'o.%a' -e 'e.%a' --wrap 'echo out; echo err >&2'
	assert_equal "$(alice cat o.{1,2,3} e.{1,2,3} | xargs)" "out out out err err err"
	assert_equal "$(alice ls "$ENTRY" | xargs)" "record.json summary.json"
	refute alice test -e "$NOTES"
}

@test "nor does a log that is named in two ways, and an empty one gets a new time" {
	alice touch -d "1 day ago" log
	run_job -o log -e "$PROJECT/log" --wrap true
	assert_equal "$(slurms_files)" 0
	assert_equal "$(alice find log -mmin -10)" log
}

@test "a script that dies of Slurm's signal for an unwritable file is not said never to have run" {
	run_job -o log --wrap 'kill -53 $$'
	assert_equal "$(job_field "$job" ExitCode)" 0:53
	run -0 jail sh -c 'squeue; sacct'
	refute_contains "did not run"
	run -0 alice sjail --log
	refute_contains "did not run"
}

@test "what a TaskEpilog adds is in the logs first, as outside" {
	alice sbatch --quiet --wait -J tasks -o plain.out -e plain.err --wrap 'echo work'
	run_job -J tasks -o jailed.out -e jailed.err --wrap 'echo work'
	assert_equal "$(alice cat plain.out plain.err)" $'work\nby name\nto stderr'
	assert_equal "$(alice cat jailed.out jailed.err)" "$(alice cat plain.out plain.err)"
	assert_equal "$(slurms_files)" 0
}

@test "without the plugin, tasks share one file of notes, and later commands remove all" {
	use_launcher
	run_job -J tasks --array=1-3%1 -o 'log.%a' --wrap 'echo work'
	assert_equal "$(alice_sh 'cat "$1"/* | grep -c .' "$NOTES")" 3
	refute alice_sh 'ls "$1" | grep -F .' "$NOTES"
	jail squeue
	assert_equal "$(alice cat log.2 | sort)" $'by name\nto stderr\nwork'
	assert_equal "$(slurms_files)" 3
	age_notes
	jail squeue
	assert_equal "$(slurms_files)" 0
	assert_equal "$(alice ls "$NOTES")" ""
	assert_equal "$(alice cat log.{1,2,3} | wc -l)" 9
}

@test "a job that gets no turn at the notes still gets its text, and the dead turn goes" {
	use_launcher
	run_job --wrap true
	alice_sh 'rm "$1"/*; now=$(($(date +%s) / 300)); mkdir "$1"/{$now,$((now + 1))}.turn' "$NOTES"
	run_job -J tasks -o log --wrap 'echo work'
	alice_sh 'test -f "$1"/*."$2".2' "$NOTES" "$job"
	age_notes
	jail squeue
	assert_equal "$(alice cat log | sort)" $'by name\nto stderr\nwork'
	assert_equal "$(alice ls "$NOTES")$(slurms_files)" 0
}

@test "each command removes a bounded number, and text that has no log stays" {
	use_launcher
	run_job -J tasks -o log --wrap 'rm log'
	alice_sh 'notes=$(echo "$1"/*); for n in {1..300}; do touch "$2/out.9$n"
		echo "{\"version\":2,\"own\":true,\"from\":\"$2/out.9$n\"}"
		echo "{\"version\":2,\"fr"; done >>"$notes"' \
		"$NOTES" "$ENTRY"
	age_notes
	jail squeue
	assert_equal "$(slurms_files)" 45
	jail squeue
	assert_equal "$(alice ls "$NOTES")$(slurms_files)" 1
	run alice sjail --log --job "$job"
	assert_contains "to stderr"
}

@test "the notes of a job's first run do not take the file from its second" {
	use_launcher
	job=$(jail sbatch --parsable -o log --open-mode=append --wrap \
		'echo "run ${SLURM_RESTART_COUNT-0}"; exec sleep 600')
	ENTRY=$(job_field "$job" WorkDir)
	NOTES=${ENTRY%/jobs/*}/late-2
	wait_for alice grep -q "run 0" log
	run_again
	wait_for alice grep -q "run 1" log
	age_notes
	jail squeue
	assert_equal "$(alice ls "$NOTES")$(slurms_files)" 1
	alice scancel "$job"
	wait_for queue_is_empty
	assert_equal "$(alice grep -c "JOB $job ON .* CANCELLED" log)" 2
	age_notes
	jail squeue
	assert_equal "$(slurms_files)" 0
}

@test "a forced job that runs again keeps its log as it was" {
	site_policy <<<'{ "enforce": { "jobs": { "users": ["alice"] } } }'
	job=$(alice sbatch --parsable -o 'out.%j' --wrap \
		'echo "$SJAIL"; [ "$SLURM_RESTART_COUNT" ] || exec sleep 600')
	wait_for alice grep -qx 1 "out.$job"
	run_again
	wait_for queue_is_empty
	assert_equal "$(alice cat "out.$job") $(alice stat -c %a "out.$job")" "1 644"
}

@test "a file that a hook gives to all tasks of an array is not taken from the others" {
	run_job -J common --array=1-2 --open-mode=append --wrap 'echo work'
	assert_equal "$(alice cat common.out)" $'work\nwork'
	age_notes
	jail squeue
	alice test -e "$ENTRY/common.out"
}

@test "the file stays where policy expects text, though slurm.conf has no Epilog" {
	site_policy <<<'{ "slurm": { "epilog_text": "expected" } }'
	run_job -o log --wrap 'echo work'
	alice_sh 'test -e "$1" && echo report >>"$1"' "$ENTRY/out.$job"
	jail squeue
	assert_equal "$(alice cat log)" $'work\nreport'
}

@test "it stays under contain_spank too, where the plugin cannot take slurmstepd's notices" {
	site_policy <<<'{ "slurm": { "epilog_text": "none" } }'
	cluster conf SlurmdParameters=config_overrides,contain_spank
	run_job --wrap true
	cluster conf SlurmdParameters=config_overrides
	assert_equal "$(slurms_files)" 1
	age_notes
	jail squeue
	assert_equal "$(slurms_files)" 0
}

# Last, since the Epilog stays.
@test "an Epilog finds the file that it appends to, unless policy says that it appends to none" {
	cluster conf Epilog=/etc/slurm/late
	run_job -J reported -o log --wrap 'echo work'
	jail squeue
	assert_equal "$(alice cat log)" $'work\nreport'
	age_notes
	jail squeue
	assert_equal "$(slurms_files)" 0
	site_policy <<<'{ "slurm": { "epilog_text": "none" } }'
	run_job --wrap true
	assert_equal "$(alice ls "$NOTES")$(slurms_files)" 0
}
