#!/usr/bin/env bats
# The debs in a fresh Debian root, followed as docs/admin/administration.md says. The tests run
# in order, and change that root: only `./dev packages` should run them.

export TEST_TIMEOUT=1100
load ../e2e/lib/cluster

PACKAGES=$SJAIL_BUILD/packages
SNIPPET=/etc/slurm/plugstack.conf.d/sjail.conf

# The root shares this machine's kernel, whose AppArmor profiles must stay as they are.
setup_file() {
	[[ ! -d /sys/module/apparmor ]] || mount -t tmpfs tmpfs /sys/module/apparmor
}

setup() { :; }
teardown() { :; }

apt_get() {
	DEBIAN_FRONTEND=noninteractive apt-get -y --no-install-recommends \
		-o Dpkg::Options::=--force-unsafe-io "$@"
}

assert_main_job() {
	put job.sh <<-END
		#!/bin/sh
		#SBATCH --nodes=2 --output=job.out --wait
		cat $SSH_KEY
		srun cat $SSH_KEY
		true
	END
	alice sbatch job.sh
	assert_equal "$(alice grep -c "$SSH_KEY_TEXT" job.out)" 3
	alice "$@" job.sh
	run alice cat job.out
	refute_contains "$SSH_KEY_TEXT"
	assert_equal "$(grep -c "$SSH_KEY: No such file" <<<"$output")" 3
}

@test "sjail installs and confines without Slurm" {
	local as_user=(runuser --user developer -- env -C /home/developer/project)

	apt_get install "$PACKAGES"/sjail_*.deb
	refute command -v sbatch
	runuser --user developer -- sh -c 'cd; mkdir project; echo fake >key'
	assert "${as_user[@]}" cat ../key
	run "${as_user[@]}" sjail -q cat ../key
	assert_output "cat: ../key: No such file or directory"
}

@test "where AppArmor 4 is installed, the profile is put in place" {
	apt_get install apparmor
	apt_get install --reinstall "$PACKAGES"/sjail_*.deb
	assert grep -q userns /etc/apparmor.d/sjail
}

@test "the Slurm parts install, and run the main job with and without the plugin" {
	local host

	apt_get install "$PACKAGES"/sjail-{slurm,spank}_*.deb
	# shellcheck disable=SC2046 # names of packages
	apt_get install $(grep -vE '^#|ccache|cmocka|git|strace|tmux' "$SOURCE_DIR/tests/deps/base.apt")
	cluster_start --spank none
	new_project ""
	assert_equal "$(alice sh -c 'command -v sjail')" /usr/bin/sjail
	assert_main_job sjail -q sbatch

	# The cluster has an /etc/slurm of its own.
	for host in login node1 node2; do
		cp -P $SNIPPET "$(host_path $host $SNIPPET)"
	done
	user_config <<<'{ "slurm": { "entry": "spank" } }'
	assert_main_job sjail -q sbatch
	assert_main_job sbatch --sjail

	for host in login node1 node2; do
		spawn $host root python3 -c 'import os, socket
os.umask(0)
server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
server.bind("/dev/log")
while True:
    server.recv(1)'
		wait_for on $host root test -S /dev/log
	done
	site_policy </usr/share/sjail/examples/policy.example.json
	assert root sjail --check-config "$SITE_POLICY"
	assert alice sjail --doctor
	assert alice sjail --self-test --in-job
	run alice sjail --net host true
	assert_contains "refused by the site's rule enforce.network.mode"
	cluster_stop
}

@test "removal leaves nothing, and Slurm names no missing plugin" {
	left() { find /etc /usr /var/lib -xdev -name '*sjail*' ! -path '/var/lib/dpkg/*'; }

	assert test -n "$(left)"
	apt_get remove sjail sjail-slurm sjail-spank
	assert_equal "$(left)" ""
	apt_get purge '~c'
	refute dpkg-query --show 'sjail*'
}
