#!/usr/bin/env bats
# Homes, the environment, accounts, devices and the state commands.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start --no-slurm; }

FAKE_TOKEN=ghp_FAKEFAKEFAKEFAKEFAKEFAKEFAKEFAKE0000

@test "the private home lasts for one project, and the real one is untouched" {
	jail_sh 'echo kept >~/note'
	assert_equal "$(jail_sh 'cat ~/note')" kept
	refute alice test -e /home/alice/note
	new_project other
	refute jail_sh 'test -e ~/note'
}

@test "a tmpfs home has the dotfiles, and keeps nothing" {
	put /home/alice/.bashrc <<<'echo mine'
	assert_equal "$(jail --home tmpfs bash -c '. ~/.bashrc; echo more >>~/.bashrc; touch ~/new')" mine
	assert_equal "$(jail --home tmpfs bash -c '. ~/.bashrc; test ! -e ~/new')" mine
	assert_absent "$SSH_KEY" sjail -q --home tmpfs
}

@test "--home read shows the real home read-only, without secrets, config or state" {
	put /home/alice/notes <<<notes
	put /scratch/alice/aws/credentials <<<"$FAKE_TOKEN"
	alice ln -s /scratch/alice/aws /home/alice/.aws
	put /home/alice/.netrc <<<"$FAKE_TOKEN"
	put /home/alice/.gitconfig <<<$'[user]\nname = Alice\n[github]\ntoken = '"$FAKE_TOKEN"
	user_config <<<"{ \"env\": { \"set\": { \"A\": \"$FAKE_TOKEN\" } } }"
	jail_sh 'echo "$0" >~/in-private-home' "$FAKE_TOKEN"
	run jail --home read --ro /scratch/alice bash -c 'cat ~/notes; git config user.name
		touch ~/new in-project; grep -Rs -e "$0" -e "$1" ~' "$FAKE_TOKEN" "$SSH_KEY_TEXT"
	assert_output "notes
Alice
touch: cannot touch '/home/alice/new': Read-only file system"
}

@test "the account's secrets stay hidden when HOME names another place" {
	alice mkdir /scratch/alice/home
	assert_absent "$SSH_KEY" env HOME=/scratch/alice/home PYTHONPATH=/home/alice/.ssh sjail -q
	assert_absent "$SSH_KEY" env HOME=/scratch/alice/home sjail -q --ro /home/alice
}

@test "dotfiles are copies: an edit inside lasts until the real file changes" {
	put /scratch/alice/dotfiles/vimrc <<<'set number'
	alice ln -s /scratch/alice/dotfiles/vimrc /home/alice/.vimrc
	put /home/alice/.bashrc <<<'alias hi="echo first"'
	assert_equal "$(jail bash -ic 'hi; cat ~/.vimrc' 2>/dev/null | xargs)" "first set number"
	jail_sh 'sed -i s/first/inside/ ~/.bashrc'
	assert jail grep -q inside /home/alice/.bashrc
	assert alice grep -q first /home/alice/.bashrc
	alice sed -i s/first/second/ /home/alice/.bashrc
	assert jail grep -q second /home/alice/.bashrc
}

@test "filesystem.copy adds a file, and hiding one takes its copy back" {
	put /home/alice/.config/tool/rc <<<setting
	put /home/alice/.bashrc <<<"export T=$FAKE_TOKEN"
	user_config <<<'{ "filesystem": { "copy": ["~/.config/tool/rc"] } }'
	assert_equal "$(jail cat /home/alice/.config/tool/rc)" setting
	assert jail test -e /home/alice/.bashrc
	assert_absent /home/alice/.bashrc sjail -q --hide /home/alice/.bashrc
}

@test ".gitconfig comes without credential helpers, includes, aliases and URL tokens" {
	put /home/alice/.gitconfig <<-END
		[user]
		name = "Alice É"
		[credential]
		helper = store
		[include]
		path = ~/.gitconfig.private
		[alias]
		up = !curl -H "Authorization: x"
		[http "https://example.org"]
		extraHeader = Authorization: Basic eA==
		[url "https://alice:word@example.org/"]
		insteadOf = https://example.org/
		[url "https://mirror.example.org/"]
		insteadOf = https://git.example.org/
	END
	run jail git config --global --list
	assert_output "user.name=Alice É
url.https://mirror.example.org/.insteadof=https://git.example.org/"
	jail git config --global user.email alice@example.org
	refute alice grep -q email /home/alice/.gitconfig
}

