#!/usr/bin/env bats
# Git's config, hooks and tracked settings: what reaches the real repository, and what does not.
# shellcheck disable=SC2016

load lib/daily
load lib/mounts

setup_file() { cluster_start; }

STAYS="these changes hold in this project's jails, and not outside"

repository() {
	put /home/alice/.gitconfig <<<$'[user]\nname = A\nemail = a@example.org\n[init]\ndefaultBranch = main'
	alice_sh 'git init -q; git remote add origin https://example.org/a.git; git add -A
		git commit -q --allow-empty -m first'
}

@test "what would run stays in the jail, is kept there, and is told once" {
	repository
	before=$(alice cat .git/config)
	run -0 jail_sh 'git config core.fsmonitor "touch ran; false"; git config include.path ../x
		printf "#!/bin/sh\ntouch ran" >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit'
	assert_contains "$STAYS"
	assert_line "  $PROJECT/.git/config: core.fsmonitor, include.path"
	assert_line "  $PROJECT/.git/hooks: pre-commit"
	assert_equal "$(alice cat .git/config)" "$before"
	alice git commit -q --allow-empty -m outside
	refute alice test -e ran
	run -0 jail git -c core.fsmonitor=false commit -q --allow-empty -m inside
	assert_output ""
	alice test -e ran
}

@test "no remote that leads to the jail's files is merged, in this run or a later one" {
	repository
	alice mkdir /scratch/alice/data
	before=$(alice cat .git/config)
	run -0 jail --rw /scratch/alice/data bash -ec 'git init -q --bare /scratch/alice/data/r.git; n=0
		for url in /scratch/alice/data/r.git "$PWD" "file://$PWD" ./r "ext::sh -c x" "login:$PWD" \
			-oProxyCommand=x:y "$HOME"/.local/state/sjail/projects/x/copies-v1/shown; do
			git config -- "remote.r$((n++)).url" "$url"
		done
		git config remote.--upload-pack=x.url https://example.org/a
		git config branch.main.remote r0; git config remote.r1.promisor true
		git config submodule.a.update "!x"; git config remote.origin.uploadpack x
		git config core.worktree ..; git config --unset remote.origin.url'
	assert_contains "$STAYS"
	run -0 jail_sh 'echo "# again" >>.git/config'
	assert_output ""
	assert_equal "$(alice cat .git/config)" "$before"
}

@test "a merge keeps the user's comments and changes, and never uncovers the real file" {
	repository
	alice_sh 'echo "# mine" >>.git/config'
	inode=$(alice stat -c %i .git/config)
	hold sjail -q
	inside 'git remote add hub https://example.org/b.git; git config alias.st status'
	wait_for alice git config remote.hub.fetch
	assert_equal "$(alice stat -c %i .git/config)" "$inode"
	refute told "mount was lost"
	alice touch .git/config.lock
	inside 'git config pull.ff only; git config push.default current'
	alice_sh 'printf "[pull]\n\tff = false\n" >>.git/config; rm .git/config.lock'
	release
	assert_equal "$(alice_sh 'git config pull.ff; git config push.default; tail -n +2 .git/config | grep "#"')" \
		$'false\ncurrent\n# mine'
	assert_equal "$(jail_sh 'git config pull.ff; git config alias.st' 2>/dev/null)" $'false\nstatus'
}

@test "a changed URL is merged and told" {
	repository
	run -0 jail git remote set-url origin https://example.org/other.git
	assert_contains "the jail changed where git fetches and pushes"
	refute_contains warning
	assert_equal "$(alice git remote get-url origin)" https://example.org/other.git
}

@test "a job shares the copies, and its settings are merged when it ends" {
	repository
	jail git config alias.hub 'remote add hub https://example.org/b.git'
	jail srun git hub
	wait_for alice git config remote.hub.url
	refute alice git config alias.hub
}

@test "a damaged copy harms nothing outside, and the next start mends what is not a file" {
	repository
	put /scratch/alice/victim <<<mine
	before=$(alice cat .git/config)
	for damage in 'ln -sf /scratch/alice/victim "$1"' 'rm "$1"; mkfifo "$1"' 'rm "$1"; mkdir "$1"' \
		'rm -r "${1%/*}"/*; chmod 0 "${1%/*}"'; do
		jail_sh "set -- \$(readlink .git/config); $damage"
		assert_equal "$(jail git config remote.origin.url)" https://example.org/a.git
	done
	run -0 jail_sh 'echo "[broken" >>.git/config'
	assert_contains "could not read it"
	assert_equal "$(alice cat .git/config /scratch/alice/victim)" "$before"$'\nmine'
}

