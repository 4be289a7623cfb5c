#!/usr/bin/env bats
# Slurm's and munge's sockets, keys and spool stay out of the jail wherever a site keeps them.
# shellcheck disable=SC2016,SC2034,SC2153 # lib/backends.bash reads and sets the variables

load lib/cluster
load lib/backends

RUN=/usr/local/var/run
SOCKET=$RUN/munge/munge.socket.2
CONF=/etc/slurm/slurm.conf

setup_file() {
	cluster_start --munge-prefix --configless --conf SlurmdSpoolDir=/usr/local/spool-%n
	backends_setup_file
	root_sh 'echo kept >"$1/neighbour" && ln -s neighbour "$1/link"' $RUN
}

setup() {
	test_setup
	configure_jail
	restore_after_test login $CONF
}

teardown() {
	root_sh 'for file in /var/tmp/extra-*.pid; do
		[[ ! -e $file ]] || kill "$(<"$file")"; rm -f "$file"; done
		rm -rf /usr/local/site'
	test_teardown
}

add_conf() { root tee -a $CONF >/dev/null; }

# start_munged SOCKET: one more, on login.
start_munged() {
	root mkdir -p "${1%/*}"
	root_sh 'munged --force --socket "$1" --key-file /usr/local/etc/munge/munge.key \
		--pid-file "/var/tmp/extra-$$.pid" --log-file /var/tmp/extra.log \
		--seed-file /var/tmp/extra.seed 2>/dev/null' "$1"
}

assert_no_credential() {
	assert alice munge -n -S "$1" -o /dev/null
	run jail munge -n -S "$1"
	assert_contains "munge: Error"
	refute_contains MUNGE:
}

# assert_stays_closed SOCKET COMMAND...: COMMAND brings the socket up while a jail runs.
assert_stays_closed() {
	alice rm -f ready go
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) sh -c 'touch ready
		until [ -e go ]; do sleep 0.1; done; munge -n -S "$0"' "$1" </dev/null
	wait_for alice test -e ready
	"${@:2}"
	assert alice munge -n -S "$1" -o /dev/null
	alice touch go
	wait_spawn
	assert_contains "munge: Error"
	refute_contains MUNGE:
}

closed_with_neighbours() {
	assert_no_credential $SOCKET
	run -0 jail cat $RUN/neighbour $RUN/link
	assert_output $'kept\nkept'
}

@test "munge under a prefix is out of reach on each backend, and its neighbours stay" {
	on_each_backend closed_with_neighbours
	run -125 jail --ro $RUN/munge true
	assert_contains "Slurm's and munge's own files"
	run -0 alice sjail --explain $SOCKET
	refute_contains --ro
}

closed_in_job() {
	run jail sh -c 'sbatch -Q --wait -o log --wrap "munge -n -S $0
		cat /usr/local/spool-*/conf-cache/slurm.conf; echo ran"; cat log' $SOCKET
	assert_line ran
	assert_contains "munge: Error"
	refute_matches 'MUNGE:|ClusterName'
}

@test "a configless node hides its socket and its spool, and still runs the job's script" {
	run -0 alice srun sh -c 'munge -n -S "$0"; cat /usr/local/spool-*/conf-cache/slurm.conf' $SOCKET
	assert_contains MUNGE:
	assert_contains ClusterName
	on_each_backend closed_in_job
}

restart_as_systemd_does() {
	cluster stop munged login
	root rm -rf $RUN/munge
	cluster start munged login
}

@test "a munged that restarts in a new directory stays out of reach" {
	# firejail is used only with consent to this gap.
	for BACKEND in native bwrap landlock; do
		assert_stays_closed $SOCKET restart_as_systemd_does
	done
}

@test "a munged that starts after the jail stays out of reach, though its directory was absent" {
	for BACKEND in native bwrap landlock; do
		put_on login root /etc/slurm/testcluster.conf \
			<<<"AccountingStoragePass=ttl=9,socket=/usr/local/site/$BACKEND/run/auth"
		add_conf <<<'Include %c.conf'
		assert_stays_closed "/usr/local/site/$BACKEND/run/auth" \
			start_munged "/usr/local/site/$BACKEND/run/auth"
	done
}

@test "the socket that was built into the libmunge of Slurm's plugin is found" {
	local prefix=/usr/local/site

	root_sh 'mkdir -p "$1"/lib/slurm && cd "$1/lib" &&
		echo "const char *name(void) { return \"$1/var/door\"; }" |
			gcc -shared -fPIC -x c -o libmunge.so.2 - &&
		gcc -shared -x c -o slurm/auth_munge.so -Wl,-rpath,\$ORIGIN/.. /dev/null' $prefix
	add_conf <<<"PluginDir=$prefix/lib/slurm"
	assert_stays_closed $prefix/var/door start_munged $prefix/var/door
	assert jail test -e $prefix/lib/libmunge.so.2
}

@test "a munged that no file names is found by its socket, also with Slurm turned off" {
	start_munged /usr/local/site/door
	put_on login root /usr/local/site/data <<<kept
	configure_jail '"slurm": { "enabled": false }'
	on_each_backend assert_no_credential /usr/local/site/door
	assert_no_credential $SOCKET
	assert jail test -e /usr/local/site/data
}

