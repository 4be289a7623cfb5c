#!/usr/bin/env bats
# --status, --stop and --resume, with login and node1 as two login nodes.
# shellcheck disable=SC2016 # inner shells expand

load lib/cluster

setup_file() {
	cluster_start
	# Each host takes its own locks for the only ones, as on NFS with `nolock`.
	put_on login root /home/no-locks.c <<<'int flock(int fd, int how) { return 0; }'
	cc -shared -fPIC -o "$(host_path login /home/no-locks.so)" "$(host_path login /home/no-locks.c)"
}

teardown() {
	kill_users node1
	test_teardown
}

STATE=/home/alice/.local/state/sjail
STUBBORN='trap "" TERM HUP; setsid sleep 7001 & touch up; while :; do sleep 0.2; done'

# hold HOST [SCRIPT]: a jail there, whose script makes the file "up".
hold() {
	alice rm -f up
	spawn "$1" alice sjail -q bash -c "${2-touch up; exec sleep 7001}" </dev/null
	wait_for alice test -e up
}

# pick LIST KEY...: those members of each item in $output's LIST.
pick() {
	python3 -c '
import json, sys
for item in json.load(sys.stdin)[sys.argv[1]]:
    print(*(item.get(key) for key in sys.argv[2:]))' "$@" <<<"$output"
}

listed() {
	local output

	output=$(alice sjail --status --json -C "$PROJECT") && pick "$@"
}

is_listed() { [[ $(listed "${@:2}") == "$1" ]]; }
is_idle() { run -1 on "$1" root pgrep --uid alice; }
unlocked() { alice env LD_PRELOAD=/home/no-locks.so "$@"; }

@test "--status shows another host's jail and its jobs at once, and jobs that outlive their jail" {
	local id job plain

	plain=$(alice sbatch --parsable --hold --wrap true)
	job=$(alice sjail -q sbatch --parsable --hold --job-name $'a\xff|c' --wrap true)
	hold node1
	run --separate-stderr -0 alice sjail --status --json
	assert_equal "$(pick jails state host pid project)" "running node1 $SPAWN_PID $PROJECT"
	assert_equal "$(pick jobs job state project)" "$job PENDING $PROJECT"
	id=$(pick jails jail)
	run -0 alice sjail --status
	assert_matches "$id +running +node1 +$SPAWN_PID .* $PROJECT"
	assert_matches "PENDING +$job +- +a[^ ]+\|c +$PROJECT"
	refute_contains " $plain "
	run -0 bob sjail --status
	assert_output "You have no running jail."
	on node1 alice kill -KILL "$SPAWN_PID"
	wait_for is_listed "" jails jail
	assert_equal "$(alice ls "$STATE/running")" ""
}

@test "a jail whose host went down is not shown for long, and a live one renews its record" {
	local record

	hold node1
	wait_for is_listed node1 jails host
	record=$STATE/running/$(listed jails jail)
	alice touch -d '-40 seconds' "$record"
	WAIT_TIMEOUT=10 wait_for is_listed node1 jails host
	kill_users node1
	wait_spawn
	assert alice test -e "$record"
	alice touch -d '-40 seconds' "$record"
	assert is_listed "" jails jail
	run -125 alice sjail --stop
	assert_contains "no sign of life from jail ${record##*/} on node1"
	assert_contains "if that is down, remove $record"
	refute_contains ended
	on node1 alice sjail --stop
	assert alice test ! -e "$record"
}

@test "--stop ends stubborn and suspended jails on each host without locks, and no other project's" {
	local first=$PROJECT other remote remote_log

	new_project other
	hold node1 'touch up; exec sleep 7002'
	other=$SPAWN_PID PROJECT=$first
	hold node1 "$STUBBORN"
	remote=$SPAWN_JOB remote_log=$SPAWN_LOG
	alice rm up
	spawn node1 alice timeout 600 sjail -q sh -c 'touch up; exec sleep 7001' </dev/null
	wait_for alice test -e up
	on node1 alice pkill -STOP -P "$SPAWN_PID"
	hold login 'trap "touch tidied; exit 0" TERM; touch up; sleep 7001 & wait'
	alice mkdir sub
	CWD=$PROJECT/sub run --separate-stderr -0 unlocked sjail --stop --json
	assert_equal "$(pick jails host result | sort | xargs)" "login ended node1 ended node1 ended"
	run -1 on node1 root pgrep --full 'sleep 700[1]'
	assert on node1 alice kill -0 "$other"
	wait_spawn
	assert_status 143
	assert alice test -e tidied
	wait_spawn "$remote" "$remote_log"
	assert_status 143
	assert_output 'sjail: this jail was ended by `sjail --stop`'
	assert_equal "$(alice sjail --log --event end --json | grep -c '"stopped": *true')" 3
	is_idle login
}

