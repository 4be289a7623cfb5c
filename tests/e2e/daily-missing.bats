#!/usr/bin/env bats
# What the user's set-up points to and the jail lacks, and writes that land in the private home.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start; }

NOTICE='your set-up points to these, which the jail lacks'

# typed TEXT COMMAND-LINE: runs it on a terminal, at which TEXT is typed.
typed() { alice_sh 'printf "$1" | TERM=dumb timeout 30 script -qec "$2" /dev/null' "$@"; }

installation() {
	alice mkdir -p "$1/conda-meta"
	put "$1/bin/tool" 755 <<<$'#!/bin/sh\necho tool ran'
	put "$1/etc/profile.d/conda.sh" <<<"PATH=$1/bin:\$PATH"
}

@test "a start names links and scratch once, and one command adds them" {
	local env=(env SCRATCH=/scratch/alice)

	put /scratch/lab/set/input <<<42
	alice ln -s /scratch/lab/set data
	alice ln -s /usr/bin/env present
	run -0 alice "${env[@]}" sjail -q true
	assert_output ''
	run -1 alice "${env[@]}" sjail cat data/input
	assert_contains "$NOTICE:
  /scratch/alice (\$SCRATCH)
  /scratch/lab/set (the link data)
  fix: to see and add them for this project, run outside: sjail --grant-missing"
	run -0 alice "${env[@]}" sjail true
	refute_contains "$NOTICE"
	run -0 alice "${env[@]}" sjail --grant-missing --json
	assert_equal "$(json '.missing | map(.path + " " + .offer) | join(", ")')" \
		'/scratch/alice rw, /scratch/lab/set ro'
	assert_absent /scratch/lab/set
	run -0 alice "${env[@]}" sjail --grant-missing
	run -0 alice "${env[@]}" sjail -q sbatch -Q --wait --wrap 'cat data/input >$SCRATCH/out; ! touch data/x'
	assert_equal "$(alice cat /scratch/alice/out)" 42
	run -0 alice "${env[@]}" sjail --grant-missing
	assert_contains 'found nothing'
}

@test "scratch that holds the state is not offered, and the notice says what to do" {
	user_config <<<'{ "state_dir": "/scratch/alice/.sjail" }'
	run -0 alice env SCRATCH=/scratch/alice sjail true
	assert_contains 'add a directory in it with sjail --grant-rw DIR'
	refute_contains --grant-missing
}

@test "a link works by way of the user's own links, and from deep in the project" {
	put /scratch/alice/set/input <<<42
	alice ln -s /scratch/alice /home/alice/scratch
	alice mkdir -p a/b
	alice ln -s ../../../scratch/set a/b/data
	run -1 alice sjail --grant-missing
	assert_contains '/scratch/alice/set (the link a/b/data)'
	assert_contains 'you have not been shown this place before'
	assert_absent /scratch/alice/set
	run -0 alice sjail --grant-missing
	run -0 jail cat a/b/data/input
	assert_output 42
}

@test "a link that a jail made needs an answer of its own, and secrets are never offered" {
	put /home/alice/thesis/draft <<<private
	put /home/alice/.hidden/file <<<private
	put /home/alice/notes.sh <<<'export LAB_TOKEN=abc'
	alice ln -s /home/alice/.ssh /scratch/alice/innocent
	jail_sh 'ln -s ~/thesis data; ln -s ~/.ssh a; ln -s ~ b; ln -s /scratch/alice/innocent c
		ln -s ~/.hidden d; ln -s ~/.local/state/sjail e; ln -s /scratch f; ln -s ~/notes.sh g'
	run -0 alice sjail true
	assert_contains '/home/alice/.ssh (the link a): not offered, since it may hold secrets'
	run -0 alice sjail --grant-missing --json
	assert_equal "$(json '.missing | length')" 8
	assert_equal "$(json '.missing[] | select(.offer != "none") | .path')" /home/alice/thesis
	run -1 alice sjail --grant-missing
	assert_contains 'not added: a jail may have chosen this'
	run -0 typed '\n' 'sjail --grant-missing'
	assert_absent /home/alice/thesis
	run -0 typed 'y\ny\ny\n' 'sjail --grant-missing'
	assert_contains '/home/alice/thesis (the link data)'
	run -1 jail cat data/draft "$SSH_KEY" d/file g
	assert_equal "$(grep -c 'No such file' <<<"$output") ${lines[0]}" '3 private'
}

