#!/usr/bin/env bats
# Checkpoints under kills, full disks, damage, concurrent writers and jobs.
# shellcheck disable=SC2016 # the scripts are for other shells

load lib/cluster

setup_file() { cluster_start; }

state() { alice tree-state.py; }
jailed() { alice sjail -q --checkpoint sh -c "$@"; }
undo() { alice sjail --undo --yes "$@"; }
newest() { alice sjail --checkpoints --json | jq -r '.checkpoints[0].id'; }

archive() {
	alice sjail --list-state --json |
		jq -r --arg p "$PROJECT" '.projects[] | select(.project == $p) | .state + "/checkpoints"'
}

# small_disk DIR SIZE
small_disk() {
	root_sh 'mkdir -p "$1" && mount -t tmpfs -o "size=$2,mode=700,uid=$(id -u alice)" tmpfs "$1"' "$@"
}

# killed_at CALL N COMMAND...: kills it at the Nth such call. Fails if it ended before that.
killed_at() {
	run alice strace -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" "${@:3}"
	((status == 137))
}

@test "what a job did is shown and undone, but not while it is queued" {
	put data <<<old
	before=$(state)
	job=$(jailed 'sbatch --parsable --hold --wrap "rm data"')
	run undo
	assert_status 125
	assert_contains "job $job"
	alice scontrol release "$job"
	wait_job "$job"
	run alice sjail --diff
	assert_line "  removed  data"
	undo
	assert_equal "$(state)" "$before"
}

@test "an undo waits for a job that the site forced into a jail" {
	put data <<<old
	jailed true
	site_policy <<<'{ "enforce": { "jobs": { "partitions": ["short"] } } }'
	job=$(alice sbatch --parsable -p short --wrap 'rm data; sleep 600')
	wait_for alice test ! -e data
	run undo
	assert_status 125
	assert_contains "job $job of this project has not ended"
	alice scancel "$job"
	wait_job "$job"
	undo
	assert_equal "$(alice cat data)" old
}

@test "an undo under way keeps out other undos, removals and new jails" {
	put file <<<old
	jailed 'echo new >file'
	spawn login alice strace -o "$PROJECT.trace" -e trace=fsync \
		-e inject=fsync:signal=STOP:when=1 sjail --undo --yes
	wait_for alice grep -q "stopped by SIGSTOP" "$PROJECT.trace"
	for command in '--undo --yes' --remove-checkpoints 'touch ran'; do
		run alice_sh "sjail $command"
		assert_status 125
		assert_contains "an undo of this project is under way"
	done
	run on node1 alice sjail touch ran
	assert_contains "if it was killed, remove $(archive)/undo."
	alice kill -CONT "$(alice pgrep -P "$SPAWN_PID")"
	wait_spawn
	assert_success
	assert_equal "$(alice_sh 'ls; cat file' | xargs)" "file old"
	on node1 alice sjail true
}

@test "an undo that waits for its answer holds nothing up, and notices a run in between" {
	put file <<<old
	jailed 'echo new >file'
	spawn login alice sh -c '{ until [ -e "$PWD.go" ]; do sleep 0.1; done; echo y; } |
		script -qec "sjail --undo" /dev/null'
	wait_for grep -q "Undo these changes" "$SPAWN_LOG"
	jailed 'echo newer >file'
	alice touch "$PROJECT.go"
	wait_spawn
	assert_status 125
	assert_contains "another run or undo came in between"
	assert_equal "$(alice cat file)" newer
}

@test "a kill at any step of an undo loses neither the old project nor the new" {
	alice_sh 'mkdir dir; echo old | tee a b dir/c'
	before=$(state)
	for call in '/^renameat' unlinkat; do
		for ((n = 1; ; n++)); do
			jailed 'rm -r dir; echo new | tee a dir added'
			after=$(state)
			killed_at "$call" "$n" sjail --undo --yes || break
			assert_matches 'modified a'
			if [[ $(state) != "$after" ]]; then
				undo --jail "$(newest)"
				assert_equal "$(state)" "$after"
			fi
			undo
			assert_equal "$(state)" "$before"
		done
		assert test "$n" -gt 2
		assert_equal "$(state)" "$before"
	done
}

