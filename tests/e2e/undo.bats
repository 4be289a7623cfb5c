#!/usr/bin/env bats
# Checkpoints, --diff and --undo on one host.
# shellcheck disable=SC2016 # the scripts are for other shells

load lib/cluster

setup_file() { cluster_start --no-slurm; }

state() { alice tree-state.py; }
jailed() { alice sjail -q --checkpoint sh -c "$@"; }
undo() { alice sjail --undo --yes "$@"; }
field() { jq -c "$1" <<<"$output"; }

archive() {
	alice sjail --list-state --json |
		jq -r --arg p "$PROJECT" '.projects[] | select(.project == $p) | .state + "/checkpoints"'
}

stored_kb() { alice du -sk --apparent-size "$(archive)" | cut -f1; }

@test "undo brings back data, uncommitted work and .git, and can itself be undone" {
	alice_sh 'git init -q . && echo one >code && echo data/ >.gitignore && git add . &&
		git -c user.name=A -c user.email=a@example.org commit -qm one &&
		echo two >>code && echo loose >notes && mkdir data && head -c 3M /dev/urandom >data/raw &&
		ln -s data/raw link && chmod 750 data'
	before=$(state)
	run alice sjail --checkpoint sh -c 'rm -rf data notes; git reset -q --hard; git gc -q; echo x >new'
	assert_success
	assert_contains "sjail: checkpoint of"
	refute_contains "not covered"
	after=$(state)

	run alice sjail --diff
	assert_success
	assert_line "  modified code"
	assert_line "  removed  data/raw"
	assert_line "  added    new"
	assert_contains $'--- a/code\n+++ b/code\n@@ -1,2 +1 @@\n one\n-two'

	run alice sjail --undo
	assert_status 125
	assert_line "  removed  notes"
	assert_contains "add --yes"
	assert_equal "$(state)" "$after"

	run --separate-stderr undo --json
	assert_success
	saved=$(jq -r .saved_as <<<"$output")
	assert_equal "$(state)" "$before"
	run undo
	assert_contains "no changes"
	assert_contains "sjail --undo --jail $saved"
	undo --jail "$saved"
	assert_equal "$(state)" "$after"
	run alice sjail --log --event undo
	assert_contains "$saved"
}

@test "at a terminal, undo asks first" {
	put file <<<old
	jailed 'echo new >file'
	run alice_sh 'echo n | script -qec "sjail --undo" /dev/null'
	assert_status 1
	assert_contains "modified file"
	assert_equal "$(alice cat file)" new
	alice_sh 'echo y | script -qec "sjail --undo" /dev/null'
	assert_equal "$(alice cat file)" old
}

@test "paths choose what is shown and put back, also from a subdirectory" {
	alice_sh 'mkdir -p gone/deep sub && echo 1 | tee gone/deep/a gone/deep/b sub/c sub/d'
	jailed 'rm -r gone; echo 2 | tee sub/c sub/d sub/e'
	run --separate-stderr alice sjail --diff --json sub/c
	assert_equal "$(field '[.changes[] | .path, .patch]')" '["sub/c","@@ -1 +1 @@\n-1\n+2\n"]'
	CWD=$PROJECT/sub undo c e ../gone/deep/a
	run alice grep -r . gone sub
	assert_equal "$(sort <<<"$output" | xargs)" "gone/deep/a:1 sub/c:1 sub/d:2"

	run undo nothing
	assert_status 125
	assert_contains "there is no such file"
	run undo /etc/passwd
	assert_contains "is not in the project"
	run alice sjail --undo sub --yes
	assert_contains "put options first"
}

@test "an agent gets a checkpoint unasked, and other commands do not" {
	put file <<<old
	alice sjail true
	run alice sjail --diff
	assert_status 125
	assert_contains "has no checkpoint"
	alice sjail --profile claude --no-checkpoint true
	refute alice test -e "$(archive)"
	alice sjail --profile claude rm file
	alice sjail touch later

	run undo
	assert_status 125
	assert_contains "the latest run"
	id=$(alice sjail --checkpoints --json | jq -r '.checkpoints[0].id')
	undo --jail "${id:0:6}"
	assert_equal "$(alice ls)" file
}

@test "no jail reaches the checkpoints, or takes one" {
	put file <<<old
	jailed true
	alice ls "$(archive)"
	run jailed 'ls "$1"' - "$(archive)"
	assert_contains "No such file"
	run jailed 'sjail --undo --yes'
	assert_contains "does not work inside a jail"
	run jailed 'sjail --checkpoint true'
	assert_status 125
	jailed 'echo "{ \"checkpoint\": { \"mode\": \"never\" } }" >file.json'
	run alice_sh 'mv file.json .sjail.json; sjail --profile claude true'
	assert_status 125
	assert_contains checkpoint.mode
}

