#!/usr/bin/env bats
# Version control works inside, and what runs later outside is protected or reported.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start --no-slurm; }

JJ=/opt/tools/jail/bin/jj

# new_repository DIR [OPTION]...
new_repository() {
	put /home/alice/.gitconfig <<<$'[user]\nname = Alice\nemail = alice@example.org\n[init]\ndefaultBranch = main'
	alice_sh 'git init -q "$@" && cd "$1" && echo text >file && git add file && git commit -qm first' "$@"
}

add_submodule() {
	new_repository /scratch/alice/library
	alice git -c protocol.file.allow=always submodule -q add /scratch/alice/library "$1"
	alice git commit -qm submodule
}

# Daily work in the current project, which must give no warning.
assert_git_works() {
	run jail_sh 'set -e; base=$(git rev-parse HEAD); git checkout -qb "topic$1"
		echo a >a; git add a; git commit -qm topic; git checkout -qb "next$1" "$base"
		echo b >b; git add b; git commit -qm next; echo dirty >>file; git stash -q
		git rebase -q "topic$1"; git stash pop -q; git gc -q' "${1-}"
	assert_success
	assert_output ""
	assert_equal "$(alice git log -2 --format=%s | xargs)" "next topic"
}

# assert_protected FILE...: alice can write each outside, but can neither change nor move it inside.
assert_protected() {
	local sums='find "$@" -type f -exec cksum {} +' before

	alice_sh 'for file; do test -w "$file" || exit; done' "$@"
	before=$(alice_sh "$sums" "$@")
	run --separate-stderr jail_sh 'for file; do
		(echo "#" >>"$file" || touch "$file/new") 2>/dev/null
		while [[ $file != . && $file != / ]]; do
			mv "$file" "$file.moved" 2>/dev/null && echo "moved $file"
			file=$(dirname "$file")
		done
	done; echo tried' "$@"
	assert_output tried
	assert_equal "$(alice_sh "$sums" "$@")" "$before"
}

@test "commit, branch, rebase and stash work" {
	new_repository .
	assert_git_works
}

@test "they work in a worktree, which gets the store but not the main checkout" {
	new_repository /scratch/alice/main
	alice git -C /scratch/alice/main worktree add -q "$PROJECT"
	alice git -C /scratch/alice/main worktree add -q ../other
	assert_git_works
	assert_absent /scratch/alice/main/file
	assert_protected .git /scratch/alice/main/.git/{config,hooks,worktrees/"${PROJECT##*/}"/commondir}
	run jail git worktree prune
	alice git -C /scratch/alice/other status
}

@test "a worktree keeps its store when the main checkout is a project too" {
	new_repository /scratch/alice/main
	assert_equal "$(jail -C /scratch/alice/main git worktree add -q inner 2>&1)" ""
	alice git -C /scratch/alice/main worktree add -q "$PROJECT"
	alice sjail -q --self-test
	assert_git_works
	PROJECT=/scratch/alice/main/inner
	jail true
	assert_git_works 2
}

@test "a project that becomes a worktree later keeps its store" {
	jail true
	new_repository /scratch/alice/main
	alice git -C /scratch/alice/main worktree add -q "$PROJECT"
	jail true
	assert_git_works
}

@test "they work in a submodule, from above it and as the project" {
	new_repository .
	add_submodule deps/library
	jail_sh 'git -C deps/library commit -q --allow-empty -m inner && git commit -qam outer'
	assert_protected deps/library/.git .git/modules/deps/library/{config,hooks}
	local top=$PROJECT
	PROJECT=$top/deps/library
	assert_git_works
	assert_absent "$top/file"
}

@test "jj works in a repository and in a workspace" {
	alice_sh 'cd /scratch/alice; "$1" git init main; "$1" -R main workspace add "$2"' $JJ "$PROJECT"
	put /scratch/alice/main/file <<<private
	for dir in "$PROJECT" /scratch/alice/main; do
		run -0 jail --ro $JJ -C "$dir" bash -c 'set -e; echo a >a; "$0" commit -m "$PWD"
			"$0" bookmark create "${PWD##*/}" -r @-; "$0" new "root()"; "$0" rebase -r @ -d "${PWD##*/}"' $JJ
		refute_contains sjail:
	done
	run alice $JJ log -r 'all()' --no-graph -T description
	assert_line "$PROJECT"
	assert_absent /scratch/alice/main/file
	assert_protected .jj/repo /scratch/alice/main/.git/config
}

@test "a planted pointer maps no store that does not point back" {
	new_repository /scratch/alice/main
	alice git -C /scratch/alice/main worktree add -q ../other
	alice $JJ git init /scratch/alice/jj
	for target in main/.git main/.git/worktrees/other; do
		new_project "${target##*/}"
		jail_sh 'echo "gitdir: /scratch/alice/$1" >.git; mkdir .jj
			printf /scratch/alice/jj/.jj/repo >.jj/repo' $target
		restore_set_aside
		assert_absent /scratch/alice sjail
		assert_contains ".git points to /scratch/alice/$target, which is not mapped"
		assert_contains ".jj/repo points to /scratch/alice/jj/.jj/repo, which is not mapped"
	done
}

