#!/usr/bin/env bats
# The query and control clients give the jail what they give outside, but for other people.

load lib/cluster

setup_file() { cluster_start --writable-usr --conf FirstJobId=71000; }

jail() { alice sjail -q "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }

# Runs each line of stdin as a command, and prints it with its output and status.
EACH='while read -r command; do
	echo "== $command"; eval "$command" </dev/null 2>&1; echo "status $?"
done'

# Compares the commands on stdin outside and inside. They get the arguments; times are left out.
assert_as_outside() {
	local commands clock='s/[0-9]{2}:[0-9]{2}:[0-9]{2}/TIME/g'

	commands=$(cat)
	run jail_sh "$EACH" "$@" <<<"$commands"
	assert_line "== ${commands##*$'\n'}"
	diff -U2 <(alice_sh "$EACH" "$@" <<<"$commands" | sed -E "$clock") \
		<(sed -E "$clock" <<<"$output")
}

# Each line of stdin is "COMMAND => WORDS": the command is refused with these words and a remedy.
assert_refusals() {
	local table line answer

	table=$(cat)
	run jail_sh "$EACH" "$@" < <(awk -F ' => ' '{ print $1 }' <<<"$table")
	while read -r line; do
		answer=${output#*"== ${line% => *}"$'\n'}
		answer=${answer%%$'\n== '*}
		[[ $answer == *": sjail: "*"${line#* => }"*$'\n  fix: '*$'\nstatus 1' ]] ||
			fail "$line" "$answer"
	done <<<"$table"
}

# Until a job's own record arrives, accounting may have one named "allocation" in its place.
is_accounted() {
	root sacct --noheader --allocations --parsable2 --jobs="$1" --format=JobName,State |
		grep -v '^allocation|' | grep -q "|${2-}"
}

all_accounted() {
	local id

	for id; do
		is_accounted "$id" || return
	done
}

# First: outside and inside agree only while the queue holds nothing else.
@test "with only the project's jobs in the queue, the clients print what they do outside" {
	mapfile -t jobs < <(jail_sh 'sbatch --parsable -J done --comment="a b" --wrap "srun true"
		sbatch --parsable -H -J list -a 1-9:2%2 -t 5 --wrap true
		sbatch --parsable -H -A biology : -n2 --wrap true
		sbatch --parsable -p short -q high -b now+1day -J later --wrap true')
	wait_for is_accounted "${jobs[0]}" COMPLETED
	wait_for all_accounted "${jobs[@]}"
	assert_as_outside "${jobs[@]}" <<-'EOF'
		squeue
		squeue -l -t all
		squeue -hr -S -i
		squeue --start
		squeue --start -l
		squeue --start -O name
		squeue -t all -o 'job %.8i|%10j|%k%%|%T'
		squeue -o plain
		squeue -o '%i %!'
		squeue -O 'jobid:.9|,nonsense,name:0'
		squeue -l -O name
		squeue -l -o %i
		squeue -o %i -O name
		SQUEUE_FORMAT='%i %a' SQUEUE_FORMAT2=name squeue
		SQUEUE_FORMAT2=name,qos SQUEUE_STATES=all SQUEUE_SORT=j squeue
		SQUEUE_FORMAT=%i squeue -l
		squeue --me --name=list,later -p short
		squeue -u alice -A biology
		squeue -u bob
		squeue -M all
		squeue -hM testcluster
		squeue -j "$2_3,$3+1"
		squeue -j $1 -t all
		squeue -j x
		squeue -s
		squeue -t nonsense
		squeue --nonsense
		squeue -i 0
		squeue --help
		squeue -V
		sinfo
		sinfo -Nl -M all | sort
		sinfo -i x
		sinfo --json | jq '.nodes[].name'
		sinfo --yaml | grep ' name:'
		sprio
		sprio -w
		sprio -j $4
		sacct
		sacct -j "$1,$2_3,$3"
		sacct -j $3+1 -X
		sacct -nP -j $1.0 -j $4 -o JobID,State,NodeList
		sacct -X --parsable2 --clusters all -n --format=JobIdRaw,State,Comment -S now-1hour -E now --name done
		sacct -nu alice -o Account%256
		sacct -s CD -S now-1hour -E now
		sacct -u bob
		sacct -j x
		sacct --helpformat
		sacct --json | jq -c '.jobs[] | [.job_id, .name, .state]'
		TZ=Asia/Tokyo SLURM_TIME_FORMAT=%z sacct -X -o Submit
		scontrol show partition
		scontrol -o show node node1 | cut -c1-40
		scontrol show config | grep -e MinJobAge -e ClusterName
		scontrol show hostname 'node[1-2],a[08-10]'
		SLURM_NODELIST='n[1-2]' scontrol show hostnames
		scontrol show hostlist a1,a2,b
		printf 'a1\na2\n' >hosts; scontrol show hostlistsorted $PWD/hosts
		scontrol show licenses
		scontrol show step
		scontrol show reservation
		scontrol completing
		scontrol ping
		scontrol version
		scontrol nonsense
		scontrol show nonsense
		scancel
		scancel x
		sshare -o Account,User,RawShares
		sshare -U --format Account%256 --noheader
		sshare -A biology -o Account,User
		sacctmgr -n -s list user alice format=account%256
		sacctmgr -P show assoc where user=alice account=physics
		sacctmgr show qos format=name,priority
		sacctmgr show cluster
		sacctmgr show account biology
		sacctmgr show tres
	EOF
}

# The fields of job $1 that hold paths, wherever the clients print them without padding.
PATHS='{ scontrol show job "$1" | grep -E "^ +(Command|WorkDir|Std...?)="
	scontrol -o show job | grep "^JobId=$1 " | grep -Eo " (Command|WorkDir|Std...?)=[^ ]*"
	squeue -t all -h -o "%A %o %Z" | grep "^$1 "
	squeue -j "$1" -h -O "command:0|,workdir:0|,stdin:0|,stdout:0|,stderr:0"
	squeue -t all -h -O "jobid:0 ,stdout:0" | grep "^$1 "
	squeue --json | jq -c ".jobs[] | select(.job_id == $1) | [.command,
		.current_working_directory, .standard_input, .standard_output, .standard_error]"
	sacct -XnP -j "$1" -o WorkDir,SubmitLine
	sacct --json -j "$1" | jq ".jobs[] | select(.job_id == $1) | .working_directory"
} | sed "s/$1/ID/g"'

@test "Command, WorkDir, StdIn, StdOut and StdErr are the user's, in both entry modes" {
	put job.sh <<<'#!/bin/sh'
	alice mkdir 'sub dir' logs
	submit='sbatch --parsable -H job.sh one two
		sbatch --parsable -H --wrap true
		sbatch --parsable -H -D "sub dir" -o out-%j.%x -e /dev/null -i in.txt ./job.sh
		sbatch --parsable -H -o "$PWD/logs/%u.log" -e logs/%j.err <job.sh
		sbatch --parsable -H -a 4 -o logs/%A_%a "$PWD/job.sh"
		sbatch --parsable -H -a 4-5 -o %a.out job.sh
		srun -J step printenv SLURM_JOB_ID'
	each='for id in "${@:2}"; do bash -c "$1" bash "$id"; done'
	mapfile -t plain < <(alice_sh "$submit")
	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		mapfile -t jobs < <(jail_sh "$submit")
		wait_for all_accounted "${plain[@]}" "${jobs[@]}"
		run jail_sh "$each" "$PATHS" "${jobs[@]}"
		assert_line "   StdOut=$PROJECT/sub dir/out-ID.job.sh"
		expected=${expected:-$(alice_sh "$each" "$PATHS" "${plain[@]}")}
		diff -U2 <(echo "$expected") - <<<"$output"
	done
}

@test "a job whose record is cut short or gone stays in scope, and can be cancelled" {
	mapfile -t jobs < <(jail_sh 'for i in 1 2; do sbatch --parsable -H --wrap true; done')
	alice truncate --size=20 "$(job_field "${jobs[0]}" WorkDir)/record.json"
	alice rm -r "$(job_field "${jobs[1]}" WorkDir)"
	run jail_sh 'squeue -h -S i -o "%i %Z" | cut -d" " -f1; scancel --me'
	assert_success
	assert_output "${jobs[0]}"$'\n'"${jobs[1]}"
	assert queue_is_empty
}

@test "a submission folds away the old entries that have left the queue" {
	job=$(jail sbatch --parsable --hold --wrap true)
	entry=$(job_field "$job" WorkDir)
	ledger=${entry%/*/*}
	wait_for alice_sh 'ls -d "$1"/*.tidied' "$ledger"
	old=$(date -u -d '9 days ago' +%Y%m%d)
	alice_sh 'cp -r "$1" "$2" && cp -r "$2"/* "$2/$3" && rm -rf "$2"/../*.tidied' \
		"${entry%/*}" "$ledger/$old" 000000000000-0000000000000000
	# As if it had been in the queue since that day.
	waiting=$(alice sbatch --parsable --hold -D "$ledger/$old/${entry##*/}" --wrap true)
	assert jail_sh 'sbatch -QH --wrap true; squeue -h -j "$1" -o %Z | grep -x "$PWD"' "$waiting"
	wait_for alice test ! -e "$ledger/$old/000000000000-0000000000000000"
	assert_equal "$(alice jq -r 'keys[]' "$ledger/$old.json")" 000000000000-0000000000000000
	assert alice test -d "$ledger/$old/${entry##*/}"
}

@test "scontrol holds, releases, updates and requeues a jailed job, which runs jailed again" {
	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		job=$(jail sbatch --parsable -b now+1day -t 9 -o "$entry.out" --open-mode=append \
			--wrap "cat $SSH_KEY; echo run \$SLURM_RESTART_COUNT")
		run jail_sh 'show() { squeue -h -j "$job" -o "$1"; }; job=$1
			scontrol hold $job && show %r
			scontrol update job=$job com="two words" TimeLimit-=2 name renamed part=short \
				acc=biology qos=high nice=5 MailUser=alice start=now && show "%k %l %j %P %a %q %y"
			scontrol release $job' "$job"
		assert_success
		assert_output $'JobHeldUser\ntwo words 7:00 renamed short biology high 5'
		wait_job "$job"
		assert jail scontrol requeuehold "$job"
		wait_job_state "$job" PENDING
		# slurmd refuses a job in the second in which its last run ended.
		assert jail_sh 'scontrol update JobId=$1 StartTime=now+2; scontrol release $1' "$job"
		wait_job "$job"
		run alice cat "$entry.out"
		assert_line "run 1"
		refute_contains "$SSH_KEY_TEXT"
	done
}

@test "sstat, steps and signals reach a running job" {
	put job.sh <<-'EOF'
		#!/bin/bash
		trap 'touch signalled' USR1
		srun -J first sh -c 'touch started; exec sleep 3000' &
		until wait; do :; done
		touch ended
	EOF
	job=$(jail sbatch --parsable job.sh)
	wait_for alice test -e started
	assert_as_outside "$job" <<-'EOF'
		sstat -nP -j $1.0 -o JobID,NTasks
		sstat -a -o JobID $1
		squeue -s -o '%i %j'
		squeue -s $1.0 -o %i
		scontrol show step $1.0 | head -n 1
		scontrol wait_job $1
	EOF
	assert jail scancel "$job" --batch --signal USR1
	wait_for alice test -e signalled
	assert jail scancel "$job.0"
	wait_for alice test -e ended
}

@test "--iterate sees a job that came later, and ends on a signal or with its reader" {
	run jail_sh 'squeue -h -i 1 -o %j >seen & sbatch -QH -J latecomer --wrap true
		until grep -q latecomer seen; do sleep 0.1; done; kill $!; wait $!'
	assert_status 143
	run jail_sh 'sinfo -i 1 -o %P | head -n 7 | sed "s/^... ... .*/DATE/"'
	assert_output $'DATE\nPARTITION\nmain*\nshort\n\nDATE\nPARTITION'
}

@test "sacctmgr, sshare, sdiag and reservations never name other people" {
	root sacctmgr -Qi add account private
	root sacctmgr -Qi add user bob Account=private
	root sacctmgr -Qi add coordinator Account=biology Names=bob
	root scontrol create reservation ReservationName=lab Users=alice,bob Nodes=node2 \
		StartTime=now+1day Duration=1
	bob squeue
	wait_for alice_sh 'sshare | grep private'
	commands=$(
		cat <<-'EOF'
			sacctmgr show user
			sacctmgr show user bob withassoc
			sacctmgr -s list user where name=alice,bob
			sacctmgr show user account=biology withassoc withcoord
			sacctmgr show assoc
			sacctmgr show assoc tree
			sacctmgr show assoc users=bob
			sacctmgr show assoc account=biology withsubaccounts
			sacctmgr show account
			sacctmgr show account biology withassoc
			sacctmgr show account withcoord
			sacctmgr -s show account format=account,user
			sshare
			sshare -a
			sshare -u bob -A biology
			sshare -A private
			sdiag
			scontrol show reservation
		EOF
	)
	count='/^== / { next } /^status / { n += found; found = 0 } /bob|private/ { found = 1 } END { print n + 0 }'
	run alice_sh "$EACH" <<<"$commands"
	assert_equal "$(awk "$count" <<<"$output")" "$(wc -l <<<"$commands")"
	run jail --scope user bash -c "$EACH" <<<"$commands"
	assert_equal "$(awk "$count" <<<"$output")" 0
	assert_matches 'testclust[^ ]* +physics +alice'
	assert_matches $'\talice +\\( *[0-9]+\\) count:'
	assert_contains " Users=alice "
	root scontrol delete ReservationName=lab
}

@test "what would reach outside the jail or the scope is refused, with a remedy" {
	job=$(jail sbatch --parsable --hold --wrap true)
	before=$(root scontrol show job "$job")
	assert_refusals "$job" <<-'EOF'
		sattach $1.0 => sattach is refused
		ln -s "$(command -v squeue)" scrontab; ./scrontab -l => scrontab is refused
		strigger --get => strigger is refused
		sreport cluster utilization => sreport is refused
		ln -s "$(command -v squeue)" scrun; ./scrun => scrun is refused
		scontrol => interactive prompt
		scontrol token => `token` is refused
		scontrol write config => `write` is refused
		scontrol top $1 => `top` is refused
		scontrol suspend $1 => `suspend` is refused
		scontrol reconfigure => for administrators
		scontrol listpids => `listpids` is refused
		scontrol show assoc_mgr => other people
		scontrol -u 0 show job => --uid is refused
		scontrol show hostnames /etc/passwd => holds a "/"
		scontrol update JobId=$1 StdOut=/tmp/x => updating StdOut is refused
		scontrol update JobId=$1 wo=/tmp => updating WorkDir is refused
		scontrol update JobId=$1 NumNodes=2 => updating NumNodes is refused
		scontrol update JobId=$1 MailUser=x@example.org => mail goes only to you
		scontrol update JobId=$1 ExcNodeList=/etc/passwd => not a list of nodes
		scontrol update JobId=$1 Comment=$'a\nJobId=1' => control character
		scontrol update NodeName=node1 State=DRAIN => updating NodeName is refused
		scontrol update Comment=x => without JobId
		sacct -B -j $1 => --batch-script is refused
		sacct --env-vars -j $1 => --env-vars is refused
		sacct -f /etc/passwd => --file is refused
		sacct -N /etc/passwd => --nodelist is refused
		squeue -w 'a[1-9999]b[1-9999]' => --nodelist is refused
		squeue -n $'a\e[2J' => --name is refused
		SQUEUE_SORT=$'\e' squeue => SQUEUE_SORT
		scancel $(seq 65001) => more than 65000 job ids
		sdiag --reset => --reset is refused
		sinfo -T --json => names other people
		sacctmgr => interactive prompt
		sacctmgr -i modify user alice set DefaultAccount=biology => only reads
		sacctmgr dump testcluster => only reads
		sacctmgr show runawayjobs => not available
		sacctmgr show transactions => not available
		sacctmgr show user users+=bob => not available
	EOF
	assert_equal "$(root scontrol show job "$job")" "$before"
}

@test "a file that a client would read is read inside the jail" {
	run alice scontrol show hostlist "$SSH_KEY"
	assert_contains "$SSH_KEY_TEXT"
	run jail scontrol show hostlist "$SSH_KEY"
	assert_output "Can not open $SSH_KEY"
	run jail scancel -v -w "$SSH_KEY"
	assert_failure
	assert_contains "No such file"
	job=$(jail sbatch --parsable -w node2 --wrap 'sleep 3000')
	wait_job_state "$job" RUNNING
	assert jail_sh 'echo "node2 # mine" >nodes; scancel -w ./nodes'
	wait_job_state "$job" CANCELLED
}

# Debian has no seff. A site's is a script that asks the database about the id that it is given.
@test "the site's seff is run, for jobs in scope only" {
	put_on login root /usr/bin/seff 755 <<-'EOF'
		#!/bin/sh
		/usr/bin/sacct -XnP -j "$1" -o JobName,State | grep . || { echo "Job not found." >&2; exit 2; }
	EOF
	own=$(jail sbatch --parsable -J own --wrap true)
	unjailed=$(alice sbatch --parsable -J plain --wrap true)
	wait_for is_accounted "$own" COMPLETED
	wait_for is_accounted "$unjailed" COMPLETED
	assert_equal "$(alice seff "$unjailed")" "plain|COMPLETED"
	assert_equal "$(jail seff "$own")" "own|COMPLETED"
	run jail seff "$unjailed"
	assert_status 2
	assert_output "Job not found."
}

requests() {
	root sdiag | awk '$1 == "alice" { sub(/.*count:/, ""); print $1 }'
}

@test "a query costs slurmctld at most one request more than outside" {
	job=$(jail sbatch --parsable -b now+1day --wrap true)
	for command in squeue "squeue -j $job" "squeue -s" "squeue --json" "squeue -O stdout" sinfo \
		"scontrol show job" "scontrol show job $job" sprio sshare "sacct -j $job" \
		"scontrol hold $job" "scancel -n nothing"; do
		first=$(requests)
		alice_sh "$command" >/dev/null
		second=$(requests)
		jail --net none bash -c "$command" >/dev/null
		extra=$(($(requests) - second - (second - first)))
		((extra <= 1)) || fail "$command: $extra more"
	done
}
