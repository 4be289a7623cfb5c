#!/usr/bin/env bats
# Protected files that a jail creates are renamed before anything outside obeys them.
# shellcheck disable=SC2016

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

# The host's path of the project's private home.
private_home() {
	jail true
	alice_sh 'echo ~/.local/state/sjail/projects/*/home'
}

# plant_inner DIR: shell text that makes a repository whose config runs a command.
plant_inner() {
	echo "git init -q $1; ${GIT[*]} -C $1 commit -q --allow-empty -m x
		git -C $1 config core.fsmonitor 'touch $PROJECT/ran; false'"
}

@test "a gitlink's pointer into the private home is set aside" {
	repository
	run -0 jail_sh "$(plant_inner sub); git update-index --add sub; mv sub/.git ~/g
		echo 'gitdir: $(private_home)/g' >sub/.git"
	assert_contains "  $PROJECT/sub/.git.sjail-aside-"
	assert_git_runs_nothing
	restore_set_aside
	alice git status --short
	alice test -e ran
}

@test "a link into the private home is set aside, also before its end is made" {
	home=$(private_home)
	jail_sh 'mkdir ~/x docs; echo {} >~/x/settings.json; ln -s "$1/x" .claude; ln -s docs .pi.d
		for name in .hg .cursor .github .sl .jj .envrc; do ln -s "$1/later" $name; done' "$home"
	for name in .claude .hg .cursor .github .sl .jj .envrc; do
		refute alice test -L $name
		alice_sh 'test -L "$1".sjail-aside-*' $name
	done
	alice test -L .pi.d -a -f "$home/x/settings.json"
}

@test "a remote that leads back to what the jail writes is set aside" {
	local url n=0

	for url in localhost:@/evil.git ssh://login@/evil.git ssh://login:22/~/%/evil.git \
		login:%/evil.git 'alice@login:~alice/%/evil.git' /proc/self/cwd; do
		new_project "url$((n++))"
		url=${url/@\//$PROJECT/}
		run jail_sh 'git init -q; git remote add origin "$1"' "${url/\%/${PROJECT##*/}}"
		assert_contains "  $PROJECT/.git/config.sjail-aside-"
	done
	new_project name
	run jail_sh 'git init -q; git config "remote.$PWD/evil.git.url" https://example.org/a
		git config branch.main.remote "$PWD/evil.git"'
	assert_contains "  $PROJECT/.git/config.sjail-aside-"
	new_project plain
	run -0 jail_sh 'git init -q; git remote add a "git@example.org:${PWD##*/}/b.git"
		git remote add b ssh://example.org/srv/b.git; git config branch.main.remote a'
	refute_contains "set aside"
}

@test "the user's own clone and scripts stay when they come to be listed" {
	put scripts/pre-commit 755 <<<true
	alice_sh "$(plant_inner vendor/lib)"
	put vendor/lib/.git/hooks/pre-commit 755 <<<true
	run -0 jail_sh 'git init -q; git add -A'
	refute_contains "set aside"
	alice rm -rf .git
	run -0 jail_sh 'git init -q; touch scripts/new; git config core.hooksPath scripts'
	assert_contains "  $PROJECT/.git/config.sjail-aside-"
	alice test -f scripts/pre-commit -a -f vendor/lib/.git/config -a -d vendor/lib/.git/hooks
}

@test "what one jail made and a later one lists is set aside" {
	repository
	jail_sh "$(plant_inner sub)"
	run -0 jail git update-index --add sub
	assert_contains "  $PROJECT/sub/.git/config.sjail-aside-"
	assert_git_runs_nothing
}

@test "neither a closed directory nor decoys switch the sweep off" {
	local decoy n=0

	for decoy in 'mkdir -m 100 .git/modules' 'mkdir -p .git/modules/{1..600}' \
		'printf "160000 $(git rev-parse HEAD)\ta%s\n" {1..600} | git update-index --index-info'; do
		new_project "decoy$((n++))"
		repository
		run jail_sh "$decoy; $(plant_inner sub); git update-index --add sub"
		assert_contains "set aside as"
		assert_git_runs_nothing
	done
}

@test "each version that the user saves from outside is kept, and the message says whose it may be" {
	spawn login alice sjail -q sh -c 'touch ready; until [ -e go ]; do sleep 0.1; done'
	wait_for alice test -e ready
	for text in first second; do
		alice_sh 'mkdir new; echo "$1" >new/settings.json; mv new .vscode' $text
		wait_for alice test ! -e .vscode
	done
	alice touch go
	wait_spawn
	assert_contains "one that you saved from outside meanwhile is among them, unchanged"
	assert_equal "$(alice_sh 'sort .vscode.sjail-aside-*/settings.json')" $'first\nsecond'
}

# holds PID TEXT: is TEXT in the writable memory of that process?
holds() {
	root python3 -c 'import sys
memory = open(f"/proc/{sys.argv[1]}/mem", "rb", 0)
maps = open(f"/proc/{sys.argv[1]}/maps").readlines()
# AddressSanitizer keeps a copy of the environment for itself.
if any("libasan" in line for line in maps):
    maps = [line for line in maps if "[stack]" in line]
for line in maps:
    start, end = (int(n, 16) for n in line.split()[0].split("-"))
    if line.split()[1].startswith("rw") and end - start < 1 << 26:
        memory.seek(start)
        if sys.argv[2].encode() in memory.read(end - start):
            print("held")
            break
else:
    print("absent")' "$@"
}

@test "the watcher holds no secret of the environment, and the jail works while it is stopped" {
	spawn login alice env LAB_TOKEN=0123456789abcdef-FAKE-TOKEN sjail -q sh -c 'touch ready
		until [ -e go ]; do sleep 0.1; done; touch went'
	wait_for alice test -e ready
	watcher=$(root pgrep -o -x -P "$SPAWN_PID" sjail)
	wait_for root_sh 'ls -l "/proc/$1/fd" | grep -q inotify' "$watcher"
	assert_equal "$(holds "$SPAWN_PID" FAKE-TOKEN) $(holds "$watcher" FAKE-TOKEN)" "held absent"
	assert_equal "$(holds "$(root pgrep -x -P "$SPAWN_PID" sjail-presence)" FAKE-TOKEN)" absent
	alice kill -STOP "$watcher"
	alice touch go
	wait_for alice test -e went
	alice kill -CONT "$watcher"
	wait_spawn
	assert_success
}

@test "a state whose projects directory is a link still serves, where it holds no home" {
	jail --home tmpfs true
	alice_sh 'cd ~/.local/state/sjail; mv projects /scratch/alice; ln -s /scratch/alice/projects .'
	run -0 jail --home tmpfs sh -c 'echo true >.envrc'
	assert_contains "  $PROJECT/.envrc.sjail-aside-"
}