@test "a link that is turned after it was shown adds nothing, and its name stays text" {
	alice mkdir /scratch/alice/one $'/scratch/alice/two\e[2J'
	alice ln -s /scratch/alice/one data
	run -0 alice sjail true
	assert_contains /scratch/alice/one
	alice ln -sfn $'/scratch/alice/two\e[2J' data
	run -1 alice sjail --grant-missing
	assert_contains 'two\x1b[2J'
	refute_contains $'\e'
	assert_absent /scratch/alice
}

@test "dropped caches are named; a store is added without its token, a cache of code only if asked" {
	local env=(env HF_HOME=/scratch/alice/hf PIP_CACHE_DIR=/scratch/alice/pip TMPDIR=/tmp)

	put /scratch/alice/hf/token <<<secret
	put /scratch/alice/hf/hub/model <<<weights
	alice mkdir /scratch/alice/pip
	run -0 alice "${env[@]}" sjail true
	assert_contains '/scratch/alice/hf ($HF_HOME, which is unset inside)'
	assert_contains '/scratch/alice/pip ($PIP_CACHE_DIR, which is unset inside)'
	refute_contains TMPDIR
	run -1 alice "${env[@]}" sjail --grant-missing
	assert_contains 'sjail --grant-rw /scratch/alice/pip'
	run alice "${env[@]}" sjail -q sh -c 'echo "[$PIP_CACHE_DIR]"; cat $HF_HOME/hub/model $HF_HOME/token'
	assert_contains $'[]\nweights'
	refute_contains secret
	run -0 typed 'y\n' "${env[*]} sjail --grant-missing"
	run -0 alice "${env[@]}" sjail -q sh -c 'touch $PIP_CACHE_DIR/wheel'
	alice test -e /scratch/alice/pip/wheel
}

@test "what the shell's and git's settings load is named, again after a change" {
	installation /scratch/alice/mc
	put /home/alice/functions.sh <<<'greet() { echo hello; }'
	put /home/alice/.secrets <<<'export A=1'
	put /home/alice/.gitignore <<<'*.o'
	put /home/alice/.gitconfig <<<$'[core]\n\texcludesfile = ~/.gitignore\n[safe]\n\tdirectory = /scratch/lab'
	put /home/alice/.bashrc <<-'EOF'
		. "/scratch/alice/mc/etc/profile.d/conda.sh"
		[ -f ~/absent ] && . ~/absent
		# source /scratch/lab
		alias lab='cd /scratch/lab'
		source ~/.secrets
	EOF
	run -0 alice sjail true
	assert_contains '/scratch/alice/mc (named in /home/alice/.bashrc)'
	assert_contains '/home/alice/.gitignore (named in'
	assert_contains '.secrets (named in /home/alice/.bashrc): not offered'
	refute_matches 'absent|/scratch/lab'
	alice_sh 'echo "source \$HOME/functions.sh" >>~/.bashrc'
	run -0 alice sjail true
	assert_contains "$NOTICE:"$'\n  /home/alice/functions.sh (named in /home/alice/.bashrc)\n  fix'
	run -0 alice sjail --grant-missing
	run -0 jail_sh '. ~/.bashrc; greet; tool; cat ~/.gitignore'
	assert_contains $'.secrets: No such file or directory\nhello\ntool ran\n*.o'
}