@test "links left in the private home lead no later start outside" {
	put /home/alice/.bashrc <<<'# mine'
	put /home/alice/.config/git/ignore <<<'*.o'
	put /scratch/alice/victim/ignore <<<victim
	put /home/alice/tools/bin/tool 755 <<<$'#!/bin/sh\necho tool'
	jail_sh 'cd; rm -r .bashrc .config; ln -s /scratch/alice/victim/ignore .bashrc
		ln -s /scratch/alice/victim .config; ln -s /scratch/alice/victim tools; chmod 0 .'
	run alice env PATH=/home/alice/tools/bin:/usr/bin /opt/sjail/bin/sjail -q \
		bash -c 'tool; cat ~/.bashrc'
	assert_output $'tool\n# mine'
	assert_equal "$(alice_sh 'cd /scratch/alice/victim; ls -A; cat ignore' | xargs)" "ignore victim"
}

@test "a dotfile that an earlier jail turned into a link is not copied" {
	put vimrc <<<'set number'
	alice ln -s "$PROJECT/vimrc" /home/alice/.vimrc
	jail ln -sf "$SSH_KEY" vimrc
	assert alice grep -q "$SSH_KEY_TEXT" /home/alice/.vimrc
	new_project other
	assert_absent /home/alice/.vimrc
}

@test "a symlinked home and project keep both spellings" {
	alice mkdir -p /scratch/alice/real/home/work
	root ln -sfn /scratch/alice/real /users
	CWD=/users/home/work run alice env HOME=/users/home PWD=/users/home/work sjail bash -c \
		'pwd; pwd -P; touch ~/a b; ls /scratch/alice/real/home/{a,work/b} /users/home/work/b'
	assert_success
	assert_line "sjail: can write /users/home/work; your home is hidden; only allowed hosts can be reached"
	assert_line /users/home/work
	assert_line /scratch/alice/real/home/work
	assert_equal "$(alice find /scratch/alice/real/home -maxdepth 2 -type f)" \
		/scratch/alice/real/home/work/b
}

@test "a link in the home to a project or a rule's path works inside" {
	put /scratch/alice/data/file <<<data
	alice mkdir /scratch/alice/work
	alice ln -s /scratch/alice/{work,data} /home/alice
	for home in private tmpfs read; do
		run jail --home $home -C /home/alice/work --ro /home/alice/data bash -c \
			'touch /scratch/alice/work/new; pwd; cat ~/data/file ~/work/new'
		assert_output $'/home/alice/work\ndata'
	done
}

@test "filter drops secrets by name and by value, and passes the rest untouched" {
	run alice env AWS_SECRET_ACCESS_KEY=a SLURM_JWT=a HF_TOKEN=a LC_API_KEY=a DISPLAY=:0 \
		PLAIN="$FAKE_TOKEN" DB=postgres://alice:word@example.org/db TOKENIZERS_PARALLELISM=false \
		LD_LIBRARY_PATH=/opt/lib ODD=$'two\nlines \xff' sjail -q env
	refute_matches 'AWS_SECRET|SLURM_JWT|HF_TOKEN|LC_API_KEY|DISPLAY|PLAIN|DB='
	assert_line TOKENIZERS_PARALLELISM=false
	assert_line LD_LIBRARY_PATH=/opt/lib
	assert_contains $'ODD=two\nlines \xff'
	run alice env HF_TOKEN=dropped-value sjail -q bash -c 'cat /proc/*/environ 2>&1 | tr "\0" "\n"'
	assert_line SJAIL=1
	refute_contains dropped-value
}

@test "git works when a setting in its variables is dropped" {
	run -0 alice env GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_KEY_1=user.name \
		GIT_CONFIG_VALUE_0='Authorization: Basic eA==' GIT_CONFIG_VALUE_1=Alice \
		sjail -q --net none git config --list
	assert_output $'sjail.dropped=true\nuser.name=Alice'
}