@test "undo refuses while a jail runs" {
	put file <<<old
	spawn login alice sjail -q --checkpoint sh -c 'rm file; exec sleep 600'
	wait_for alice test ! -e file
	run undo
	assert_status 125
	assert_contains "sjail --stop"
	run alice sjail --diff
	assert_line "  removed  file"
	alice kill "$SPAWN_PID"
	wait_spawn
	undo
	assert_equal "$(alice cat file)" old
}

@test "random trees come back after random changes" {
	for seed in 1 2 3 4; do
		echo "seed $seed"
		alice tree-churn.py "$seed" 60
		before=$(state)
		alice sjail -q --checkpoint tree-churn.py "$((seed + 1000))" 40
		after=$(state)
		assert test "$before" != "$after"
		saved=$(undo --json | jq -r .saved_as)
		assert_equal "$(state)" "$before"
		undo --jail "$saved"
		assert_equal "$(state)" "$after"
		alice sjail -q --checkpoint tree-churn.py "$((seed + 2000))" 40 --hostile
		undo
		assert_equal "$(state)" "$after"
	done
}

@test "a forged size and mtime hide no change, from --diff or from the next checkpoint" {
	alice_sh 'echo old >file; touch -d 2020-01-01 file; sleep 0.1'
	jailed 'echo bad >file; touch -d 2020-01-01 file'
	run alice sjail --diff
	assert_line "  modified file"
	jailed 'rm file'
	undo
	assert_equal "$(alice cat file)" bad
}

@test "links lead neither capture nor undo out of the project" {
	outside=$PROJECT-outside
	alice_sh 'mkdir "$1" dir && echo theirs | tee "$1/file" "$1/shared" && echo ours | tee dir/file top &&
		ln -s "$2" key && ln "$1/shared" shared' "$outside" "$SSH_KEY"
	before=$(alice tree-state.py "$outside")
	jailed 'rm -r dir top shared; ln -s "$1" dir; ln -s "$1/file" top; ln -s "$2" new' - "$outside" "$SSH_KEY"
	run alice sjail --diff
	assert_line "  replaced dir -> $outside (was a directory)"
	refute_contains "$SSH_KEY_TEXT"
	undo
	assert_equal "$(alice cat dir/file top shared | xargs)" "ours ours theirs"
	assert_equal "$(alice tree-state.py "$outside")" "$before"
	assert alice grep -rq ours "$(archive)"
	refute alice grep -rq "$SSH_KEY_TEXT" "$(archive)"
}

@test "git's attributes and config are not obeyed, and names and lines stay text" {
	alice_sh 'git init -q . && printf "* diff=x filter=x text eol=lf\n" >.gitattributes &&
		git config diff.x.textconv "touch $PWD/ran; cat" && git config filter.x.clean "touch $PWD/ran; cat" &&
		printf "a\r\n" >file && git add file && rm ran'
	before=$(state)
	jailed 'printf "\033]0;title\007\302\233\n" | tee file >"$(printf "a\033[2J\nb")"; ln -s "$(printf "\033[H")" link'
	for report in --diff '--diff --json' '--undo --yes'; do
		run alice_sh "sjail $report"
		assert_success
		refute_matches $'\033|\007|\302\233'
	done
	assert_contains 'a\x1b[2J\x0ab'
	assert_equal "$(state)" "$before"
}

