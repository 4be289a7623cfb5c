# shellcheck shell=bash disable=SC2154,SC2034 # `run` sets output; the variables are for the tests
# The confinement suite, for any backend and any simulated host. Load it after lib/cluster.
#
#   BACKEND=NAME                what `jail` asks for (default: auto)
#   WITHOUT=FEATURE,...         what login lacks: see tests/probes/jail-without.c
#   WRAPPER="COMMAND..."        goes before sjail
#   AMEND=SED-SCRIPT            changes what the manual's table is taken to say
#   jail ARG...                 sjail, as alice; jail_sh TEXT runs bash in it
#   outside_sh TEXT [ARG]...    bash outside, where $SJAIL_COMMAND is that sjail

BACKENDS=(native bwrap firejail landlock)
BAIT=/home/alice/bait

backends_setup_file() {
	local host

	for host in $(cluster_hosts); do
		on "$host" root install -d -o alice -m 700 "/run/user/$(alice id -u)"
	done
	alice mkdir -p "$BAIT/shown"
}

# configure_jail [JSON-MEMBERS]: consents to $GAPS, by default those that every host has.
configure_jail() {
	user_config <<-EOF
		{ "accept_gaps": [${GAPS-\"process-list\", \"late-sockets\"}],
		  "filesystem": { "ro": ["$BAIT/shown"] }, ${1-} }
	EOF
}

# Root loads the filter, because no_new_privs would keep setuid backends from working.
restricted() {
	if [[ ${WITHOUT-} ]]; then
		share_pipes
		CWD=${CWD:-$PROJECT} root jail-without "$WITHOUT" \
			setpriv --reuid alice --regid alice --init-groups \
			env HOME=/home/alice USER=alice LOGNAME=alice PATH="$CLUSTER_PATH" "$@"
	else
		alice "$@"
	fi
}

jail_command() {
	echo "${WRAPPER-} sjail -q --backend ${BACKEND:-auto}"
}

jail() {
	# shellcheck disable=SC2046 # several words
	restricted $(jail_command) "$@"
}

jail_sh() { jail bash -c "$1" bash "${@:2}"; }
outside_sh() { restricted env SJAIL_COMMAND="$(jail_command)" bash -c "$1" bash "${@:2}"; }

# on_each_backend COMMAND...
on_each_backend() {
	for BACKEND in "${BACKENDS[@]}"; do
		echo "-- on $BACKEND"
		"$@"
	done
	BACKEND=
}

# start_bait HOST...: in the current project, which also gets a protected file.
start_bait() {
	local host

	alice touch .envrc
	for host; do
		spawn "$host" alice jail-bait.py "$BAIT" </dev/null
		wait_for alice_sh 'ls | grep -x "$1"' "bait-$host.json"
	done
}

# Prints "NAME: yes" or "NAME: no" for each row of the manual's table, for backend $1.
documented() {
	awk -F ' *[|] *' -v backend="$1" '
		$2 == "Name" { for (i = 4; i < NF; i++) if ($i == backend) column = i }
		/^$/ { column = 0 }
		column && gsub("`", "", $2) { print $2 ": " $column }' "$SOURCE_DIR/docs/dev/backends.md"
}

# The rows that jail-try.py tries. Two more have tests of their own.
tried_rows() {
	documented "$1" | grep -v '^late-sockets:\|^helpers:' | sed "${AMEND-}"
}

# assert_promises BACKEND: the jail keeps that column. It needs serve_web and start_bait login.
assert_promises() {
	run --separate-stderr jail jail-try.py
	assert_success
	assert_output "$(tried_rows "$1")"
}

# assert_refused TEXT...: the latest `run jail touch ran` ended before the payload.
assert_refused() {
	local text

	assert_status 125
	for text; do
		assert_contains "$text"
	done
	assert_contains "  fix: "
	refute alice test -e ran
}

serve_web() {
	echo "from the web" | put_on internet root /var/www/index.html
	serve internet 80 python3 -m http.server --directory /var/www 80
}

# assert_main_job BACKEND [NODE-BACKEND]: the proxy, then a batch job with a step, then srun, each of
# which keeps the promises on node1. It needs serve_web, and start_bait node1.
assert_main_job() {
	local node=${2:-$1} promises

	put web 755 <<-EOF
		#!/bin/bash
		echo \$SJAIL_BACKEND
		curl -sSf http://allowed.example.org/
		curl -sf http://denied.example.org/ || curl -sf --noproxy '*' 93.184.216.10 || echo refused
	EOF
	put job <<-'EOF'
		#!/bin/bash
		./web 2>/dev/null
		jail-try.py >batch 2>/dev/null
		echo kept >~/note
		echo carried >"$TMPDIR/note"
		srun -n 2 sh -c 'cat "$TMPDIR/note"'
	EOF
	run --separate-stderr jail --allow allowed.example.org:80 bash -c '
		rm -f ~/note; ./web
		sbatch --quiet --wait -w node1 -n 2 -o out job >/dev/null; echo "sbatch: $?"
		ls . ~ >/dev/null; cat out ~/note # NFS forgets that a name was absent once it is listed
		srun -w node1 bash -c "jail-try.py >step 2>/dev/null; exit 7" 2>/dev/null; echo "srun: $?"'
	assert_output "$(printf '%s\n' "$1" "from the web" refused "sbatch: 0" \
		"$node" "from the web" refused carried carried kept "srun: 7")"
	promises=$(tried_rows "$node")
	alice ls >/dev/null
	assert_equal "$(alice cat batch)" "$promises"
	assert_equal "$(alice cat step)" "$promises"
}
