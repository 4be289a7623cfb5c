#!/usr/bin/env bats
# Stopping work when the state fails, and what the audit log holds and who reads it.
# shellcheck disable=SC2016,SC2154 # the commands expand in the jail; run sets $stderr

load lib/cluster
load lib/state

setup_file() { cluster_start; }

USUAL=/home/alice/.local/state/sjail

records() { alice sjail --log --json "${@:2}" | jq -r "$1"; }

# later TEXT: starts a jail that runs TEXT once go_on is called.
later() {
	alice mkfifo go-on
	spawn login alice sjail -q sh -c "touch started; cat go-on; $1"
	wait_for alice test -e started
}

go_on() {
	alice_sh ': >go-on'
	wait_spawn
}

@test "scancel works with the state full" {
	root_sh "mkdir $MOVED && mount -t tmpfs -o size=1m,uid=alice,mode=700 small $MOVED"
	user_config <<<"{ \"state_dir\": \"$MOVED\", \"slurm\": { \"limits\": { \"requests_per_minute\": 99 } } }"
	job=$(jail sbatch --parsable --hold --wrap true)
	later "squeue; echo squeue \$?; scancel $job; echo scancel \$?"
	alice_sh "rm $MOVED/projects/*/{audit/*,budget/rate}; cat /dev/zero >$MOVED/filler; true" 2>/dev/null
	go_on
	root umount "$MOVED"
	assert_line 'squeue 1'
	assert_line 'scancel 0'
	assert_contains 'not on record'
	assert_job_state "$job" CANCELLED
}

@test "with the state deleted, steps and scancel work, and a queued job's failure is explained" {
	running=$(jail sbatch --parsable -o run.out --wrap \
		'echo up; until [ -e deleted ]; do sleep 0.1; done; srun echo step; sleep 600')
	queued=$(jail sbatch --parsable --hold --wrap true)
	wait_for alice grep -qs up run.out
	later "scancel $running; echo scancel \$?; squeue"
	alice rm -rf "$USUAL"
	alice touch deleted
	wait_for alice grep -qE 'step|sjail' run.out
	assert_equal "$(alice cat run.out)" $'up\nstep'
	alice scontrol release "$queued"
	wait_job "$queued"
	go_on
	assert_line 'scancel 0'
	wait_job_state "$running" CANCELLED
	# From 23.02 on, Slurm makes the entry's directory again.
	[[ $(job_state "$queued") == COMPLETED ]] ||
		assert_contains "job $queued did not run: its entry in $USUAL was removed"
}

@test "scancel works past requests_per_minute, and refusals are counted, not listed" {
	user_config <<<'{ "slurm": { "limits": { "requests_per_minute": 3 } } }'
	run jail bash -c 'for i in 1 2 3; do ids+=("$(sbatch --parsable -H --wrap true)"); done
		for i in {1..40}; do squeue &>/dev/null && echo served; done
		scancel "${ids[0]}"; echo one $?
		scancel "${ids[1]}" {9001..9009}; echo some $?
		scancel --me; echo all $?'
	refute_contains served
	assert_line 'one 0'
	assert_matches '1 of the ids went to Slurm; for the other 9.*some 1'
	assert_line 'all 0'
	queue_is_empty
	wait_for eval '[[ $(records .count --event omitted) ]]'
	listed=$(records 'select(.command == "squeue") | .event' --denied | wc -l)
	assert test "$listed" -le 3
	assert_equal "$((listed + $(records .count --event omitted | paste -sd+)))" 40
}

@test "refusals of other kinds are bounded too" {
	jail bash -c 'for i in {1..70}; do sattach 2>/dev/null; done; true'
	wait_for eval '[[ $(records .count --event omitted) ]]'
	assert_equal "$(records .count --event omitted)" 10
	assert_equal "$(records .command --event request | wc -l)" 60
}

@test "a job that a node refuses gets the cause in its log; one that itself exits 125 does not" {
	job=$(jail sbatch --parsable -H -w node1 -o job.log --wrap true)
	own=$(jail sbatch --parsable -w node2 -o own.log --wrap 'echo mine; exit 125')
	site_policy node1 <<<'{ "enforce": { "project_roots": ["/nowhere"] } }'
	alice_sh 'echo old >job.log; touch -d yesterday job.log'
	alice scontrol release "$job"
	wait_job "$job"
	wait_job "$own"
	run jail squeue -h
	assert_matches "job $job ended before it could open its log.*project_roots"
	refute_contains "job $own"
	run alice cat job.log
	assert_matches '^old.*project_roots'
	assert_equal "$(alice cat own.log)" mine
	assert_equal "$(records .status --event end --job "$job")" 125
}

