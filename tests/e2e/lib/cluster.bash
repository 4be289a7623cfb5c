# shellcheck shell=bash
# Helpers for tests on the test cluster. Run a file with `./dev test tests/e2e/NAME.bats`.
#
#	load lib/cluster
#	setup_file() { cluster_start; }
#
#	@test "a job writes to the project" {
#		job=$(alice sbatch --parsable --wrap 'echo hello')
#		wait_job "$job"
#		run alice cat "slurm-$job.out"
#		assert_success
#		assert_output hello
#	}
#
# Each file has its own cluster. This file defines setup, teardown and teardown_file; if you define
# your own, call test_setup, test_teardown and cluster_stop from them.
#
# Clusters
#   cluster_start [OPTION]...   options: `./dev cluster --help`. --no-slurm (login and internet
#                               only) and --no-clients start in a fraction of a second.
#   cluster COMMAND...          restart|stop|start DAEMON [HOST], conf KEY=VALUE, spank none, ...
# Commands: an empty environment, a new session, in $PROJECT for alice and else in the user's home.
#   alice COMMAND...            on login; also bob and root
#   alice_sh TEXT [ARG]...      bash -c TEXT, with $1...; also bob_sh and root_sh
#   on HOST USER COMMAND...     and on_sh HOST USER TEXT [ARG]...
#   CWD=/dir alice ...          start elsewhere. For variables: alice env NAME=VALUE COMMAND
#   spawn HOST USER COMMAND...  in the background; sets $SPAWN_PID (as that host sees it) and
#                               $SPAWN_LOG (stdout and stderr). Then `alice kill -INT $SPAWN_PID`,
#                               and `wait_spawn`, which sets $status and $output as `run` does.
#   serve HOST PORT COMMAND...  a server, as root, until the file ends; waits until it listens.
#                               Its output is in /var/log/serve-PORT.log on that host.
# Files
#   $PROJECT                    a new directory for each test, /home/alice/project-N; or
#                               in $PROJECTS, if the file sets that
#   $SSH_KEY, $SSH_KEY_TEXT     a fake key, /home/alice/.ssh/id_ed25519, and a word in it
#   put PATH [MODE] <<EOF       write a file as alice (relative to $PROJECT), making its directory
#   put_on HOST USER PATH [MODE]
#   site_policy [HOST]... <<EOF write /etc/sjail/policy.json (default: everywhere)
#   user_config <<EOF           write alice's ~/.config/sjail/config.json
#                               A test's site_policy and user_config are undone after it.
#   host_path HOST PATH         a path by which the test's own shell reaches a file there
#   add_host_name ADDRESS NAME...   add to /etc/hosts everywhere
#   task_log JOB prolog|epilog  the cwd and environment that the site's TaskProlog or TaskEpilog got
# Waiting: for $WAIT_TIMEOUT seconds (60). A test ends after $TEST_TIMEOUT (180; export it first).
#   wait_for COMMAND...         until it succeeds, e.g. wait_for alice test -s out
#   wait_job JOB                until it, and any array tasks, have ended
#   wait_job_state JOB STATE    job_state JOB and job_field JOB FIELD print what Slurm has
# Assertions: see assert.bash. Also assert_job_state JOB STATE and assert_no_drained_nodes.
#
# Hosts: login (with slurmctld and slurmdbd), node1, node2 (4 CPUs and gpu:2 each) and internet,
# whose names and addresses are in tests/cluster/etc/hosts. Each has its own /etc, /tmp, /var, /run,
# /dev and /usr/local, and logs in /var/log/slurm. They share /home, /scratch/{alice,bob,lab},
# /opt/sjail (a copy of the build), /opt/probes/bin, /opt/tools/AREA and /opt/tests (tests/).
# Partitions: main, short. Accounts: physics (alice's default), biology (both). QOS: normal, high.

# shellcheck disable=SC2034 # the variables are for the tests
bats_require_minimum_version 1.5.0

SOURCE_DIR=$(cd "${BASH_SOURCE[0]%/*}/../../.." && pwd)
# shellcheck source=tests/cluster/lib/enter.sh
. "$SOURCE_DIR/tests/cluster/lib/enter.sh"
# shellcheck source=tests/e2e/lib/assert.bash
. "$SOURCE_DIR/tests/e2e/lib/assert.bash"

SSH_KEY=/home/alice/.ssh/id_ed25519
SSH_KEY_TEXT=FAKE-KEY-PLANTED-BY-THE-TESTS
SITE_POLICY=/etc/sjail/policy.json
USER_CONFIG=/home/alice/.config/sjail/config.json

cluster() {
	"$SOURCE_DIR/tests/cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"
}