@test "closed modes and deep nesting do not stop an undo" {
	alice_sh 'mkdir -p dir/sub ro && echo old | tee dir/sub/file ro/file && chmod 555 ro'
	before=$(state)
	jailed 'echo new | tee dir/sub/file ro/file; chmod 0 dir/sub/file dir/sub dir
		python3 -c "
import os
for i in range(300): os.mkdir(30 * \"d\"); os.chdir(30 * \"d\")
open(\"leaf\", \"w\")"'
	run alice sjail --diff
	assert_contains "unknown  dir/ (0000, was 0755)"
	assert_contains "(with 300 entries)"
	run alice sjail --undo
	assert_equal "$(alice stat -c %a dir)" 0
	undo
	assert_equal "$(state)" "$before"
}

@test "hidden and read-only paths are neither read nor changed" {
	alice_sh 'echo FAKE-SECRET >secret; mkdir data; echo FAKE-DATA >data/raw; echo plain >file'
	run alice sjail --checkpoint --hide secret --hide later --ro data rm file
	refute_contains "not covered"
	alice_sh 'echo FAKE-NEWER | tee secret later data/raw'
	run alice sjail --diff
	refute_contains FAKE
	undo
	assert_equal "$(alice cat file secret later data/raw | xargs)" "plain FAKE-NEWER FAKE-NEWER FAKE-NEWER"
	refute alice grep -rq FAKE "$(archive)"
}

@test "what a grant opens during a run is undone, or named as not covered" {
	user_config <<<"{ \"filesystem\": { \"ro\": [\"$PROJECT/input\"] } }"
	alice_sh 'mkdir data input "$PWD-out"; echo old >data/raw'
	alice sjail --grant-ro data
	jailed true
	for path in data input "$PROJECT-out"; do
		alice sjail --grant-rw "$path"
	done
	alice sjail --revoke "$PROJECT-out"
	put data/raw <<<new
	run undo
	assert_equal "$(alice cat data/raw)" old
	assert_line "  $PROJECT/input: writable, but outside the checkpoint"
	assert_line "  $PROJECT-out: writable, but outside the checkpoint"
	refute_contains "$PROJECT/data"
}

@test "a checkpoint leaves the access times of files alone" {
	alice_sh 'echo old >file; touch -a -d @1000 file'
	jailed true
	assert_equal "$(alice stat -c %X file)" 1000
}

@test "a large file is named at the start, and is safe from deletion but not from writes" {
	user_config <<<'{ "checkpoint": { "file_mb": 1 } }'
	alice_sh 'for f in deleted written forged; do head -c 2M /dev/urandom >$f; done; mkdir "$PWD-rw"'
	sum=$(alice cksum deleted)
	run alice sjail --checkpoint --rw "$PROJECT-rw" sh -c 'rm deleted; echo more >>written
		touch -r forged /tmp/t; echo x | dd of=forged conv=notrunc status=none; touch -r /tmp/t forged'
	assert_line "  deleted: larger than checkpoint.file_mb; safe from deletion, but not from being overwritten"
	assert_line "  $PROJECT-rw: writable, but outside the checkpoint"
	assert_contains "--ro PATH"
	run undo
	assert_status 1
	assert_contains "modified written [written in place; the old content is lost]"
	assert_contains "unknown  forged"
	assert_equal "$(alice cksum deleted)" "$sum"
}

@test "what the limits leave out is named, and an undo never destroys it" {
	user_config <<<'{ "checkpoint": { "files": 10, "total_mb": 1 } }'
	alice_sh 'mkdir many other && touch many/{1..20} && echo small >other/file &&
		head -c 700K /dev/urandom >one && head -c 700K /dev/urandom >two'
	run jailed 'mv many moved; rm other/file'
	assert_line "  many/: beyond checkpoint.files"
	assert_contains "  two: beyond checkpoint.total_mb"
	refute_contains one:
	run undo
	assert_status 1
	assert_contains "may be the only copy"
	assert_equal "$(alice_sh 'cat other/file; ls moved | wc -l' | xargs)" "small 20"

	user_config <<<'{ "checkpoint": { "seconds": 0 } }'
	run jailed 'touch new'
	assert_line "  ./: beyond checkpoint.seconds"
	run undo
	assert_status 1
	assert_equal "$(alice_sh 'ls moved | wc -l')" 20
}

@test "unchanged content is stored once, and old checkpoints expire" {
	user_config <<<'{ "checkpoint": { "keep": 2 } }'
	alice_sh 'head -c 2M /dev/urandom >big; head -c 500K /dev/urandom >small; cp small twin'
	jailed 'touch *; mv big renamed'
	jailed 'cp renamed copy'
	jailed 'rm *'
	assert test "$(stored_kb)" -lt 2700
	run alice sjail --list-state
	assert_contains $'home\n  checkpoints: 2'
	jailed true
	assert test "$(stored_kb)" -gt 2500
	jailed true
	assert test "$(stored_kb)" -lt 100
}

@test "a project that is no longer used loses its checkpoints in time, or when told" {
	put file <<<old
	jailed true
	alice_sh 'sed -i "s/\"expires\":[0-9]*/\"expires\":1/" "$1"/*.json; mkdir "$PWD-next"
		rm ~/.local/state/sjail/checkpoints-expired' "$(archive)"
	alice sjail -q --checkpoint -C "$PROJECT-next" true
	assert_equal "$(alice find "$(archive)" -type f)" ""

	jailed true
	run alice sjail --remove-checkpoints
	assert_output "removed 1 checkpoints"
	assert_equal "$(alice find "$(archive)" -type f)" ""
	jailed true
	place=$(archive)
	alice sjail --remove-state "$PROJECT"
	refute alice test -e "$place"
}
