#!/usr/bin/env bats
# What a jail can see of jobs, and do to them. The tests share one queue, and leave it as it was.

load lib/cluster

MISSING=70999

jail() { alice sjail -q "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }

# Submits a running job with a step, one that waits, an array and a heterogeneous job.
SUBMIT='sbatch --parsable -J "$1" --mem=100 --wrap "srun -J $1 sleep 3000"
	sbatch --parsable -J "$1" --exclusive -N2 --nice=1 --wrap true
	sbatch --parsable -J "$1" --hold --array=1-3 --wrap true
	sbatch --parsable -J "$1" --hold : -J "$1" --wrap true'

all_steps_run() {
	[[ $(root squeue --noheader --steps --format=%i | grep -c '\.0$') == "$1" ]] &&
		[[ $(root sacct --allusers --noheader --parsable2 --format=JobID |
			grep -c '\.0$') == "$1" ]]
}

# Sets NAME to "RUNNING WAITING ARRAY HETEROGENEOUS", from the output of $SUBMIT.
keep_ids() {
	local ids

	ids=$("${@:2}")
	export "$1=${ids//$'\n'/ }"
}

setup_file() {
	local entry

	cluster_start --cpus 8 --conf FirstJobId=71000
	export PROJECT=/home/alice/work
	CWD=/ alice mkdir "$PROJECT" /home/alice/other
	for entry in spank launcher; do
		put "/home/alice/$entry.json" <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
	done
	keep_ids BOB_IDS bob_sh "$SUBMIT" hidden-bob
	CWD=/home/alice/other keep_ids OTHER_IDS jail_sh "$SUBMIT" hidden-other
	keep_ids PLAIN_IDS alice_sh "$SUBMIT" hidden-plain
	keep_ids SPANK_IDS jail --config /home/alice/spank.json bash -c "$SUBMIT" bash mine
	keep_ids LAUNCHER_IDS jail --config /home/alice/launcher.json bash -c "$SUBMIT" bash mine
	wait_for all_steps_run 5
}

setup() {
	(watchdog &>/dev/null </dev/null &)
	read -ra bobs <<<"$BOB_IDS"
	read -ra plain <<<"$PLAIN_IDS"
	read -ra other <<<"$OTHER_IDS"
	read -ra spank <<<"$SPANK_IDS"
	read -ra launcher <<<"$LAUNCHER_IDS"
	all=("${bobs[@]}" "${plain[@]}" "${other[@]}" "${spank[@]}" "${launcher[@]}")
}

teardown() { restore_files; }

# A regular expression for the jobs with these ids, and the second component of the last.
ids_regex() {
	local ids=("$@" $((${*: -1} + 1)))

	echo "(^|[^0-9a-f.])($(IFS='|' && echo "${ids[*]}"))([^0-9a-f]|$)"
}

# Prints the commands in $output, from every-query.sh, whose answers match the expression.
answers_with() {
	awk -v wanted="$1" '/^== / { command = $0; next } $0 ~ wanted && !seen[command]++ { print command }' \
		<<<"$output"
}

assert_all_show() {
	assert_line "== sacct -a --json"
	assert_equal "$(answers_with "$1")" "$(grep '^== ' <<<"$output")"
}

assert_none_shows() {
	assert_line "== sacct -a --json"
	assert_equal "$(answers_with "$1")" ""
}

assert_project_scope() {
	assert_all_show "$(ids_regex "${spank[@]}")"
	assert_all_show "$(ids_regex "${launcher[@]}")"
	assert_none_shows "hidden|$(ids_regex "${bobs[@]}")"
	assert_none_shows "$(ids_regex "${plain[@]}")|$(ids_regex "${other[@]}")"
}

queue() {
	root squeue --noheader --sort=i --states=PD,R,S,ST --format='%i %T %j %k %l %y' "$@"
}

@test "outside, every query shows other people's jobs and unjailed ones" {
	run alice every-query.sh "${all[@]}"
	assert_all_show "$(ids_regex "${plain[@]}")"
	assert_all_show "$(ids_regex "${other[@]}")"
	assert_equal "$(answers_with "$(ids_regex "${bobs[@]}")")" \
		"$(grep '^== ' <<<"$output" | grep -v -e --me)"
}

@test "project scope: every query shows the project's jobs from either entry mode, and no other" {
	run jail every-query.sh "${all[@]}"
	assert_project_scope
}

@test "project scope holds within a job, in both entry modes" {
	local -A jobs=([spank]=${spank[0]} [launcher]=${launcher[0]})

	for entry in spank launcher; do
		run jail --config "/home/alice/$entry.json" srun --overlap --jobid="${jobs[$entry]}" \
			bash -c 'scancel "$1" "$2"; every-query.sh "${@:3}"' bash \
			"${bobs[0]}" "${plain[0]}" "${all[@]}"
		assert_project_scope
	done
	assert_job_state "${bobs[0]}" RUNNING
	assert_job_state "${plain[0]}" RUNNING
}

@test "user scope: every query shows all the user's jobs, and nobody else's" {
	run jail --scope user every-query.sh "${all[@]}"
	assert_all_show "$(ids_regex "${spank[@]}")"
	assert_all_show "$(ids_regex "${plain[@]}")"
	assert_all_show "$(ids_regex "${other[@]}")"
	assert_none_shows "hidden-bob|$(ids_regex "${bobs[@]}")"
}

@test "jail scope: only this jail's jobs can be seen, and cancelled" {
	before=$(queue)
	run jail --scope jail bash -c 'ids=$(set -- mine; '"$SUBMIT"'); echo $ids >ids
		until sacct -nP -o JobID | grep -q "\.0$"; do sleep 0.2; done
		every-query.sh $ids "$@"; scancel --me; scancel "$@"' bash "${all[@]}"
	read -ra own < <(alice cat ids)
	assert_all_show "$(ids_regex "${own[@]}")"
	assert_none_shows "hidden|$(ids_regex "${bobs[@]}")|$(ids_regex "${plain[@]}")"
	assert_none_shows "$(ids_regex "${spank[@]}")|$(ids_regex "${launcher[@]}")"
	wait_job "${own[0]}"
	assert_equal "$(queue)" "$before"
}

# Each command that takes a job's id, with the id in $1 shown as ID.
BY_ID='while read -r command; do
	echo "== $command"
	eval "${command//ID/$1}" </dev/null 2>&1 | sed "s/$1/ID/g"
	echo "status ${PIPESTATUS[0]}"
done <<"END"
squeue -j ID
squeue -j ID_1
squeue -j ID,ID
squeue --steps=ID.0
sprio -j ID
sacct -j ID
sacct -j ID_1,ID.0
sacct -j ID+1
sstat -j ID.0
sstat -a ID
scontrol show job ID
scontrol show job=ID_2
scontrol show job ID+1
scontrol show step ID.0
scontrol hold ID
scontrol uhold ID_1
scontrol release ID
scontrol requeue ID
scontrol requeuehold ID
scontrol notify ID hello
scontrol update JobId=ID Comment=changed
scontrol update JobId=ID_1 Nice=5
scancel ID
scancel -v ID
scancel ID.0
scancel ID_1
scancel ID_[1,3]
scancel -s STOP ID
scancel -b -s TERM ID
scancel -t PENDING ID
scancel -Q --me ID
srun --overlap --jobid=ID true
END'

@test "a job out of scope gets Slurm's own answers for one that does not exist, and is untouched" {
	before=$(queue)
	missing=$(alice_sh "$BY_ID" $MISSING)
	assert_equal "$(jail_sh "$BY_ID" $MISSING)" "$missing"
	for id in "${plain[0]}" "${plain[2]}" "${other[3]}"; do
		assert_equal "$(jail_sh "$BY_ID" "$id")" "$missing"
	done
	assert_equal "$(jail --scope user bash -c "$BY_ID" bash "${bobs[0]}")" "$missing"
	assert_equal "$(queue)" "$before"
}

@test "a component's offset, a list of tasks or a second id cannot reach a job out of scope" {
	before=$(queue)
	jail_sh 'scancel "$1+$(($2 - $1))" "$1_[7,$2]" "$1_9 $2" "$1_9,$2" " $2" "+$2" "0$2" \
			$(($2 + 2 ** 32)); scancel ""; scancel ,; scancel -- -u alice
		for id in " $2" "+$2" "0$2" "$1_9,$2" "$1_9 $2" $(($2 + 2 ** 32)) "JobId=$2"; do
			scancel "$id"; scontrol release "$id"; scontrol update JobId="$id" Comment=x
			scontrol show job "$id" | grep hidden; squeue -j "$id" | grep hidden
		done; true' "${other[2]}" "${plain[2]}" >"$BATS_TEST_TMPDIR/out" 2>&1
	refute grep hidden "$BATS_TEST_TMPDIR/out"
	assert_equal "$(queue)" "$before"
}

@test "filters and names reach only jobs in scope" {
	before=$(queue)
	new=$(jail sbatch --parsable --hold -J hidden-plain --wrap true)
	run jail_sh 'scontrol update Name=hidden-plain Comment=named && scontrol hold Name=hidden-plain &&
		scancel -u bob && scancel -A biology && SCANCEL_NAME=hidden-other scancel &&
		scancel -n hidden-bob -t PD && squeue -h -n hidden-plain -o "%i %k" &&
		scancel --name=hidden-plain && scancel --name=hidden-plain --me'
	assert_success
	assert_output "$new named"
	assert_job_state "$new" CANCELLED
	assert_equal "$(queue)" "$before"
}

@test "scancel --me and -u leave all but the project's jobs, in both entry modes" {
	before=$(queue)
	CWD=/ alice mkdir /home/alice/third
	for entry in spank launcher; do
		for filter in --me --user=alice --partition=main; do
			CWD=/home/alice/third run jail --config "/home/alice/$entry.json" bash -c \
				'sbatch -QH --wrap true; sbatch -QH -a 1-2 --wrap true
				sbatch -QH : -n1 --wrap true; squeue -h | wc -l; scancel "$1" && squeue -h' \
				bash "$filter"
			assert_success
			assert_output 4
		done
	done
	assert_equal "$(queue)" "$before"
}

@test "user scope: an unjailed job is never requeued, released, changed, signalled or joined" {
	before=$(queue)
	for command in "scontrol requeue ${plain[0]}" "scontrol requeuehold ${plain[0]}" \
		"scontrol release ${plain[2]}" "scontrol release ${spank[2]},${plain[2]}_1" \
		"scontrol release Name=hidden-plain" "scontrol hold ${plain[1]}" \
		"scontrol update JobId=${plain[3]}+1 Comment=x" "scontrol update Name=hidden-plain Nice=9" \
		"scontrol notify ${plain[0]} hello" "scancel --signal=USR1 --full ${plain[0]}"; do
		# shellcheck disable=SC2086 # the command's words
		run jail --scope user $command
		assert_status 1
		assert_contains "runs outside the sandbox"
	done
	for id in "${plain[0]}" "${other[0]}"; do
		run jail --scope user srun --overlap --jobid="$id" true
		assert_status 1
		assert_contains "job $id was not started from this project's sandbox"
	done
	run jail --scope user scontrol requeue "${other[0]}"
	assert_contains "job ${other[0]} is under another project's limits"
	assert jail --scope user scancel --name=hidden-plain --signal=TERM --full
	assert_equal "$(queue)" "$before"
}

@test "user scope: an unjailed job can be cancelled" {
	job=$(alice sbatch --parsable --hold --wrap true)
	assert jail --scope user scancel "$job"
	assert_job_state "$job" CANCELLED
}

@test "a dependency on a job out of scope is one on a job that does not exist" {
	update='job=$(sbatch --parsable -H --wrap true)
		scontrol update JobId=$job Dependency="$1" 2>&1 | sed s/$job//
		jobs=$job,$(sbatch --parsable -H --dependency="$1" --wrap true)
		squeue -h -j $jobs -o %E; scancel $jobs'
	run alice_sh "$update" "afterany:${plain[0]}"
	assert_contains "afterany:${plain[0]}"
	run jail_sh "$update" "afterany:${spank[0]}"
	assert_contains "afterany:${spank[0]}"
	for prefix in afterany: afterany:+; do
		assert_equal "$(jail_sh "$update" "$prefix${plain[0]}")" \
			"$(jail_sh "$update" "$prefix$MISSING")"
	done
}

@test "another's name, comment or directory cannot pass its job off as the project's" {
	entry=$(job_field "${spank[2]}" WorkDir | head -n 1)
	forged=$(bob sbatch --parsable --hold -D "$entry" -J forged --wrap true)
	posing=$(alice sbatch --parsable --hold -J $'forged\n'"${spank[0]} mine" --comment="$entry" \
		-D "$entry/.." --wrap true)
	run jail_sh 'squeue -o "%i %j %k"; squeue --json; scontrol show job; sacct -a -j "$1,$2"
		scancel "$1" "$2"' "$forged" "$posing"
	assert_contains "JobId=${spank[0]}"
	assert_equal "$(grep forged <<<"$output")" ""
	assert_job_state "$posing" PENDING
	root scancel "$forged" "$posing"
}

@test "--yaml is refused where it would name jobs, and another cluster needs policy" {
	for command in "squeue --yaml" "sacct --yaml"; do
		# shellcheck disable=SC2086 # the command's words
		run jail $command
		assert_status 1
		assert_contains "--yaml is refused"
		assert_contains "fix: use --json"
	done
	for client in squeue sacct sinfo sshare sprio sdiag "scancel 1" "scontrol ping"; do
		# shellcheck disable=SC2086 # the command's words
		run jail $client -M far
		assert_status 1
		assert_contains "cluster far is refused"
		assert_contains "slurm.clusters"
	done
	run jail env SLURM_CLUSTERS=far squeue
	assert_contains "cluster far is refused"
	user_config <<<'{ "slurm": { "clusters": ["far"] } }'
	run jail sinfo -M far
	assert_output "$(alice sinfo -M far 2>&1)"
}

# Last: it empties the queue.
@test "an id that Slurm hands out again is judged by its new job" {
	root_sh 'scancel --user=alice; scancel --user=bob'
	wait_for queue_is_empty
	cluster stop slurmctld
	root_sh 'rm /var/spool/slurmctld/job_state*'
	cluster conf "FirstJobId=$((spank[0] - 1))"
	jailed=$(jail sbatch --parsable -J mine-again --mem=100 --wrap 'sleep 3000')
	unjailed=$(alice sbatch --parsable -J reused --mem=100 --wrap 'sleep 3000')
	assert_equal "$jailed $unjailed" "$((plain[3] + 1)) ${spank[0]}"
	wait_for alice_sh 'sacct -Pj "$1" | grep mine-again && sacct -Pj "$2" | grep reused' \
		"$jailed" "$unjailed"
	wait_job_state "$jailed" RUNNING
	wait_job_state "$unjailed" RUNNING

	assert_equal "$(jail_sh "$BY_ID" "$unjailed")" "$(alice_sh "$BY_ID" $MISSING)"
	run jail every-query.sh "$jailed" "$unjailed"
	assert_none_shows 'reused|hidden-plain.*alice|hidden-bob'
	assert_job_state "$unjailed" RUNNING

	run jail_sh 'squeue -h -o %j; sacct -nXP -j "$1" -o JobName; sacct -nDP -j "$1" | grep hidden
		scancel "$1"' "$jailed"
	assert_output $'mine-again\nmine-again'
	wait_job_state "$jailed" CANCELLED
}