@test "-e passes or sets a variable, unless the project drops it" {
	run alice env HF_TOKEN=a sjail -q -e HF_TOKEN --env 'B=x=$y z' -eC= -e SJAIL=0 \
		printenv HF_TOKEN B C SJAIL
	assert_output $'a\nx=$y z\n\n1'
	put .sjail.json <<<'{ "env": { "drop": ["HF_*"] } }'
	run -1 alice env HF_TOKEN=a sjail -q -e HF_TOKEN printenv HF_TOKEN
}

@test "clear passes only the basics and what is listed" {
	user_config <<<'{ "env": { "mode": "clear", "pass": ["KEEP_*"], "set": { "SET": "1" } } }'
	run alice env KEEP_ME=1 OTHER=1 TERM=xterm sjail -q --net none env
	assert_equal "$(cut -d= -f1 <<<"$output" | grep -v '^SJAIL' | sort | xargs)" \
		"HOME KEEP_ME LANG LOGNAME PATH PWD SET SHELL SLURM_CONF TERM USER XDG_RUNTIME_DIR"
}

@test "variables that name an unwritable place for scratch files are unset" {
	alice mkdir /scratch/alice/tmp
	run alice env TMPDIR=/scratch/alice/tmp sjail -q mktemp
	assert_matches '^/tmp/tmp'
	run alice env TMPDIR=/scratch/alice/tmp sjail -q --rw /scratch/alice mktemp
	assert_matches '^/scratch/alice/tmp/tmp'
}

@test "the SSH agent and the host's /tmp are opt-in" {
	local agent=(env SSH_AUTH_SOCK=/tmp/agent.sock sjail -q)

	spawn login alice ssh-agent -D -a /tmp/agent.sock
	wait_for alice test -S /tmp/agent.sock
	run -2 alice "${agent[@]}" env SSH_AUTH_SOCK=/tmp/agent.sock ssh-add -l
	user_config <<<'{ "filesystem": { "ssh_agent": true } }'
	run -1 alice "${agent[@]}" ssh-add -l
	assert_output "The agent has no identities."
	assert_absent /tmp/agent.sock "${agent[@]}"
	user_config <<<'{ "filesystem": { "host_tmp": true, "ssh_agent": true } }'
	run -1 alice "${agent[@]}" bash -c 'touch /tmp/shared; ssh-add -l'
	assert alice test -e /tmp/shared
}

@test "under WSL, Windows drives and interop are absent" {
	put_on login root /mnt/c/Windows/cmd.exe 755 <<<$'#!/bin/sh\necho windows'
	put_on login root /run/WSL/1_interop </dev/null
	local wsl=(env WSL_DISTRO_NAME=Debian WSL_INTEROP=/run/WSL/1_interop
		PATH=/usr/bin:/mnt/c/Windows /opt/sjail/bin/sjail -q)

	assert_absent /mnt/c "${wsl[@]}"
	assert_absent /run/WSL "${wsl[@]}"
	assert_equal "$(alice "${wsl[@]}" printenv PATH WSL_INTEROP)" /run/sjail/bin:/usr/bin
	assert_equal "$(alice env PATH=/mnt/c/Windows /opt/sjail/bin/sjail -q cmd.exe)" windows
}

@test "passwd and group hold only the user and the system" {
	alice getent passwd bob
	run jail getent passwd
	assert_matches $'(^|\n)root:x:0:'
	assert_equal "$(awk -F: '$3 >= 1000 && $3 != 65534 { print $1 }' <<<"$output")" alice
	run jail getent group
	assert_equal "$(awk -F: '$3 >= 1000 && $3 != 65534 || $4 { print $1 }' <<<"$output")" alice
}

