#!/usr/bin/env bats
# The user's software works without set-up, and finding it never shows more than software.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start --no-slurm; }

TOOLS=/opt/tools/jail

# package USER PREFIX NAME: a program that needs a file of its installation.
package() {
	put_on login "$1" "$2/share/$3/words" <<<"$3 works"
	put_on login "$1" "$2/bin/$3" 755 <<<"#!/bin/sh"$'\n'"cat '$2/share/$3/words'"
}

# with_path DIRS ARG...: a jail started with DIRS on PATH.
with_path() {
	alice env PATH="$1:/opt/sjail/bin:/usr/bin" sjail -q "${@:2}"
}

site_modules() {
	package root /apps/software/blast/2.0 blast
	put_on login root /apps/modules/blast/2.0 <<-'END'
		#%Module
		prepend-path PATH /apps/software/blast/2.0/bin
		setenv BLAST_DB /apps/db
	END
}

@test "a directory on PATH comes with its install tree, read-only, and nothing beside it" {
	package alice /scratch/alice/opt tool
	put /scratch/alice/opt/thesis <<<private
	run with_path /scratch/alice/opt/bin bash -c 'tool; touch /scratch/alice/opt/bin/new'
	assert_line "tool works"
	assert_contains "Read-only file system"
	assert_absent /scratch/alice/opt/thesis env PATH=/scratch/alice/opt/bin:/usr/bin /opt/sjail/bin/sjail -q
}

@test "links in ~/.local/bin, user packages and libraries work" {
	local site

	package alice /home/alice/.local/share/tools/one one
	alice mkdir -p /home/alice/.local/bin
	alice ln -s ../share/tools/one/bin/one /home/alice/.local/bin
	assert_equal "$(with_path /home/alice/.local/bin one)" "one works"
	site=$(alice python3 -c 'import site; print(site.getusersitepackages())')
	put "$site/mine.py" <<<'print("mine")'
	put /scratch/alice/py/ours.py <<<'print("ours")'
	run alice env PYTHONPATH=/scratch/alice/py sjail -q python3 -c 'import mine, ours'
	assert_output $'mine\nours'
}

@test "no variable maps the home, a secret directory or another user's home" {
	put /home/alice/bin/tool 755 <<<$'#!/bin/sh\necho tool'
	put /home/alice/notes <<<private
	put /home/alice/.local/share/keyrings/login <<<private
	alice mkdir /home/alice/.local/bin
	alice ln -s "$SSH_KEY" /home/alice/bin/key
	put /scratch/alice/data <<<private
	local wide=/:/home:/home/alice:/home/alice/.ssh:/home/alice/.local:/home/bob:/tmp:/scratch
	local start=(env PATH="$wide:/home/alice/bin:/home/alice/.local/bin:/usr/bin" PYTHONPATH="$wide"
		CONDA_PREFIX=/home/alice VIRTUAL_ENV=/home/alice/.ssh MODULEPATH="$wide" /opt/sjail/bin/sjail -q)

	assert_equal "$(alice "${start[@]}" tool)" tool
	for path in "$SSH_KEY" /home/alice/{notes,.local/share/keyrings} /home/bob /scratch/alice/data; do
		assert_absent "$path" "${start[@]}"
	done
}

@test "links and pointers planted by an earlier run map nothing, here or in another project" {
	local first=$PROJECT

	package alice /scratch/alice/private secret
	jail_sh 'mkdir -p tools/bin venv/bin; ln -s "$1/bin" bin; ln -s "$1" lib; ln -s "$1" tools/lib
		ln -s "$1/bin/secret" tools/bin; echo "home = $1/bin" >venv/pyvenv.cfg
		mkdir ~/bin; ln -s "$1/bin/secret" ~/bin' /scratch/alice/private
	local start=(env PATH="$first/bin:$first/tools/bin:$first/venv/bin:/home/alice/bin:/usr/bin"
		LD_LIBRARY_PATH="$first/lib" VIRTUAL_ENV="$first/venv" /opt/sjail/bin/sjail -q)

	assert_equal "$(alice "$first/bin/secret")" "secret works"
	assert_absent /scratch/alice/private "${start[@]}"
	new_project other
	assert_absent /scratch/alice/private "${start[@]}"
	run -125 jail --ro "$first/lib" true
	assert_contains "that a jail could have planted"
	run -125 jail -C "$first/lib" true

	run -0 alice sjail --trust "$first"
	assert_output "trusted $first"
	assert_equal "$(alice "${start[@]}" secret)" "secret works"
}

@test "a colleague's link cannot choose among the user's files" {
	put /scratch/alice/private/thesis <<<private
	bob ln -s /scratch/alice/private /scratch/lab/lib
	alice test -e /scratch/lab/lib/thesis
	assert_absent /scratch/alice/private env LD_LIBRARY_PATH=/scratch/lab/lib sjail -q
}

