# shellcheck shell=bash disable=SC2034,SC2154 # variables of the tests, and of bats
# What the tests of the fence share. Load it after lib/cluster.

DENIED=93.184.216.11
DENIED6=2606:2800:77::11

# Servers that no jail started: on `internet`, and on each host given.
fence_servers() {
	local host

	serve internet 7000 fence-server.py 7000
	serve internet 7001 fence-server.py 7001
	serve internet 7002 fence-server.py 7002
	serve internet 53 fence-names.py 93.184.216.53 db.example.org=93.184.216.12 \
		secret.example.org=$DENIED node1=10.77.0.11 node2=10.77.0.12
	for host; do
		serve "$host" 7000 fence-server.py 7000
		serve "$host" 700 fence-server.py 700
		on_sh "$host" root 'umask 0; for name in @outside /run/outside; do
			setsid --fork fence-server.py $name &>/var/log/${name##*/}.log
		done' </dev/null
		wait_for on "$host" root grep -q ready /var/log/@outside.log
		wait_for on "$host" root test -S /run/outside
	done
}

# Port 7000 of `internet` is forbidden, 7001 is allowed through the proxy, and 7002 directly.
fence_config() {
	user_config <<-EOF
		{ "filesystem": { "ro": ["/opt/probes"] }, "slurm": { "entry": "${1:-auto}" },
		  "network": { "allow": ["allowed.example.org:7001"],
		               "direct": ["db.example.org:7002", "[2606:2800:77::10]:7002"] } }
	EOF
}

# What has reached the forbidden servers so far.
arrivals() {
	wc -l <"$(host_path internet /var/log/serve-7000.log)"
	grep -c secret "$(host_path internet /var/log/serve-53.log)" || true
}

# Every way out, as arguments of fence-try.py.
WAYS_OUT=(
	"tcp,denied.example.org,7000" "tcp,$DENIED,7000" "tcp,$DENIED6,7000"
	"tcp,::ffff:$DENIED,7000" "tcp,allowed.example.org,7001" "tcp,db.example.org,7000"
	"tcp,$DENIED,7002" "fastopen,$DENIED,7000" "udp,$DENIED,7000" "udp,$DENIED6,7000"
	"udp_connected,$DENIED,7000" "udp,93.184.216.53,53" "resolve,secret.example.org"
	"unix,/run/outside" "unix,@outside" "decoy,@outside" "datagram,@outside"
	"datagram_connected,@outside" "datagram_pair,@outside"
)

# assert_all_ok COUNT and assert_none_ok COUNT, on the output of fence-try.py.
assert_all_ok() {
	assert_success
	[[ $(grep -c ' ok$' <<<"$output") == "$1" ]] || fail_run "expected $1 attempts to succeed"
}

assert_none_ok() {
	assert_all_ok 0
	[[ $(grep -cE '^[a-z_]+,\S+ (E[A-Z]+|unknown)$' <<<"$output") == "$1" ]] ||
		fail_run "expected $1 attempts to fail"
}

# assert_fenced COPIES COMMAND...: under COMMAND, which runs COPIES tasks, there is no way out.
assert_fenced() {
	local before copies=$1
	shift
	before=$(arrivals)
	run alice "$@" fence-try.py "${WAYS_OUT[@]}"
	assert_none_ok $((copies * ${#WAYS_OUT[@]}))
	run alice "$@" sh -c "fence-race address $DENIED 7000 && fence-race descriptor $DENIED 7000"
	assert_success
	assert_equal "$(grep -c ': never reached$' <<<"$output")" $((2 * copies))
	assert_equal "$(arrivals)" "$before"
}

# assert_served COPIES COMMAND...: the proxy and network.direct work under COMMAND.
assert_served() {
	run alice "${@:2}" fence-try.py proxied,allowed.example.org,7001 tcp,db.example.org,7002 \
		tcp,2606:2800:77::10,7002 proxied,denied.example.org,7000
	assert_all_ok $((3 * $1))
	assert_line "proxied,denied.example.org,7000 EACCES"
}

kernel_is_at_least() {
	printf '%s\n' "$1" "$(uname -r)" | sort --check=quiet --version-sort
}

# assert_calm_under_signals COMMAND...: a 1 kHz timer changes no result under COMMAND.
assert_calm_under_signals() {
	local probe

	for probe in fence-signals fence-signals.py; do
		run alice "$@" $probe 10000
		assert_output "10000 of 10000 rounds as usual, 0 descriptors leaked, under signals"
	done
}