@test "software that only a job script names is mapped if it is in a usual place, else named" {
	installation /home/alice/miniforge3
	installation /home/alice/sw/env
	put /home/alice/anaconda3/private <<<'no installation'
	put job.sh <<-'EOF'
		#!/bin/bash -e
		#SBATCH -o log
		source ~/miniforge3/etc/profile.d/conda.sh
		tool | sed 's/tool/first/' | awk '/first/' >/dev/stdout
		"$HOME"/sw/env/bin/tool
	EOF
	run -127 alice sjail sbatch -Q --wait job.sh
	assert_contains "$NOTICE:"$'\n  /home/alice/sw/env (named in job.sh)\n  fix'
	run -0 alice cat log
	assert_contains 'the script names /home/alice/sw/env/bin/tool, which the jail lacks'
	run -0 alice sjail --grant-missing
	run -0 jail sbatch -Q --wait job.sh
	assert_equal "$(alice cat log)" $'first ran\ntool ran'
	assert_absent /home/alice/anaconda3
	run -1 jail touch /home/alice/miniforge3/x
	user_config <<<'{ "tools": "minimal" }'
	assert_absent /home/alice/miniforge3/bin
}

@test "the user's own programs are not missing, and --explain tells them from the jail's" {
	local env=(env PATH=/home/alice/.local/bin:/opt/sjail/bin:/usr/local/bin:/usr/bin:/bin)

	put /home/alice/.local/bin/tool 755 <<<$'#!/bin/sh\necho tool ran'
	put /home/alice/.bashrc <<<'PATH=~/.local/bin:$PATH'
	alice ln -s /home/alice/.local/bin/tool tool
	run -0 alice "${env[@]}" sjail sh -c './tool && echo new >~/.local/bin/new'
	refute_matches "$NOTICE|wrote these"
	run -0 alice "${env[@]}" sjail --json --explain /home/alice/.local/bin/tool
	assert_equal "$(json .verdict)" ro
	run -0 alice "${env[@]}" sjail --json --explain /home/alice/.local/bin/new
	assert_equal "$(json .verdict) $(alice cat "$(json .real)")" 'private new'
}

@test "the remedies for a link work: that of --ro, and those of --explain inside and outside" {
	local flag

	put /scratch/alice/set/input <<<42
	alice ln -s /scratch/alice /home/alice/scratch
	alice ln -s /home/alice/scratch/set data
	run -125 jail --ro data true
	flag="--ro ${output##*: }"
	assert_equal "$flag" '--ro /home/alice/scratch/set'
	run -0 jail sjail --json --explain data
	assert_equal "$(json .flag)" "$flag"
	assert_equal "$(json .ask)" 'sjail --request /home/alice/scratch/set --reason TEXT'
	run -0 alice sjail --json --ro /scratch/alice/set --explain data
	assert_equal "$(json '.verdict + " " + .flag')" "absent $flag"
	run -0 alice_sh "sjail -q --home tmpfs $flag cat data/input"
	run -0 alice sjail --json --explain data
	alice_sh "$(json .grant)"
	run -0 jail cat data/input
}

@test "a write beside the project is named in the job's log and at exit, and --explain finds it" {
	alice mkdir -p /home/alice/w/proj /home/alice/w/results
	# shellcheck disable=SC2034
	CWD=/home/alice/w/proj
	run -0 alice sjail sbatch -Q --wait -o log --wrap 'mkdir -p ../results; echo 1 >../results/r.csv'
	assert_contains $'in the private home, not in your real one:\n  /home/alice/w/results/r.csv\n'
	run -0 alice cat log
	assert_contains /home/alice/w/results/r.csv
	refute_contains .local/state
	run -0 alice sjail --json --explain ../results/r.csv
	assert_equal "$(json .verdict) $(alice cat "$(json .real)")" 'private 1'
	put /home/alice/notes <<<'leaves a mount point'
	jail --ro /home/alice/notes true
	run -0 alice sjail sh -c 'mkdir -p ~/.cache; touch ~/.cache/x; ln -s ~/.ssh ~/keys'
	refute_contains 'private home'
	run -0 alice sjail sh -c 'echo 2 >>../results/r.csv; touch ~/"$(printf "a\033b")"'
	assert_contains $'\n  /home/alice/a\\x1bb\n  /home/alice/w/results/r.csv\n'
	run -0 alice sjail --json --explain /home/alice/keys/id_ed25519
	assert_equal "$(json .verdict)" absent
	alice sjail --grant-rw /home/alice/w/results
	run -0 alice sjail sh -c 'echo 3 >../results/r.csv'
	refute_contains 'private home'
	assert_equal "$(alice cat ../results/r.csv)" 3
}