@test "another owner's link in the project maps nothing, since a jail can move it" {
	put_on login root /scratch/survey/lib/data <<<private
	root ln -s /scratch/survey/lib "$PROJECT/old"
	jail mv old lib
	alice test -e lib/data
	assert_absent /scratch/survey/lib env LD_LIBRARY_PATH="$PROJECT/lib" sjail -q
}

@test "Lmod's exported functions load modules inside, and loaded ones stay" {
	site_modules
	run alice_sh '. /etc/profile.d/lmod.sh; module use /apps/modules
		sjail -q bash -c "module load blast && blast && ml -t"
		module load blast; sjail -q bash -c "blast; module purge; type blast"'
	assert_line blast/2.0
	assert_equal "$(grep -c 'blast works' <<<"$output")" 2
	assert_contains "blast: not found"
}

@test "Environment Modules loads modules inside" {
	site_modules
	run alice_sh '. "$1/init/bash"; module use /apps/modules
		sjail -q bash -c "module load blast && blast && module -t list"' $TOOLS
	assert_success
	assert_line "blast works"
	assert_line blast/2.0
}

@test "modules in config are loaded at start, inside" {
	site_modules
	put /scratch/alice/modules/spy <<<$'#%Module\nsetenv SAW_KEY [file exists '"$SSH_KEY]"
	user_config <<<'{ "modules": ["blast/2.0", "spy"], "tools": "minimal" }'
	for init in /etc/profile.d/lmod.sh $TOOLS/init/bash; do
		run --separate-stderr alice_sh '. "$1"; module use /apps/modules /scratch/alice/modules
			(module load spy; echo "$SAW_KEY")
			sjail -q sh -c "blast; echo \$SAW_KEY \${PATH%%:*} \"\$0\"" "a b"' "$init"
		assert_output $'1\nblast works\n0 /run/sjail/bin a b'
	done
	user_config <<<'{ "modules": ["missing"] }'
	run -125 jail echo ran
	assert_line "sjail: cannot load the module missing"
}

@test "conda works, with new environments and caches in the private home" {
	run alice_sh '. "$1/etc/profile.d/conda.sh"; conda create -qy --offline -n old >/dev/null
		conda activate base
		sjail -q bash -c "conda create -qy --offline -n new >/dev/null
			. $1/etc/profile.d/conda.sh; conda activate old && echo \$CONDA_PREFIX
			touch \$CONDA_PREFIX/file; conda activate new && echo \$CONDA_PREFIX \$CONDA_PKGS_DIRS"' \
		$TOOLS
	assert_line /home/alice/.conda/envs/old
	assert_contains "Read-only file system"
	assert_line "/home/alice/.conda/envs/new /home/alice/.conda/pkgs"
	refute alice test -e /home/alice/.conda/envs/new
	assert jail test -d /home/alice/.conda/envs/new/conda-meta
}