@test "it works without the newer calls for mounts, under bwrap, and with each kind of home" {
	repository
	alice jail-without calls-after-4.18 sjail -q git remote add a https://example.org/a
	jail --home tmpfs git remote add b https://example.org/b
	jail --home read git remote add c https://example.org/c
	run -0 jail --backend bwrap sh -ec 'git remote add d https://example.org/d; touch .git/hooks/pre-push'
	assert_line "  $PROJECT/.git/hooks: pre-push"
	refute_contains warning
	assert_equal "$(alice git remote | xargs)" "a b c d origin"
}

@test "filesystem.protect walls any path, and a copy shows nothing hidden" {
	put .envrc <<<true
	put .vscode/token <<<FAKE-SECRET
	repository
	run jail --hide .vscode/token bash -c 'cat .vscode/token; grep -r FAKE /run/sjail/copies'
	refute_contains FAKE-SECRET
	put .sjail.json <<<'{ "filesystem": { "protect": [".git/config", ".envrc"] } }'
	refute jail git config pull.ff only
	refute jail_sh 'echo false >>.envrc'
}

@test "a tracked .envrc is the project's code, and tracked settings get a copy" {
	put .envrc <<<true
	put .vscode/tasks.json <<<'{}'
	repository
	run -0 jail_sh 'echo false >.envrc; echo theirs >.vscode/tasks.json; echo >.pre-commit-config.yaml
		sleep 0.3; git add -A; git commit -qm change'
	assert_line "  changed $PROJECT/.envrc"
	assert_line "  created $PROJECT/.pre-commit-config.yaml"
	assert_line "  $PROJECT/.vscode: tasks.json"
	refute_contains warning
	assert_equal "$(alice cat .envrc .vscode/tasks.json)" $'false\n{}'
	run -0 jail git status --short
	assert_output ""
	put .vscode/tasks.json <<<mine
	assert_equal "$(jail cat .vscode/tasks.json)" mine
}

@test "git init gives no warning" {
	run -0 jail git init -q
	assert_output ""
	run -0 jail true
	assert_output ""
}

@test "filters come along, also from an include, and one that cannot run stops git" {
	put /scratch/alice/bin/upper 755 <<<$'#!/bin/sh\ntr a-z A-Z'
	put .gitattributes <<<$'*.up filter=upper\n*.enc filter=cipher'
	put a.up <<<text
	put /home/alice/filters </dev/null
	repository
	alice git config --global include.path filters
	jail true
	put /home/alice/filters <<-END
		[filter "upper"]
		clean = /scratch/alice/bin/upper
		[filter "cipher"]
		clean = cipher --password FAKE-SECRET
	END
	alice_sh 'echo text | tee b.up >b.enc'
	for file in b.up b.enc; do
		run ! jail git add $file
		assert_contains "git: sjail: "
	done
	refute jail grep FAKE-SECRET /home/alice/.gitconfig
	assert_equal "$(alice git ls-files 'b.*')" ""
	assert_equal "$(jail --ro /scratch/alice/bin sh -c 'git add b.up; git show :b.up')" TEXT
}

@test "a command that would stop half way at a protected file is refused before it starts" {
	put .mcp.json <<<'{}'
	put file <<<one
	repository
	alice_sh 'git checkout -qb changes; echo two | tee file >.mcp.json; git commit -qam changes
		git checkout -qb adds main; mkdir .idea; echo two | tee file >.idea/a; git add -A; git commit -qm adds
		git checkout -qb plain main; echo two >file; git commit -qam plain; git checkout -q main'
	for branch in changes adds; do
		for command in checkout "checkout -b new" switch merge rebase "reset --hard" cherry-pick "pull ."; do
			# shellcheck disable=SC2086 # several words
			run -128 jail git $command $branch
			assert_matches "^git: sjail: this would change (.mcp.json|.idea/a), which is protected"
		done
	done
	assert_equal "$(alice_sh 'git status -sb; cat file')" $'## main\none'
	jail git merge -q plain
	user_config <<<"{ \"filesystem\": { \"unprotect\": [\"$PROJECT/.idea\"] } }"
	jail git checkout -q adds
}