@test "the prompt of bash and zsh shows the jail once, whatever the user's files set" {
	local shell

	put /home/alice/.bashrc <<<$'PS1="mine> "\nPROMPT_COMMAND=\'PS1="mine$?> "\''
	put /home/alice/.zshrc <<<'PS1="mine%?> "'
	put /home/alice/.bash_profile <<<'. ~/.bashrc'
	for shell in bash zsh 'bash -l' ''; do
		run -0 typed 'false\nexit 0\n' "sjail -q $shell"
		assert_contains '(sjail) mine0> '
		assert_contains '(sjail) mine1> '
		refute_contains '(sjail) (sjail)'
	done
	run -0 typed 'exit 0\n' bash
	assert_contains 'mine0> '
	refute_contains '(sjail)'
	put /home/alice/.bashrc <<<'PS1="mine> "'
	run -0 typed 'exit 0\n' 'sjail -q --hide /etc/bash.bashrc'
	assert_contains '(sjail) mine> '
}

@test "the prompt and the notice of a stray write hold on a backend that cannot mount" {
	user_config <<<'{ "backend": "landlock", "accept_gaps": ["process-list"] }'
	put /home/alice/.bashrc <<<'PS1="mine> "'
	run -0 typed 'echo 1 >~/out; exit 0\n' sjail
	assert_contains '(sjail) mine> '
	assert_contains 'not in your real one:'$'\r\n''  /home/alice/out'
}

@test "a token that a variable moved to scratch stays hidden, also once the variable is gone" {
	local env=(env XDG_CACHE_HOME=/scratch/alice/cache XDG_DATA_HOME=/scratch/alice/share)
	local tokens=(/scratch/alice/{cache/huggingface/token,share/opencode/auth.json}) file

	for file in "${tokens[@]}" /scratch/lab/hf/{token,hub/model}; do put "$file" <<<"in ${file##*/}"; done
	run alice "${env[@]}" sjail -q --rw /scratch/alice/cache --ro /scratch/alice/share cat "${tokens[@]}"
	refute_matches 'in (token|auth)'
	run -0 alice "${env[@]}" sjail -q --ro /scratch/alice/cache --ro "${tokens[0]}" cat "${tokens[0]}"
	assert_output 'in token'
	alice chmod 0 "${tokens[0]%/*}"
	run -125 alice "${env[@]}" sjail --rw /scratch/alice/cache true
	alice chmod 700 "${tokens[0]%/*}"
	run -0 alice env HF_HOME=/scratch/lab/hf sjail --grant-missing
	run jail cat /scratch/lab/hf/{token,hub/model}
	assert_output 'in model'
}

@test "an installation that holds a credential is not mapped unasked" {
	local conda=/home/alice/mambaforge pair

	installation $conda
	put $conda/.condarc <<<'channels: [conda-forge]'
	jail $conda/bin/tool
	for pair in '.condarc channels: [https://example.org/t/FAKE/lab]' \
		'conda-meta/state {"env_vars": {"LAB_TOKEN": "FAKE"}}' \
		'etc/spack/mirrors.yaml access_pair: [me, FAKE]' 'opt/spack/gpg/private-keys-v1.d/a.key FAKE'; do
		put "$conda/${pair%% *}" <<<"${pair#* }"
		assert_absent $conda/bin/tool
		alice rm "$conda/${pair%% *}"
	done
	alice rm -r $conda
}

@test "a write to a temporary home is named as lost" {
	put /home/alice/shown <<<'leaves a mount point'
	put kept <<<'in the project'
	for backend in native bwrap; do
		run -0 alice sjail --backend $backend --home tmpfs --ro /home/alice/shown sh -c \
			'mkdir ../lost; echo 1 | tee ../lost/r.csv ~/.history; ln -s /scratch/alice ~/away'
		assert_contains $'temporary home, not in your real one:\n  /home/alice/lost/r.csv\n  they are lost'
	done
	run -0 jail --home tmpfs touch ../quiet
	assert_output ''
}