@test "--stop ends a chain of jobs, which scancel does not, and refuses jobs until --resume" {
	local first plain

	put chain.sh <<-'EOF'
		#!/bin/bash
		trap 'sbatch chain.sh 2>>refused; exit' TERM
		touch "up.$SLURM_JOB_ID"
		sleep 7001 & wait
	EOF
	plain=$(alice sbatch --parsable --hold --wrap true)
	first=$(alice sjail -q sbatch --parsable chain.sh)
	wait_for alice test -e "up.$first"
	alice scancel --batch --signal=TERM "$first"
	wait_for alice test -e "up.$((first + 1))"
	wait_job "$first"
	alice sjail -q sbatch --hold --array=1-3 --wrap true
	alice sjail -q sbatch --hold -n1 : -n1 --wrap true
	run -0 on node1 alice sjail --stop
	assert_line "ended job $((first + 1)), named chain.sh"
	assert_line "$PROJECT takes no new jobs until \`sjail --resume\`"
	assert_equal "$(alice squeue --noheader --format=%i)" "$plain"
	for client in "sbatch chain.sh" "srun true" "salloc true"; do
		# shellcheck disable=SC2086 # several words
		run -1 alice sjail -q $client
		assert_contains "sjail -C $PROJECT --resume"
	done
	run -125 alice sjail -q sjail --resume
	assert_contains "does not work inside a jail"
	run -0 alice sjail --status
	assert_line "$PROJECT takes no new jobs until \`sjail --resume\`"
	# A new jail lasts, to look at the damage in.
	alice sjail -q sleep 3
	run -0 alice sjail --resume
	assert_output "$PROJECT takes jobs again"
	on node1 alice sjail -q srun true
	run -0 alice sjail --log
	assert_matches " stop .* resume "
}

@test "without locks, --undo sees another host's jail, and works after --stop" {
	put data <<<precious
	spawn node1 alice sjail -q --checkpoint sh -c 'rm data; exec sleep 7001' </dev/null
	wait_for alice test ! -e data
	run -125 unlocked sjail --undo --yes
	assert_contains "is running on node1"
	unlocked sjail --stop
	unlocked sjail --undo --yes
	assert_equal "$(alice cat data)" precious
}

@test "a job that reaches a node of a stopped project does not run" {
	local job

	job=$(alice sjail -q sbatch --parsable --hold --wrap 'touch ran')
	alice_sh 'chmod +t "$(dirname "$(grep -l "\"$PWD\"" "$1"/projects/*/project.json)")"' "$STATE"
	alice scontrol release "$job"
	wait_job_state "$job" FAILED
	assert alice test ! -e ran
	run -0 alice sjail --log --job "$job"
	assert_contains "was stopped"
}

@test "a run that ends because --stop cancelled its job does not pass for a success" {
	local only stopper

	for only in yes ""; do
		hold node1 'touch up; until [ -e cancelled ]; do sleep 0.05; done'
		wait_for is_listed node1 jails host
		# It would otherwise be a race whether the jail has heard of the stop by then.
		on node1 alice kill -STOP "$(on node1 alice pgrep -P "$SPAWN_PID" sjail-presence)"
		alice sjail --stop ${only:+--jail "$(listed jails jail)"} &
		stopper=$!
		wait_for alice_sh 'find "$1/running" "$1/projects/${PWD##*/}"-* -maxdepth 1 -perm -1000 |
			grep .' "$STATE"
		alice touch cancelled
		wait_spawn
		assert_status 143
		on node1 alice sjail --status
		wait "$stopper"
		assert_equal "$(alice sjail --report --json | jq -r .state)" stopped
		alice rm cancelled
	done
}

@test "--stop --jail ends that jail and its jobs alone" {
	local id kept

	hold login 'sbatch --parsable --hold --wrap true >kept; touch up; exec sleep 7002'
	kept=$SPAWN_PID
	hold node1 'sbatch --hold --wrap true; touch up; exec sleep 7001'
	id=$(listed jails host jail | sed -n 's/^node1 //p')
	run -0 alice sjail --stop --jail "$id"
	assert_line "ended jail $id on node1"
	assert_equal "$(listed jails pid) $(listed jobs job)" "$kept $(alice cat kept)"
	alice sjail -q sbatch --hold --wrap true
	run -125 alice sjail --stop --jail "$id"
	assert_contains "no running jail or unfinished job has the jail id $id"
}

