#!/usr/bin/env bats
# What is hidden within a visible tree stays so on the backends that cannot mount over it.
# shellcheck disable=SC2016,SC2034

load lib/cluster
load lib/backends

setup_file() {
	cluster_start --no-slurm
	backends_setup_file
}

setup() {
	test_setup
	configure_jail
}

check_git_config() {
	run jail --home read bash -c 'cat ~/.gitconfig; git config --list'
	assert_success
	assert_line user.name=Alice
	refute_matches fake-token
}

@test "with the real home, git's config is filtered on every backend" {
	put /home/alice/.gitconfig <<<$'[user]\nname = Alice\n[github]\ntoken = fake-token'
	on_each_backend check_git_config
}

CONNECT='import socket, sys
for path in sys.argv[1:]:
	print(socket.socket(socket.AF_UNIX).connect_ex(path) == 0)'

check_sockets() {
	run jail --home read python3 -c "$CONNECT" /home/alice/{shown,.ssh/control}.socket
	assert_output $'True\nFalse'
}

@test "a socket in a hidden store is out of reach on every backend" {
	spawn login alice python3 -c 'if True:
		import signal, socket, sys
		servers = [socket.create_server(p, family=socket.AF_UNIX) for p in sys.argv[1:]]
		signal.pause()' /home/alice/{shown,.ssh/control}.socket </dev/null
	wait_for alice test -S /home/alice/.ssh/control.socket
	run alice python3 -c "$CONNECT" /home/alice/.ssh/control.socket
	assert_output True
	on_each_backend check_sockets
}

@test "on Landlock, a project's protect rule silences no refusal" {
	BACKEND=landlock
	put /home/alice/.cache/huggingface/token <<<fake-token
	put outer/data/file <<<text
	put .sjail.json <<<'{ "filesystem": { "protect": ["~/.cache/huggingface", "outer"] } }'
	run jail --rw /home/alice/.cache touch ran
	assert_refused "cannot hide /home/alice/.cache/huggingface/token"
	run jail --ro outer/data touch ran
	assert_refused '"read-only"'
}

@test "firejail is refused where it would pass a GPU that policy keeps out" {
	BACKEND=firejail
	root_sh 'mkdir /dev/dri && mknod -m 666 /dev/dri/renderD128 c 1 3'
	run jail ls /dev/dri
	assert_output renderD128
	run jail --hide /dev/dri touch ran
	assert_refused "cannot keep out /dev/dri"
	GAPS='' configure_jail
	site_policy login <<<'{ "accept_gaps": ["late-sockets"], "enforce": { "filesystem": { "devices": [] } } }'
	run jail touch ran
	assert_refused "cannot keep out /dev/dri"
	root rm -r /dev/dri
}