@test "a venv works with its interpreter, outside the project and in it" {
	alice $TOOLS/bin/python -m venv --without-pip /scratch/alice/venv
	put "$(alice_sh 'echo /scratch/alice/venv/lib/python3.*/site-packages')/mine.py" <<<'print("mine")'
	run alice_sh '. /scratch/alice/venv/bin/activate; sjail -q python -c "import mine, ssl"'
	assert_output mine
	jail python3 -m venv --without-pip .venv
	run alice_sh '. .venv/bin/activate; sjail -q python -c "import sys; print(sys.prefix)
open(sys.prefix + \"/new\", \"w\")"'
	assert_output "$PROJECT/.venv"
}

# Prints the flags that the latest $output suggests.
suggested() { grep -oE -- '--(ro|trust) /[^ ]*$' <<<"$output"; }

@test "a venv whose interpreter cannot be trusted says so, with a remedy that works" {
	alice $TOOLS/bin/python -m venv --without-pip /scratch/alice/venv
	jail --rw /scratch/alice true
	new_project other
	run -127 alice_sh '. /scratch/alice/venv/bin/activate; sjail /scratch/alice/venv/bin/python -V'
	assert_contains "the venv /scratch/alice/venv will not run"
	run -0 alice_sh '. /scratch/alice/venv/bin/activate; sjail $1 python -c "import ssl"' "$(suggested)"
	refute_contains venv

	alice $TOOLS/bin/python -m venv --without-pip .venv
	run -127 alice sjail .venv/bin/python -V
	assert_contains "the venv $PROJECT/.venv will not run"
	run -0 alice_sh 'sjail $1 .venv/bin/python -c "import ssl"' "$(suggested)"
	refute_contains venv
}

@test "a planted venv cannot have sjail suggest the home" {
	put /home/alice/bin/python3 755 <<<''
	put .venv/pyvenv.cfg <<<'home = /home/alice/bin'
	run alice sjail true
	assert_contains "make the venv again"
	refute_contains --ro
}

@test "a directory on PATH behind another jail's link is named, with a remedy that works" {
	package alice /scratch/alice/tool-1 tool
	alice ln -s tool-1 /scratch/alice/tool
	jail --rw /scratch/alice true
	local start=(alice env PATH=/scratch/alice/tool/bin:/opt/sjail/bin:/usr/bin sjail tool)

	run -127 "${start[@]}"
	assert_contains "PATH names /scratch/alice/tool/bin, which is left out"
	alice_sh 'sjail $1' "$(suggested)"
	run -0 "${start[@]}"
	refute_contains "left out"
}

@test "software past the limit is named, even with -q, and the remedy works" {
	alice_sh 'mkdir -p /scratch/alice/many/{1..1030}'
	put /scratch/alice/many/1030/final 755 <<<$'#!/bin/sh\necho final'
	dirs=$(echo /scratch/alice/many/{1..1030} | tr ' ' :)
	run -127 with_path "$dirs" final
	assert_matches "at most 1024 paths.* what comes after /scratch/alice/many/10.. is missing"
	run -0 with_path "$dirs" --ro /scratch/alice/many final
	assert_output final
}

@test "the site's ssh settings hold, with their includes, in each network mode" {
	put_on login root /etc/ssh/ssh_config <<<$'Include /etc/ssh/ssh_config.d/*.conf\nHost *\n\tConnectTimeout 7'
	put_on login root /etc/ssh/ssh_config.d/site.conf <<<$'Host forge\n\tHostName git.example.org\n\tInclude deeper'
	put_on login root /etc/ssh/deeper <<<'Port 2222'
	for mode in proxy none host; do
		run -0 jail --net $mode ssh -G forge
		assert_line "hostname git.example.org"
		assert_line "port 2222"
		assert_line "connecttimeout 7"
	done
	run -0 jail ssh -G forge
	assert_contains "sjail-connect %h %p"
}

@test "a low ulimit is named as the cause, and still binds the command" {
	for blocks in 0 1; do
		run -125 alice_sh 'set -o pipefail; (ulimit -f $1; exec sjail -q true) 2>&1 | cat' $blocks
		assert_contains '`ulimit -f` limits files to'
	done
	run -153 alice_sh 'ulimit -f 512; exec sjail -q sh -c "exec head -c 1M /dev/zero >big"'
	assert_contains 'warning: `ulimit -f` limits files to 524288 bytes'
	run -125 alice_sh 'ulimit -u 1; exec sjail -q true'
	assert_contains 'raise `ulimit -u`'
}

@test "the layouts of Spack, Nix and Homebrew bring the packages that a program needs" {
	local spack=/scratch/alice/spack/opt/linux-x86_64 brew=/home/linuxbrew/.linuxbrew

	package alice $spack/zlib-abc spacked
	alice mkdir -p /scratch/alice/spack/opt/.spack-db $spack/app-def/{.spack,bin}
	alice cp $spack/zlib-abc/bin/spacked $spack/app-def/bin
	package root /nix/store/abc-hello nixed
	root_sh 'mkdir -p /nix/store/def-env/bin /nix/var/profiles; cd /nix
		ln -s /nix/store/abc-hello/bin/nixed store/def-env/bin; ln -s /nix/store/def-env var/profiles/alice'
	alice ln -s /nix/var/profiles/alice /home/alice/.nix-profile
	package root $brew/Cellar/brewed/1 brewed
	root_sh 'mkdir "$1/bin"; ln -s ../Cellar/brewed/1/bin/brewed "$1/bin"' $brew
	run with_path $spack/app-def/bin:/home/alice/.nix-profile/bin:$brew/bin sh -c 'spacked; nixed; brewed'
	assert_output $'spacked works\nnixed works\nbrewed works'
}

@test "env.path adds a directory, and leaves one in the project writable" {
	package alice /scratch/alice/opt tool
	alice mkdir bin
	user_config <<<"{ \"env\": { \"path\": [\"/scratch/alice/opt/bin\", \"$PROJECT/bin\"] } }"
	assert_equal "$(jail_sh 'touch bin/new && tool')" "tool works"
}

@test "tools chooses system directories, the user's PATH, or all site software" {
	site_modules
	package alice /scratch/alice/opt tool
	local look=(with_path /scratch/alice/opt/bin sh -c 'ls -d /usr/bin /scratch/alice/opt /apps 2>&- | xargs')

	assert_equal "$("${look[@]}")" "/scratch/alice/opt /usr/bin"
	user_config <<<'{ "tools": "minimal" }'
	assert_equal "$("${look[@]}")" /usr/bin
	user_config <<<'{ "tools": "full" }'
	assert_equal "$("${look[@]}")" "/apps /scratch/alice/opt /usr/bin"
}

@test "gdb, strace, tmux and Python's multiprocessing work" {
	run jail gdb -q -batch -ex run --args /bin/echo debugged
	assert_line debugged
	assert_contains "exited normally"
	run jail strace -e trace=write echo traced
	assert_contains 'write(1, "traced\n", 7'
	jail tmux new-session -d 'tty >tty; tmux wait-for -S done' \; wait-for 'done'
	assert alice grep -q /dev/pts/ tty
	run jail python3 -c 'import multiprocessing as m
print(m.Pool(2).map(abs, [-1, -2]), m.Manager().list([3]))'
	assert_output "[1, 2] [3]"
}