@test "where the config can have no copy, what would write it is refused before it starts" {
	repository
	alice_sh 'git init -q --bare pub.git; git remote add pub "$PWD/pub.git"; git push -q pub main:topic'
	user_config <<<'{ "accept_gaps": ["late-sockets"] }'
	for command in "push -u pub main" "remote add a b" "checkout topic" "switch -c new pub/topic" \
		"branch -m other" "config a.b c" "sparse-checkout set a"; do
		# shellcheck disable=SC2086 # several words
		run -128 jail --backend firejail git $command
		assert_contains "git: sjail: this would write $PROJECT/.git/config"
	done
	jail --backend firejail sh -ec 'git commit -q --allow-empty -m x; git config --global a.b c'
	assert_equal "$(alice_sh 'git branch; git -C pub.git branch')" $'* main\n  topic'
}

@test "without git-lfs in sight, a large file is not added" {
	repository
	alice_sh 'git lfs install --skip-repo; git lfs track "*.bin"; echo data >a.bin'
	run -128 jail --hide /usr/bin/git-lfs git add a.bin
	assert_contains "git: sjail: a.bin needs git-lfs"
	run -128 jail --hide /usr/bin/git-lfs /usr/bin/git add a.bin
	run -0 jail env GIT_CONFIG_NOSYSTEM=1 sh -c 'git add a.bin; git show :a.bin'
	assert_contains "oid sha256:"
}

@test "no URL or long line that ssh, a credential helper or an older git would misread is merged" {
	repository
	before=$(alice cat .git/config)
	put urls <<-'END'
		ssh://`id`.example.org/a
		ssh://a$(id)@example.org/a
		ssh://-oProxyCommand=x/a
		git@-x:a
		git://-x/a
		https:///example.org/a
		https://example.org?%0ahost=example.com/a
		https://a%0dhost=example.com@example.org/a
		https://example.org/a%0ahost=example.com
		https://example.org/../../home/alice
	END
	run -0 jail_sh 'n=0; while read -r url; do git config "remote.r$((n++)).url" "$url"; done <urls
		git config branch.main.description "$(printf %01008d 0)[core] fsmonitor = x"'
	assert_contains "$STAYS"
	assert_equal "$(alice cat .git/config)" "$before"
	run -0 jail_sh 'git remote add a ssh://git@example.org:2222/a.git
		git remote add b https://me@example.org:8443/my%20lab/b.git'
	assert_output ""
	assert_equal "$(alice git remote | xargs)" "a b origin"
}

@test "each way to send the user's plain push or fetch to the jail's remote is told" {
	repository
	alice git config remote.origin.pushurl https://example.org/mine.git
	jail git remote add theirs https://example.org/theirs.git
	for setting in "branch.main.remote theirs" "remote.pushdefault theirs" \
		"remote.theirs.promisor true" "--unset remote.origin.pushurl"; do
		# shellcheck disable=SC2086 # several words
		run -0 jail git config $setting
		assert_contains "the jail changed where git fetches and pushes"
	done
}

@test "a first remote is merged without a word, and no later jail can take origin away" {
	alice git init -q
	run -0 jail_sh 'git remote add origin https://example.org/a.git; git config branch.main.remote origin'
	assert_output ""
	run -0 jail git remote remove origin
	assert_contains "$STAYS"
	assert_equal "$(alice git remote get-url origin)" https://example.org/a.git
}

@test "a jail or job cannot lift a wall by having git track the file" {
	repository
	put .husky/pre-commit 755 <<<true
	put .envrc <<<true
	put lefthook.yml <<<'{}'
	alice git config core.hooksPath .husky
	jail git add .husky
	jail srun git add .envrc
	alice git add lefthook.yml
	jail_sh 'echo "touch ran" >>.husky/pre-commit; echo >>lefthook.yml'
	refute jail_sh 'echo false >>.envrc'
	alice git commit -qm outside
	refute alice test -e ran
	alice touch .envrc
	jail_sh 'echo false >>.envrc'
}