@test "two jails cannot make both ends of a pointer, even after the state is removed" {
	new_repository /scratch/alice/main
	jail -C /scratch/alice/main bash -c 'mkdir -p .git/worktrees/w; cd .git/worktrees/w
		echo ../.. >commondir; cp ../../HEAD .; echo "$0/.git" >gitdir' "$PROJECT"
	jail_sh 'echo "gitdir: /scratch/alice/main/.git/worktrees/w" >.git'
	restore_set_aside
	assert_absent /scratch/alice/main sjail
	assert_contains "a jail could have made both ends"
	alice sjail --remove-state .
	assert_absent /scratch/alice/main
	alice sjail --trust .
	jail git log
}

@test "hooks and settings are protected, and renaming a parent does not get round it" {
	local files=(.sjail.json .envrc .claude/settings.json .mcp.json .vscode/tasks.json .codex/config.toml)

	new_repository .
	for file in "${files[@]}"; do
		put "$file" <<<'{}'
	done
	assert_protected "${files[@]}" .git/config .git/hooks
	refute jail ln .envrc second-name
	jail touch .claude/notes
}

@test "a further writable tree is protected too, be it a checkout or a bare repository" {
	new_repository /scratch/alice/library
	put /scratch/alice/library/.envrc <<<''
	alice git init -q --bare /scratch/alice/origin
	user_config <<<'{ "filesystem": { "rw": ["/scratch/alice/library", "/scratch/alice/origin"] } }'
	assert_protected /scratch/alice/library/{.envrc,.git/config} /scratch/alice/origin/hooks
	run -0 jail_sh 'cd /scratch/alice/library; git commit -q --allow-empty -m next; git push -q ../origin main'
	assert_output ""
}

@test "what git's config and hooks lead to is protected too" {
	new_repository .
	put tools/hooks/pre-commit <<<''
	put scripts/check <<<''
	put shared.gitconfig <<<''
	alice ln -s ../../scripts/check .git/hooks/pre-push
	alice git config core.hooksPath tools/hooks
	alice git config include.path ../shared.gitconfig
	assert_protected tools/hooks scripts/check shared.gitconfig
}

@test "a repository that the index links to is protected, with each index version and hash" {
	for format in 2:sha1 4:sha1 4:sha256; do
		new_project "${format/:/}"
		new_repository . --object-format="${format#*:}"
		new_repository file.d/inner --object-format="${format#*:}"
		alice git update-index --add --index-version "${format%:*}" file.d/inner
		assert_protected file.d/inner/.git/{config,hooks}
	done
}

@test "filesystem.protect adds a path, the user can lift one, and the project cannot" {
	new_repository .
	put docs/Makefile <<<all:
	user_config <<<"{ \"projects\": { \"$PROJECT\": { \"filesystem\":
		{ \"protect\": [\"docs/Makefile\"], \"unprotect\": [\".git/config\"] } } } }"
	assert_protected docs/Makefile .git/hooks
	run jail git config alias.st status
	assert_success
	assert_output ""
	alice git st
	put .sjail.json <<<'{ "filesystem": { "unprotect": [".git/hooks"] } }'
	run -125 jail true
}

@test "a protected path can be a link, and replacing the link is reported" {
	put env/rc <<<'# mine'
	alice ln -s env/rc .envrc
	alice ln -s /missing .mcp.json
	assert_protected env/rc
	run -0 jail_sh 'rm .envrc; echo "# theirs" >.envrc'
	assert_line "  changed $PROJECT/.envrc"
}

@test "no placeholder is left, and a created file is reported at exit and at the next start" {
	jail true
	assert_equal "$(alice ls -A)" ""
	run -3 --separate-stderr jail_sh 'mkdir .claude; touch .envrc .claude/settings.json other; exit 3'
	assert_stderr_contains "protected files were created or changed while the jail ran:
  created $PROJECT/.claude/settings.json
  created $PROJECT/.envrc
  fix: "
	run jail true
	assert_contains "since sjail last started here:"$'\n'"  created $PROJECT/.claude/settings.json"
	run jail true
	assert_output ""
	put .mcp.json <<<'{}'
	run jail true
	assert_output ""
}

@test "each way to give git a new config is reported" {
	new_repository .
	alice git config core.hooksPath hooks
	run jail_sh 'mkdir hooks; git init -q inner; git -C inner commit -q --allow-empty -m inner
		git -C inner config core.pager x; echo true >hooks/pre-push; echo "[core]pager=x" >config
		git update-index --add inner; echo ../inner/.git >.git/commondir; touch HEAD config'
	for file in hooks inner/.git/config .git/commondir config; do
		assert_line "  created $PROJECT/$file"
	done
}

@test "a pointer that only looks like a worktree's is reported" {
	new_repository .
	jail git worktree add -q inner
	run jail_sh 'git worktree add -q second; record=$PWD/.git/worktrees/second
		git init -q --bare "$record"$'"'\\n'"'x; printf "gitdir: $record\\nx" >second/.git'
	assert_line "  created $PROJECT/second/.git"
}

@test "a file created by a jail that was killed is reported at the next start" {
	spawn login alice sjail -q sh -c 'touch .envrc made; exec sleep infinity'
	wait_for alice test -e made
	alice kill -KILL "$SPAWN_PID"
	wait_spawn
	wait_for alice_sh '! pgrep -u alice -x sjail'
	run jail true
	assert_line "  created $PROJECT/.envrc"
}

@test "decoys past the limit stop the next start" {
	new_repository .
	run jail_sh 'mkdir -p .git/modules/{1..600}'
	assert_contains "cannot protect the repository"
	run -125 jail echo ran
	assert_contains "over 512 submodules"
	user_config <<<"{ \"filesystem\": { \"unprotect\": [\"$PROJECT/.git/modules\"] } }"
	assert_protected .git/config
}
