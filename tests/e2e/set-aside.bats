#!/usr/bin/env bats
# Protected files that a jail creates are renamed before anything outside obeys them.

load lib/daily

setup_file() { cluster_start; }

GIT=(git -c user.name=a -c user.email=a@example.org)
# Gives git a config that runs a command at each `git status`.
PLANT='git init -q --bare other; git -C other config core.bare false
	git -C other config core.fsmonitor "touch $PWD/ran; false"; echo ../other >.git/commondir'

repository() {
	alice git init -q
	alice "${GIT[@]}" commit -q --allow-empty -m first
}

assert_git_runs_nothing() {
	alice git status --short
	refute alice test -e ran
}

@test "a planted commondir is set aside, and would have run its command" {
	repository
	run -0 jail_sh "$PLANT"
	assert_line "  created $PROJECT/.git/commondir"
	assert_matches "set aside as:"$'\n'"  $PROJECT/.git/commondir.sjail-aside-"
	assert_contains "will then run outside the jail"
	assert_git_runs_nothing
	run alice sjail --log
	assert_contains set-aside
	alice_sh 'mv .git/commondir.sjail-aside-* .git/commondir; git status --short'
	alice test -e ran
}

@test "it happens while the jail runs, in a new directory and in a closed one too" {
	repository
	spawn login alice sjail -q sh -c "until [ -e go ]; do sleep 0.1; done; $PLANT; chmod a-w .git
		mkdir .claude; echo {} >.claude/settings.json; exec sleep infinity"
	alice touch go
	wait_for alice_sh 'ls .git/commondir.sjail-aside-* .claude/settings.json.sjail-aside-*'
	assert_git_runs_nothing
	alice chmod u+w .git
}

@test "it happens when sjail is killed" {
	spawn login alice sjail -q sh -c 'echo true >.envrc; touch made; exec sleep infinity'
	wait_for alice test -e made
	alice kill -KILL "$SPAWN_PID"
	wait_for alice_sh '! pgrep -u alice -x sjail'
	refute alice test -e .envrc
	run jail true
	assert_contains "  $PROJECT/.envrc.sjail-aside-"
}

@test "what a job plants as its last act is set aside, and reported at the next start" {
	repository
	job=$(jail sbatch --parsable --hold --wrap "$PLANT")
	put .envrc <<<'# mine'
	root scontrol release "$job"
	wait_job "$job"
	assert_git_runs_nothing
	run jail true
	assert_contains "  $PROJECT/.git/commondir.sjail-aside-"
	alice test -f .envrc
}

@test "hooks, configs, pointers and editors' settings are all set aside" {
	jail_sh 'git init -q; git config core.pager "touch ran"; echo true >.git/hooks/pre-commit
		printf "[core] fsmonitor = x\n" >.git/config.worktree
		git init -q inner; git -C inner -c user.name=a -c user.email=a@b commit -q --allow-empty -m x
		git -C inner config alias.st "!touch ran"; git update-index --add inner
		echo true >rc; ln -s rc .envrc; mkdir tasks; echo {} >tasks/tasks.json; mv tasks .vscode'
	for file in .git/{config,config.worktree,hooks} inner/.git/config .envrc .vscode; do
		alice_sh 'ls -d "$1".sjail-aside-*' "$file"
	done
	run alice git -C inner config alias.st
	assert_failure
	refute alice test -e .git/hooks/pre-commit
}

@test "a pointer to a repository beyond the jail is set aside" {
	alice git init -q /scratch/alice/main
	run jail_sh 'echo "gitdir: /scratch/alice/main/.git" >.git'
	assert_contains "  $PROJECT/.git.sjail-aside-"
}

@test "what git init, clone and worktree leave stays" {
	alice git init -q /scratch/alice/source
	alice "${GIT[@]}" -C /scratch/alice/source commit -q --allow-empty -m first
	run -0 jail --ro /scratch/alice/source sh -ec 'git clone -q /scratch/alice/source .
		git config user.name "A B"; git remote add hub git@example.org:a/b.git
		git worktree add -q tree'
	refute_contains "set aside"
	assert_equal "$(alice find . -name '*sjail-aside*')" ""
	assert_equal "$(alice git -C tree config user.name)" "A B"
}

@test "a jail cannot have a hidden or read-only path renamed from under its rule" {
	put data/secret/key <<<FAKE
	put kept/file <<<mine
	run jail --hide data/secret --ro kept sh -c 'git init -q
		printf "[core]\nhooksPath = data\nhooksPath = kept\n" >>.git/config'
	assert_contains "$PROJECT/.git/config.sjail-aside-"
	alice test -f data/secret/key -a -f kept/file
}