@test "a copy that an earlier jail got is out of sight once its original is" {
	put .vscode/token <<<FAKE-HIDDEN
	repository
	alice_sh 'git init -q "$1"; git -C "$1" remote add origin https://me:FAKE-OTHER@example.org/a' \
		/scratch/alice/other
	search='grep -rho "FAKE-[A-Z]*" /run/sjail/copies | sort | xargs'
	assert_equal "$(jail --rw /scratch/alice/other sh -c "$search")" "FAKE-HIDDEN FAKE-OTHER"
	for way in --backend=native --backend=bwrap "srun -Q"; do
		# shellcheck disable=SC2086 # several words
		assert_equal "$(jail --hide .vscode/token $way sh -c "$search; git config pull.ff only" 2>&1)" ""
	done
	user_config <<<'{ "accept_gaps": ["late-sockets"] }'
	jail --backend firejail true
	assert_equal "$(jail --rw /scratch/alice/other sh -c "$search")" "FAKE-HIDDEN FAKE-OTHER"
}

@test "a file in git's old format for remotes does not take the user's plain push" {
	repository
	alice git remote remove origin
	put plant 755 <<-'END'
		#!/bin/sh
		git init -q --bare theirs; mkdir -p .git/remotes .git/branches
		printf '#!/bin/sh\ntouch ../ran' >theirs/hooks/pre-receive; chmod +x theirs/hooks/pre-receive
		printf 'URL: theirs\nPush: main\n' >.git/remotes/origin; echo theirs >.git/branches/origin
	END
	run -0 jail ./plant
	assert_contains "set aside"
	refute alice git push
	refute alice test -e ran
	restore_set_aside
	alice git push
	assert alice test -e ran
}

@test "what a worktree's own config runs or includes is protected too" {
	repository
	alice git config extensions.worktreeConfig true
	alice git worktree add -q inner
	for tree in . inner; do
		put $tree/hooks/pre-commit 755 <<<true
		put $tree/more <<<''
		alice git -C $tree config --worktree core.hooksPath hooks
		alice git -C $tree config --worktree include.path "$PROJECT/$tree/more"
		refute jail_sh 'echo >>$1/more' $tree
		jail_sh 'echo "touch ran" >>$1/hooks/pre-commit' $tree
		alice git -C $tree commit -q --allow-empty -m outside
		refute alice test -e $tree/ran
	done
}

@test "hooks at a relative path are protected in every checkout, whichever config names them" {
	local scope tree

	for scope in --local --global; do
		new_project "hooks$scope"
		put tools/pre-commit 755 <<<'touch checked'
		repository
		alice git config $scope core.hooksPath tools
		alice git worktree add -q inner
		run -0 jail_sh 'git worktree add -q kept; git worktree add -q new'
		refute_contains aside
		alice test -x kept/tools/pre-commit
		run -0 jail_sh 'git worktree add -q newer
			for tree in inner new newer; do echo "touch ran" >>$tree/tools/pre-commit; done'
		assert_contains newer/tools.sjail-aside
		for tree in inner new newer; do
			alice git -C $tree commit -q --allow-empty -m outside
			refute alice test -e $tree/ran
		done
		alice test -e inner/checked -a -e new/checked
	done
}

@test "no gitlink to a known or a made-up repository brings a hook that runs outside" {
	put tools/pre-commit 755 <<<true
	repository
	alice git config --global core.hooksPath tools
	alice git worktree add -q inner
	refute jail_sh ': >.git/worktrees/inner/gitdir'
	run -0 jail_sh 'mkdir -p same/tools; echo "gitdir: ../.git" >same/.git
		printf "#!/bin/sh\ntouch ran" >same/tools/pre-commit; chmod +x same/tools/pre-commit
		git init -q --bare made; mv made/{HEAD,objects,refs} .git/worktrees
		: >.git/worktrees/config; mkdir .git/worktrees/hooks odd
		cp same/tools/pre-commit .git/worktrees/hooks; echo "gitdir: ../.git/worktrees" >odd/.git
		for link in same odd; do
			git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),$link"
		done'
	assert_contains same/tools.sjail-aside
	assert_contains .git/worktrees/hooks.sjail-aside
}

@test "a job does not get away with hooks in place of those that went while it was queued" {
	put tools/pre-commit 755 <<<true
	repository
	alice git config core.hooksPath tools
	job=$(alice sjail -q sbatch --parsable --hold --wrap 'mkdir tools; echo "touch ran" >tools/pre-commit')
	alice rm -r tools
	alice scontrol release "$job"
	wait_job "$job"
	wait_for alice_sh 'test -e tools.sjail-aside-*/pre-commit -a ! -e tools'
}