@test "a user and group from a directory service have their names" {
	restore_after_test login /etc/nsswitch.conf
	root sed -Ei 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf
	put_on login root /var/lib/extrausers/passwd <<<'carol:x:5001:5002::/tmp/carol:/bin/bash'
	put_on login root /var/lib/extrausers/group <<<'physicists:x:5002:'
	root install -d -o 5001 /tmp/carol /tmp/carol/work
	run root setpriv --reuid 5001 --regid 5002 --clear-groups env -i /opt/sjail/bin/sjail -q \
		-C /tmp/carol/work bash -c 'id -un; id -gn; echo ~carol; grep -c extra /etc/nsswitch.conf'
	assert_output $'carol\nphysicists\n/tmp/carol\n0'
}

@test "group permissions work" {
	bob_sh 'umask 007; mkdir -m 2770 /scratch/lab/shared; cd /scratch/lab/shared; chgrp lab .
		echo from bob >file; (umask 077; echo private >own)'
	run jail -C /scratch/lab/shared bash -c 'cat file own; echo reply >>file; touch new'
	assert_output $'from bob\ncat: own: Permission denied'
	assert_equal "$(bob_sh 'cd /scratch/lab/shared; stat -c %G new; tail -1 file' | xargs)" "lab reply"
}

@test "GPUs and fabrics pass by default, and devices adds more" {
	local known=(nvidia0 nvidia-uvm nvidia-caps/nvidia-cap1 kfd dri/renderD128 infiniband/uverbs0
		hfi1_0 cxi0)

	# Each is /dev/zero under another name.
	root_sh 'cd /dev; for name; do mkdir -p "$(dirname "$name")"; mknod -m 666 "$name" c 1 5; done' \
		"${known[@]}" fpga0 fpga1
	jail_sh 'for name; do exec 3<>"/dev/$name" && head -c1 <&3 >&3 || exit; done' "${known[@]}"
	assert_absent /dev/fpga0
	user_config <<<'{ "filesystem": { "devices": ["/dev/fpga*", "/dev/not-on-this-node"] } }'
	jail_sh 'head -c1 /dev/fpga0 >/dev/fpga1'
	site_policy login <<<'{ "enforce": { "filesystem": { "devices": ["/dev/dri"] } } }'
	user_config <<<'{ "filesystem": { "devices": ["/dev/dri/.*/fpga0"] } }'
	assert_absent /dev/fpga0
	site_policy login <<<'{}'
	user_config <<<'{ "filesystem": { "devices": ["/scratch"] } }'
	run -125 jail true
	assert_contains "is not within /dev"
}

@test "--list-state names each project, its home, and what jails could write" {
	run -0 alice sjail --list-state
	assert_output "no project has any state"
	jail --rw /scratch/alice touch /home/alice/note
	CWD=/home/alice run -0 alice sjail --list-state
	assert_line "$PROJECT"
	assert_line "  /scratch/alice"
	run -0 alice sjail --list-state --json
	assert alice test -e "$(json '.projects[0].home')/note"
	assert_equal "$(json '.written | sort | join(" ")')" "$PROJECT /scratch/alice"
}

@test "--remove-home and --remove-state remove one project's files, and follow no link" {
	local first=$PROJECT

	jail_sh 'cd; mkdir -p a/b; ln -s /home/alice/.ssh a/link; chmod 0 a/b a'
	new_project other
	jail touch /home/alice/note
	run -0 alice sjail --remove-home "$first"
	assert alice test -e "$SSH_KEY"
	refute jail -C "$first" test -e /home/alice/a
	alice rm -r "$first"
	run alice sjail --list-state
	assert_line "$first (gone)"
	run -0 alice sjail --remove-state "$first" --json
	refute alice test -e "$(json .removed)"
	run alice sjail --list-state
	refute_matches "$first"$'( |\n)'
	assert jail test -e /home/alice/note
	run -125 alice sjail --remove-home "$first"
	assert_contains "has no private home"
}

@test "the state of a running jail is not removed" {
	spawn login alice sjail -q sh -c 'touch ready; exec sleep infinity'
	wait_for alice test -e ready
	run -125 alice sjail --remove-home .
	assert_line "sjail: a jail of $PROJECT is running"
	run -125 alice sjail --remove-state .
	alice kill "$SPAWN_PID"
	wait_spawn
	alice sjail --remove-state .
}
