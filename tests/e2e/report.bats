#!/usr/bin/env bats
# --report, the lines that end an agent's run, and the log as a person reads it.
# shellcheck disable=SC2016,SC2154 # inner shells expand; `run` sets stderr

load lib/cluster
load lib/backends

setup_file() {
	cluster_start
	serve_web
	PROJECT='' put /home/alice/.config/sjail/profiles/helper.json <<<'{ "version": 1,
		"network": { "allow": ["allowed.example.org:80"] },
		"agent": { "background": ["*.telemetry.example.org"] } }'
}

# agent SCRIPT [OPTION]...
agent() { alice sjail --profile helper "${@:2}" bash -c "$1"; }

# report PYTHON-EXPRESSION [OPTION]...: its value, with the report's members as variables.
report() {
	alice sjail --report --json "${@:2}" |
		python3 -c 'import json, sys; print(eval(sys.argv[1], json.load(sys.stdin)))' "$1"
}

@test "the report has a run's end, files, hosts, requests and protected files" {
	put old <<<old
	put edited <<<before
	run -3 --separate-stderr agent '
		rm old; echo after >edited; touch "$(printf "new\033[2J")"; echo ls >.envrc
		for i in 1 2 3; do curl -so /dev/null allowed.example.org; done
		curl -so /dev/null denied.example.org; curl -so /dev/null a.telemetry.example.org
		sjail --request /scratch/lab --reason "the data" 2>/dev/null; exit 3'
	output=$(tail -n 3 <<<"$stderr")
	assert_matches '^sjail: bash ran for [0-9]+ s and exited with status 3
sjail: files: 2 added, 1 removed, 1 modified; jobs: none
sjail: 1 host reached, 1 refused; 1 open request; more in `sjail --report`$'
	run -0 alice sjail --report
	assert_line "  removed  old"
	assert_line '  added    new\x1b[2J'
	assert_line "  allowed.example.org:80 (3 times)"
	assert_line "  denied.example.org:80: it is not on the allow-list"
	assert_line "  a.telemetry.example.org:80: the agent's own background traffic"
	assert_contains '/scratch/lab, because "the data"'
	assert_contains "  .envrc: set aside as .envrc.sjail-aside-"
	assert_equal "$(report 'version, state, status, files["counts"]["removed"], jobs, unknown')" \
		"(1, 'ended', 3, 1, [], {})"
}

@test "an earlier, a running, a stopped and a killed run each say so" {
	local first

	run -125 alice sjail --report
	assert_contains "has no run on record"
	run -143 alice sjail sh -c 'kill $$'
	refute_contains "sjail --report"
	first=$(report jail)
	spawn login alice sjail --profile helper sh -c 'touch up; sleep 99' </dev/null
	wait_for alice test -e up
	run -0 alice sjail --report
	assert_contains "sh has been running for"
	alice sjail --stop
	wait_spawn
	assert_contains 'and was ended by `sjail --stop`'
	assert_equal "$(report state)" stopped
	alice sjail --resume
	run -0 alice sjail --report --jail "${first:0:6}"
	assert_contains "was ended by signal 15"
	assert_line "Files: no checkpoint"
	spawn login alice sjail sh -c 'touch again; sleep 99' </dev/null
	wait_for alice test -e again
	alice kill -KILL "$SPAWN_PID"
	wait_for eval '[[ $(report state) == lost ]]'
	run -0 agent true -q
	assert_output ""
}

@test "each job has its real command, state, log and hours, and the budget agrees with a refusal" {
	local job left

	user_config <<<'{ "slurm": { "limits": { "cpu_hours_per_day": 10, "queued_jobs": 20 } } }'
	alice sbatch -o /dev/null --wrap true
	put train 755 <<<$'#!/bin/sh\nsleep 2; exit $((SLURM_ARRAY_TASK_ID == 2 ? 4 : 0))'
	run -0 agent 'sbatch -t 5 -c 2 --gres=gpu:1 -J one -o "%x-%j.log" train --fast
		sbatch -t 5 -a 1-3 --wait train; sbatch -t 60 -H -a 1-7:2 --wrap true'
	assert_contains "4 PENDING"
	job=$(report 'jobs[0]["job"]')
	wait_job "$job"
	run alice sjail --report
	assert_success
	assert_matches "  $job: COMPLETED, [0-9.]+ CPU-hours, [0-9.]+ GPU-hours; log one-$job.log
    sbatch -t 5 -c 2 --gres=gpu:1 -J one -o '?%x-%j.log'? train --fast"
	assert_matches "1 FAILED \(status 4\).* [0-9.]+ CPU-hours; log slurm-[0-9]+_2.out"
	assert_contains "16 of 20 queued_jobs"
	assert alice test -e "one-$job.log"
	assert_equal "$(report '[sorted(job["states"].items()) for job in jobs]')" \
		"[[('COMPLETED', 1)], [('COMPLETED', 2), ('FAILED', 1)], [('PENDING', 4)]]"
	wait_for eval "alice sacct -Xnj $job -o State | grep -q COMPLETED"
	assert_equal "$(report '"%(cpu_seconds)d %(gpu_seconds)d" % jobs[0]')" \
		"$(alice sacct -XnPj "$job" -o CPUTimeRAW,ElapsedRaw | tr '|' ' ')"
	left=$(report '"%.2f" % budget[0]["left"]')
	run -1 alice sjail sbatch -t 600 --wrap true
	assert_contains "$left of today's 10 are left"
	assert_equal "$(report jobs)" "[]"
}

@test "without Slurm's answer the report says so, and gives what it has" {
	run -0 agent 'sbatch --wait --wrap "exit 6"; true'
	put /home/alice/broken/squeue 755 <<<$'#!/bin/sh\nexit 1'
	alice ln -s "$(alice_sh 'command -v sbatch')" /home/alice/broken/
	user_config <<<'{ "slurm": { "bindir": "/home/alice/broken" } }'
	run -125 alice sjail --report
	assert_contains "Incomplete (jobs): cannot ask Slurm about the jobs"
	assert_matches "UNKNOWN \(status 6\); log slurm-[0-9]+.out"$'\n'"    sbatch --wait --wrap"
}

@test "the list at exit leaves out hosts granted since, and the agent's background traffic" {
	alice mkfifo fifo
	spawn login alice sjail --profile helper bash -c '
		for host in denied a.telemetry other revoked; do curl -so /dev/null $host.example.org; done
		touch up; cat fifo' </dev/null
	wait_for alice test -e up
	alice sjail --grant denied.example.org:80
	alice sjail --grant revoked.example.org
	alice sjail --revoke revoked.example.org
	alice_sh ': >fifo'
	wait_spawn
	assert_contains "these hosts were denied:
  other.example.org:80: it is not on the allow-list
  revoked.example.org:80: it is not on the allow-list
  to allow"
	run -0 alice sjail --report
	assert_line "  denied.example.org:80: granted since"
}

@test "the log folds what repeats, and shows each record on request" {
	agent 'for i in 1 2 3 4; do curl -s allowed.example.org denied.example.org; squeue; done
		srun true' -q
	run -0 alice sjail --log
	assert_equal "$(grep -c ' connect ' <<<"$output")" 2
	assert_matches "target=allowed.example.org:80 times=4 last="
	assert_matches "command=squeue times=4"
	assert_contains "command=srun"
	refute_contains " enter "
	assert_line "11 repeated or routine records are left out; -v shows all"
	assert_equal "$(alice sjail --log -v | grep -c ' connect ')" 8
	assert_equal "$(alice sjail --log --json | grep -c '"connect"')" 8
	assert_equal "$(alice sjail --log --denied | grep -c ' connect ')" 4
}