@test "keys, included files, saved state and sackd's socket are found through SLURM_CONF" {
	local site=/usr/local/site name
	local hidden=(etc/{slurm.conf,more.conf,slurm.key,slurm.jwks} jwt.key jwks state/job_state)

	for name in "${hidden[@]}" etc/other; do
		put_on login root "$site/$name" <<<'# FAKE'
	done
	put_on login root $site/etc/slurm.conf <<<'include more.conf'
	put_on login root $site/etc/more.conf <<-EOF
		AuthAltParameters=jwt_key=$site/jwt.key,jwks=$site/jwks
		StateSaveLocation=$site/state
	EOF
	for name in "${hidden[@]}"; do
		assert jail test -s "$site/$name"
		refute alice env SLURM_CONF=$site/etc/slurm.conf sjail -q test -s "$site/$name"
	done
	assert alice env SLURM_CONF=$site/etc/slurm.conf sjail -q test -s $site/etc/other
	WRAPPER="env SLURM_SACK_SOCKET=$site/sack/door" \
		assert_stays_closed $site/sack/door start_munged $site/sack/door
}

@test "a SLURM_CONF that a jail could have written is not read" {
	put slurm.conf <<<"AuthInfo=$PROJECT/socket"
	assert alice env "SLURM_CONF=$PROJECT/slurm.conf" sjail -q test -s slurm.conf
}

@test "a writable tree in which the socket may appear is refused" {
	add_conf <<<'AuthInfo=/scratch/lab/auth/socket'
	run -125 jail --rw /scratch/lab true
	assert_contains "/scratch/lab cannot be writable"
	alice mkdir -p /scratch/lab/work
	assert jail --rw /scratch/lab/work touch /scratch/lab/work/file
}

@test "another user's socket with munge's name hides nothing else" {
	put /scratch/lab/data <<<kept
	spawn login bob python3 -c 'import signal, socket
server = socket.socket(socket.AF_UNIX)
server.bind("/scratch/lab/munge.socket.2")
server.listen()
signal.pause()' </dev/null
	wait_for alice test -S /scratch/lab/munge.socket.2
	run -0 jail --rw /scratch/lab cat /scratch/lab/data
	assert_output kept
}

self_test_passes() {
	run alice sjail --backend "$BACKEND" --self-test
	assert_contains "the jail cannot get a credential from $SOCKET"
	assert_contains "the jail can connect to a socket of its own"
	assert_success
}

@test "--self-test asks munge for a credential, in a jail and in a job" {
	on_each_backend self_test_passes
	run -0 alice sjail --self-test --in-job
	assert_contains "a job cannot get a credential from $SOCKET"
	assert_contains "a job cannot reach any munged"
	assert_contains "a job can connect to a socket of its own"
}

@test "--self-test fails if nothing can connect at all" {
	configure_jail '"seccomp": { "deny": ["connect"] }'
	run -1 jail --self-test
	assert_contains "the jail cannot connect to a socket of its own"
}

@test "--self-test fails if Slurm names a socket that the jail can use" {
	local bin=/usr/local/site/bin

	# Neither its name nor a lock file gives this one away.
	start_munged /usr/local/site/door
	root rm /usr/local/site/door.lock
	put_on login root $bin/sbatch 755 <<<'#!/bin/sh'
	put_on login root $bin/scontrol 755 <<-'EOF'
		#!/bin/sh
		echo 'AuthInfo                = socket=/usr/local/site/door'
	EOF
	configure_jail "\"slurm\": { \"bindir\": \"$bin\" }"
	run -1 jail --self-test
	assert_contains "the jail can get a credential from /usr/local/site/door"
}

@test "--self-test fails if Slurm works and yet no socket gives a credential" {
	local bin=/usr/local/site/bin

	put_on login root $bin/sbatch 755 <<<'#!/bin/sh'
	put_on login root $bin/scontrol 755 <<<$'#!/bin/sh\necho "AuthType = auth/munge"'
	configure_jail "\"slurm\": { \"bindir\": \"$bin\" }"
	cluster stop munged login
	run jail --self-test
	cluster start munged login
	assert_status 1
	assert_contains "from no socket that sjail has found"
}

@test "the slurm.conf that was built into a prefix's libslurm is read" {
	local prefix=/usr/local/site

	put_on login root $prefix/conf/slurm.conf <<<"AuthInfo=$prefix/var/door"
	root_sh 'cd "$1" && mkdir -p bin lib/slurm &&
		echo "const char *name(void) { return \"$1/conf/slurm.conf\"; }" |
			gcc -shared -fPIC -x c -o lib/slurm/libslurmfull.so - &&
		echo "int main(void) { return 0; }" | gcc -x c -o bin/sbatch - \
			-Wl,--no-as-needed,-rpath,"$1/lib/slurm" -Llib/slurm -lslurmfull' $prefix
	configure_jail "\"slurm\": { \"bindir\": \"$prefix/bin\" }"
	assert_stays_closed $prefix/var/door start_munged $prefix/var/door
}

@test "another user's listener that becomes a link hides nothing, and stops no start" {
	put /scratch/lab/shown/data <<<kept
	bob mkdir /scratch/lab/bob
	spawn login bob python3 -c 'import os, socket
os.chdir("/scratch/lab/bob")
server = socket.socket(socket.AF_UNIX)
server.bind("/scratch/lab/bob/munge.s")
server.listen()
os.rename("munge.s", "socket")
open("ready", "w").close()
while True:
    os.link("socket", "next")
    os.rename("next", "munge.s")
    os.symlink("/scratch/lab/shown", "next")
    os.rename("next", "munge.s")' </dev/null
	wait_for alice test -e /scratch/lab/bob/ready
	for _ in {1..10}; do
		run -0 jail --ro /scratch/lab cat /scratch/lab/shown/data
		assert_output kept
	done
	bob kill "$SPAWN_PID"
}