@test "a kill during a checkpoint spares the earlier one, and the next start clears up" {
	put file <<<old
	before=$(state)
	jailed 'head -c 2M /dev/urandom >big; echo new >file'
	first=$(newest)
	for n in 1 2 3 4 5; do
		assert killed_at fsync "$n" sjail --checkpoint rm big
	done
	assert alice test -e big
	jailed true
	assert test "$(alice du -sk "$(archive)" | cut -f1)" -lt 2500
	assert_equal "$(alice find "$(archive)" -name 'busy.*' -o -name '*.new')" ""
	undo --jail "$first"
	assert_equal "$(state)" "$before"
}

@test "a quota stops a start or an undo before it changes anything" {
	put file <<<old
	before=$(state)
	jailed 'echo new >file'
	after=$(state)
	stored=$(alice find "$(archive)" -type f)
	for command in '--undo --yes' '--checkpoint rm file'; do
		run alice_sh "strace -o /dev/null -e trace=fsync -e inject=fsync:error=EDQUOT sjail $command"
		assert_status 125
		assert_contains "cannot write a checkpoint"
		assert_contains "free some space"
		assert_equal "$(state)" "$after"
		assert_equal "$(alice find "$(archive)" -type f)" "$stored"
	done
	undo --jail "$(newest)"
	assert_equal "$(state)" "$before"
}

@test "a small state disk is not filled, and what an undo cannot save there stays" {
	small_disk /scratch/alice/small 4m
	user_config <<<'{ "state_dir": "/scratch/alice/small/state" }'
	alice_sh 'head -c 5M /dev/urandom >big; echo old >file'
	run jailed 'mv big moved; head -c 5M /dev/urandom | tee file >result'
	assert_line "  big: too little free space for a copy"
	run undo
	assert_status 1
	assert_contains "added    result [stays: the undo could not keep a copy of it]"
	assert_equal "$(alice cat file)" old
	alice_sh 'cmp result sjail-kept-*-file && test -s moved'
}

@test "on a full disk an undo leaves each file whole, and can be run again" {
	small_disk "$PROJECT" 3m
	alice_sh 'head -c 2M /dev/urandom >file'
	sum=$(alice cksum file)
	jailed 'echo new >file; head -c 2M /dev/zero >filler'
	run undo file
	assert_status 1
	assert_contains "No space left on device"
	assert_equal "$(alice_sh 'cat file; ls -A' | xargs)" "new file filler"
	undo
	assert_equal "$(alice cksum file)" "$sum"
}

@test "damage and purges are found out, and the next checkpoint does not build on them" {
	alice_sh 'head -c 2M /dev/urandom >file; sleep 0.1'
	sum=$(alice cksum file)
	jailed true
	alice find "$(archive)/data" -size +1M -delete
	jailed 'echo new >file'
	undo
	assert_equal "$(alice cksum file)" "$sum"

	jailed 'echo new >file'
	alice_sh 'echo damage | dd of="$(find "$1" -size +1M)" conv=notrunc' "$(archive)/data"
	run undo
	assert_status 1
	assert_contains "its copy in the checkpoint is damaged"
	assert_equal "$(alice cat file)" new

	alice_sh 'sed -i "s/\"version\":1/\"version\":99/" "$1"/*.json' "$(archive)"
	run undo
	assert_status 125
	assert_contains "not of version 1"
}

@test "checkpoints are taken side by side while a jail changes the tree" {
	alice_sh 'mkdir busy; echo old >still'
	spawn login alice sjail -q sh -c 'cd busy; touch ../started; exec tree-churn.py 1 100000000'
	wait_for alice test -e started
	alice_sh 'for i in 1 2 3 4; do sjail -q --checkpoint true & pids+=($!); done
		for pid in "${pids[@]}"; do wait "$pid" || exit; done'
	alice kill "$SPAWN_PID"
	wait_spawn
	for id in $(alice sjail --checkpoints --json | jq -r '.checkpoints[].id'); do
		alice rm still
		run undo --jail "$id"
		refute_contains damaged
		assert_equal "$(alice cat still)" old
	done
}

@test "a slow checkpoint shows its progress" {
	alice_sh 'echo old | tee a b'
	run alice strace -o /dev/null -e trace=pread64 -e inject=pread64:delay_enter=1100000:when=1 \
		-P "$PROJECT/a" sjail --checkpoint true
	assert_success
	assert_matches 'sjail: checkpoint: [0-9]+ files'
}