@test "the log has the end of a jail, a job and a step, with the status" {
	run -7 jail sh -c 'exit 7'
	run -143 jail sh -c 'kill $$'
	run -3 jail sbatch -n3 --wait --wrap 'srun -n3 true; srun -n3 sh -c "exit \$((SLURM_PROCID / 2))"; exit 3'
	run records '[.step, .task, .status, .signal] | map(. // "-") | join(" ")' --event end
	assert_equal "$(sort <<<"$output")" "$(printf '%s\n' '- - 7 -' '- - 143 15' '0 0 0 -' \
		'1 0 0 -' '1 2 1 -' 'batch - 3 -' '- - 3 -' | sort)"
}

@test "with syslog enforced and absent nothing starts, but work can be stopped" {
	site_policy <<<'{ "enforce": { "audit": { "syslog": true } } }'
	run -125 jail touch ran
	assert_matches 'no record can be sent to /dev/log.*fix: '
	refute alice test -e ran
	run -1 alice sjail --doctor
	assert_matches 'FAIL +syslog +audit.syslog is on'
	spawn login root python3 -uc 'import os, socket
server = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
server.bind("/dev/log")
os.chmod("/dev/log", 0o666)
server.listen()
print("ready")
while True:
    print(server.accept()[0].makefile().read().rstrip("\0"))'
	daemon=$SPAWN_PID daemon_log=$SPAWN_LOG
	wait_for grep -q ready "$daemon_log"
	run -0 alice sjail --doctor
	assert_matches 'ok +syslog'
	run -125 jail srun touch ran
	assert_contains 'no record can be sent to /dev/log'
	refute alice test -e ran
	job=$(jail sbatch --parsable --hold --wrap true)
	later "sinfo; echo sinfo \$?; scancel $job"
	wait_for grep -q '"event":"end"' "$daemon_log"
	root_sh "kill $daemon; rm /dev/log"
	go_on
	assert_line 'sinfo 1'
	assert_job_state "$job" CANCELLED
	assert_equal "$(records 'select(.command == "scancel") | .verdict' --event request)" allowed
}

@test "root reads a user's log, wherever its state is, without root's rights over files" {
	jail /bin/echo
	first=$PROJECT
	new_project second
	alice env XDG_STATE_HOME=/scratch/alice/xdg sjail -q /bin/true
	# As under root_squash: this root can change its user, but not read the user's files.
	squashed=(setpriv '--bounding-set=-dac_override,-dac_read_search' --inh-caps=-all)
	refute root "${squashed[@]}" ls "$USUAL"
	run -0 root "${squashed[@]}" sjail --log --user alice --event start --json
	assert_equal "$(jq -r '.real_project + " " + .command' <<<"$output" | sort)" \
		"$(printf '%s\n' "$first /bin/echo" "$PROJECT /bin/true" | sort)"
	user_config <<<'{ damaged'
	run -0 root sjail --log --user alice -C "$first"
	assert_contains /bin/echo
	refute_contains /bin/true
	run -125 bob sjail --log --user alice
	assert_contains 'only root'
	run -125 root sjail --log --user nobody-at-all
	assert_contains 'no user'
}

@test "root follows no link in a user's state, and reads nothing that the user cannot" {
	record='{"version":1,"time":"2031-01-01T00:00:00Z","event":"planted"}'
	jail true
	put elsewhere/2031-01-01.x.0.jsonl <<<"$record"
	audit=$(alice_sh "echo $USUAL/projects/*/audit")
	alice cp elsewhere/2031-01-01.x.0.jsonl "$audit"
	run -0 root sjail --log --user alice
	assert_contains planted
	root_sh "chown root $audit/2031-01-01.x.0.jsonl; chmod 600 $audit/2031-01-01.x.0.jsonl"
	run -125 root sjail --log --user alice
	refute_contains planted
	alice ln -sf "$PROJECT/elsewhere/2031-01-01.x.0.jsonl" "$audit"
	run -125 root sjail --log --user alice
	refute_contains planted
	alice_sh "rm -r $audit; ln -s $PROJECT/elsewhere $audit"
	run -125 root sjail --log --user alice
	refute_contains planted
}