@test "--stop works with no free block or inode, a damaged config, or deleted state" {
	local dir=/scratch/alice/small

	root_sh 'mkdir "$1" && mount -t tmpfs -o size=2m,nr_inodes=200,uid=$(id -u alice),mode=700 none "$1"' "$dir"
	site_policy login <<<"{ \"state_dir\": \"$dir/state\" }"
	alice sjail -q sbatch --hold --wrap true
	hold login
	wait_for alice_sh 'ls "$1"/state/running/*' "$dir"
	run -1 alice_sh 'cat /dev/zero >"$1/full"; for i in {1..200}; do touch "$1/$i" || exit; done' "$dir"
	user_config <<<'{ "damaged'
	run -0 alice sjail --stop
	assert_matches "ended jail .*ended job .*takes no new jobs"
	assert queue_is_empty
	run -0 alice sjail --resume
	# With a private home, the jail would lose the project's mount and end by itself.
	user_config <<<'{ "filesystem": { "home": "tmpfs" } }'
	alice_sh 'rm "$1"/full "$1"/[0-9]*' "$dir"
	hold login 'sbatch --hold --wrap true; touch up; exec sleep 7001'
	alice rm -rf "$dir/state"
	run -0 alice sjail --stop
	assert_matches "ended jail .*ended job .*$PROJECT takes no new jobs"
	run -1 alice sjail -q sbatch --wrap true
	assert_contains --resume
}

@test "root stops all of a user's projects as that user, with the site's clients" {
	local job

	job=$(alice sjail -q sbatch --parsable --hold --wrap true)
	new_project second
	hold node1
	for client in sbatch squeue scancel; do
		put "/home/alice/clients/$client" 755 <<<$'#!/bin/sh\ntouch /home/alice/clients/ran'
	done
	user_config <<<'{ "slurm": { "bindir": "/home/alice/clients" } }'
	run -125 bob sjail --stop --user alice
	assert_contains "only root can act on the jails of alice"
	run --separate-stderr -0 root sjail --status --user alice --json
	assert_equal "$(pick jails host) $(pick jobs job)" "node1 $job"
	run -0 root sjail --stop --user alice
	assert_matches "ended jail [0-9a-f]+ on node1.*ended job $job,"
	assert_job_state "$job" CANCELLED
	assert alice test ! -e /home/alice/clients/ran
	assert_equal "$(alice find "$STATE" ! -user alice)" ""
	run -0 root sjail --resume --user alice -C "$PROJECT"
	assert_output "$PROJECT takes jobs again"
	root sjail --resume --user alice
	assert_equal "$(alice find "$STATE/projects" -maxdepth 1 -perm -1000)" ""
}

@test "--stop fails, and says why, where no jail has run, Slurm is silent or a jail is left" {
	run -125 alice sjail --stop
	assert_contains "no jail has run in $PROJECT"
	alice sjail -q sbatch --hold --wrap true
	hold node1
	put /home/alice/broken/sbatch 755 <<<$'#!/bin/sh\nexit 1'
	alice cp /home/alice/broken/{sbatch,squeue}
	user_config <<<'{ "slurm": { "bindir": "/home/alice/broken" } }'
	run -125 alice sjail --stop
	assert_matches "cannot ask Slurm for the jails' jobs.*ended jail"
	refute_contains "ended job"
	user_config <<<'{}'
	# As a jail of an older release does.
	spawn node1 alice bash -c 'state=$(grep -l "\"$PWD\"" "$0"/projects/*/project.json)
		exec flock --shared "${state%/*}/running.lock" sh -c "touch held; sleep 7001"' "$STATE"
	wait_for alice test -e held
	run -125 alice sjail --stop
	assert_contains "a jail of $PROJECT is still running"
	assert_contains "ended job"
}

@test "a job that the site forced into a jail is listed and stopped, and a free one is not" {
	local forced free

	site_policy <<<'{ "enforce": { "jobs": { "partitions": ["short"] } } }'
	free=$(alice sbatch --parsable --wrap 'sleep 600')
	for stopper in alice "root --user alice"; do
		forced=$(alice sbatch --parsable -p short --wrap 'sleep 600')
		wait_for is_listed "$forced $PROJECT" jobs job project
		read -ra words <<<"$stopper"
		run -0 "${words[0]}" sjail --stop "${words[@]:1}" -C "$PROJECT"
		assert_line "ended job $forced, named wrap"
		assert_job_state "$free" RUNNING
		alice sjail --resume
	done
}

@test "--stop spares a free job that has the number of an earlier forced one" {
	site_policy <<<'{ "enforce": { "jobs": { "partitions": ["short"] } } }'
	job=$(alice sbatch --parsable --wait -p short --wrap true)
	free=$(alice sbatch --parsable --hold --wrap true)
	renumber() {
		alice_sh 'grep -rl "\"forced\":true" "$1" | xargs sed -Ei "/\"forced\":true/{$2}"' \
			"$STATE/projects" "$1"
	}
	renumber "s/\"job\":\"$job\"/\"job\":\"$free\"/"
	assert is_listed "$free" jobs job
	renumber "s/\"time\":\"[^\"]*/\"time\":\"$(date -ud '-1 hour' +%FT%T).000Z/"
	run -0 alice sjail --stop
	assert_job_state "$free" PENDING
}