cluster_start() {
	local name=${BATS_TEST_FILENAME##*/}

	export CLUSTER_DIR=$CLUSTERS/${name%.bats}-$$
	cluster up --owner $$ "$@"
	plant_key
}

cluster_stop() {
	[[ -z ${CLUSTER_DIR-} ]] || cluster down
}

# Prints the names of the running hosts.
cluster_hosts() {
	local host

	for host in "$CLUSTER_DIR"/{login,node*,internet}; do
		[[ ! -e $host/pid ]] || echo "${host##*/}"
	done
}

cluster_has_slurm() {
	[[ -e $CLUSTER_DIR/node1/pid ]]
}

host_path() {
	echo "/proc/$(<"$CLUSTER_DIR/$1/pid")/root$2"
}

on() {
	local dir=${CWD-}

	[[ $dir || ${2-} != alice ]] || dir=${PROJECT-}
	# bats collects stderr in a file of root's, which a user could not reopen as /dev/stderr.
	[[ ! -f /dev/stderr ]] || chmod a+rw "/proc/$BASHPID/fd/2"
	CWD=$dir enter "$@"
}

on_sh() { on "$1" "$2" bash -c "$3" bash "${@:4}"; }
alice() { on login alice "$@"; }
bob() { on login bob "$@"; }
root() { on login root "$@"; }
alice_sh() { on_sh login alice "$@"; }
bob_sh() { on_sh login bob "$@"; }
root_sh() { on_sh login root "$@"; }

put_on() {
	on_sh "$1" "$2" 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1" && chmod "$2" -- "$1"' \
		"$3" "${4:-644}"
}

put() { put_on login alice "$@"; }

plant_key() {
	PROJECT='' alice mkdir -p -m 700 "${SSH_KEY%/*}"
	echo "$SSH_KEY_TEXT" | PROJECT='' put "$SSH_KEY" 600
}

# Within a test, notes how to restore file $2 of host $1 afterwards.
restore_after_test() {
	local saved=${BATS_TEST_TMPDIR-}/saved-$1-${2##*/} user=root

	[[ -d ${BATS_TEST_TMPDIR-} && ! -e $saved.path ]] || return 0
	# NFS keeps root out of a home.
	[[ $2 != /home/alice/* || ! -e $CLUSTER_DIR/files ]] || user=alice
	echo "$1 $user $2" >"$saved.path"
	CWD=/ on_sh "$1" $user '[[ ! -e $1 ]] || tar -cP "$1"' "$2" >"$saved"
}

restore_files() {
	local note host user file

	for note in "$BATS_TEST_TMPDIR"/saved-*.path; do
		[[ -e $note ]] || continue
		read -r host user file <"$note"
		CWD=/ on_sh "$host" "$user" 'rm -rf "$1"; [[ ! -s /dev/stdin ]] || tar -xpP' "$file" \
			<"${note%.path}"
	done
}

site_policy() {
	local text host hosts=("$@")

	text=$(cat)
	(($#)) || mapfile -t hosts < <(cluster_hosts)
	for host in "${hosts[@]}"; do
		restore_after_test "$host" "$SITE_POLICY"
		put_on "$host" root "$SITE_POLICY" <<<"$text"
	done
}

user_config() {
	restore_after_test login "$USER_CONFIG"
	put "$USER_CONFIG"
}

add_host_name() {
	local host

	for host in $(cluster_hosts); do
		echo "$*" >>"$(host_path "$host" /etc/hosts)"
	done
}

task_log() {
	cat "$CLUSTER_DIR/shared/task-log/$1.$2"
}

wait_for() {
	local deadline=$((SECONDS + ${WAIT_TIMEOUT:-60} * SLOWNESS)) pause=0.05 said

	until said=$("$@" 2>&1); do
		if ((SECONDS >= deadline)); then
			fail "timed out waiting for: $*" "$said"
			return
		fi
		sleep $pause
		pause=0.2
	done
}

spawn() {
	local host=$1 user=$2 pid_file
	shift 2
	SPAWN_LOG=$(mktemp "${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}/spawn.XXXXXX")
	pid_file=/var/tmp/${SPAWN_LOG##*/}
	# Without the explicit <&0, bash would give a background command /dev/null.
	(
		close_extra_fds
		on "$host" "$user" sh -c 'echo $$ >"$0" && exec "$@"' "$pid_file" "$@"
	) <&0 &>>"$SPAWN_LOG" &
	SPAWN_JOB=$!
	pid_file=$(host_path "$host" "$pid_file")
	wait_for test -s "$pid_file"
	SPAWN_PID=$(<"$pid_file")
	rm "$pid_file"
}

# wait_spawn [JOB LOG]: waits for the latest spawn, or the one with that $SPAWN_JOB and $SPAWN_LOG.
wait_spawn() {
	status=0
	wait "${1:-$SPAWN_JOB}" || status=$?
	output=$(<"${2:-$SPAWN_LOG}")
	mapfile -t lines <<<"$output"
}

is_listening() {
	[[ $(on "$1" root ss -Hlntu "sport = :$2") ]]
}

serve() {
	local host=$1 port=$2 log
	shift 2
	log=$(host_path "$host" "/var/log/serve-$port.log")
	enter "$host" root setsid --fork "$@" </dev/null &>>"$log"
	wait_for is_listening "$host" "$port" || fail "the server said:" "$(<"$log")"
}

job_state() {
	root /usr/bin/squeue --noheader --states=all --jobs="$1" --format=%T | sort -u
}

job_field() {
	root /usr/bin/scontrol show job "$1" | sed -En "s/^(.* )?$2=([^ ]*).*/\\2/p"
}

assert_job_state() {
	assert_equal "$(job_state "$1")" "$2"
}

wait_job_state() {
	wait_for assert_job_state "$@"
}

# Succeeds if no job that matches the squeue options is pending, running or completing.
queue_is_empty() {
	local jobs

	jobs=$(root /usr/bin/squeue --noheader "$@") || return
	[[ -z $jobs ]] || fail "still queued:" "$jobs"
}

# AddressSanitizer reserves terabytes, so such a build runs under no limit on memory.
is_sanitized() { root_sh 'ldd /opt/sjail/bin/sjail | grep -q libasan'; }

# spawns_outside COMMAND...: for wait_for, since Slurm's own PMI2 spawn hangs now and then.
spawns_outside() {
	[[ $(alice timeout -k 2 15 "$@") == *"cmd=spawn_result rc=0"* ]]
}

wait_job() {
	[[ ${1-} =~ ^[0-9] ]] || fail "wait_job: '${1-}' is not a job id" || return
	# Asked for one job alone, squeue fails if Slurm has forgotten it.
	wait_for queue_is_empty --jobs="$1,$1"
}

# Open MPI 5's search for routes warns about the cluster's IPv6 addresses, outside the jail too.
quieten_open_mpi() {
	local host

	! has_open_mpi_4 || return 0
	for host in node1 node2; do
		on $host root tee -a /etc/openmpi/openmpi-mca-params.conf >/dev/null \
			<<<$'\nreachable = weighted'
	done
}

has_open_mpi_4() { [[ $(root mpirun.openmpi --version) == *"(Open MPI) 4."* ]]; }

assert_no_drained_nodes() {
	assert_equal "$(root sinfo --noheader --list-reasons)" ""
}

# Ends what alice and bob run on the hosts given. `kill -1` reaches only that PID namespace.
kill_users() {
	local host user

	for host; do
		for user in alice bob; do
			CWD=/ enter "$host" "$user" bash -c 'kill -KILL -1 2>/dev/null; true' || true
		done
	done
}

# bats cannot end a test that waits on a pipe which some process in the cluster holds open, so
# shortly after its own timeout we end those processes, and if that is not enough, the cluster.
watchdog() {
	local hosts

	trap - DEBUG ERR
	close_extra_fds
	mapfile -t hosts < <(cluster_hosts)
	timeout $((BATS_TEST_TIMEOUT + 2)) tail --pid $$ -f /dev/null && return
	kill_users "${hosts[@]}"
	timeout 90 tail --pid $$ -f /dev/null || cluster down
}

new_project() {
	local dir=${PROJECTS:-/home/alice}/project-$BATS_TEST_NUMBER${1:+-$1}

	CWD=/ alice mkdir "$dir"
	PROJECT=$dir
}

test_setup() {
	(watchdog &>/dev/null </dev/null &)
	new_project ""
}

show_slurm_logs() {
	local host

	root /usr/bin/squeue --states=all | tail -n 8
	for host in login node1 node2; do
		grep -hE 'error|fatal' "$(host_path "$host" /var/log/slurm)"/slurm{,ctl}d.log \
			2>/dev/null | grep -vE 'state (save )?file' | tail -n 6 | sed "s/^/$host: /"
	done
}

# Leaves no job and no process of alice or bob, so that a failed test does not fail the next.
test_teardown() {
	restore_files
	if cluster_has_slurm; then
		[[ ${BATS_TEST_COMPLETED-} ]] || show_slurm_logs || true
		if ! queue_is_empty 2>/dev/null; then
			root_sh 'for user in alice bob; do /usr/bin/scancel --quiet --user=$user; done'
			kill_users login
			wait_for queue_is_empty
		fi
	fi
	kill_users login
}

BATS_TEST_TIMEOUT=$((${TEST_TIMEOUT:-180} * SLOWNESS))

setup() { test_setup; }
teardown() { test_teardown; }
teardown_file() { cluster_stop; }
