#!/bin/bash
# CONNECT tunnels through a jail's proxy, beside tinyproxy and squid. Each has a list of allowed
# hosts and logs every connection. They take turns, and each figure is the median of the rounds.
# shellcheck disable=SC2016 # the commands expand in the cluster
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/cluster/lib/enter.sh
. "$here/../cluster/lib/enter.sh"

ROUNDS=${ROUNDS:-7}
CLUSTER_DIR=$CLUSTERS/proxy-bench-$$
PROJECT=/home/alice/project
HOST=allowed.example.org
declare -A PORTS=([sjail]=18080 [tinyproxy]=8888 [squid]=3128)

cluster() { "$here/../cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=$PROJECT enter login alice "$@"; }

# start HOST USER PORT COMMAND...
start() {
	enter "$1" "$2" setsid --fork "${@:4}" </dev/null >/dev/null
	enter "$1" root timeout 60 sh -c \
		'until ss -Hlnt "sport = :$0" | grep -q .; do sleep 0.1; done' "$3"
}

start_rivals() {
	alice tee allowed <<<"$HOST"
	alice tee tinyproxy.conf <<-EOF
		Port ${PORTS[tinyproxy]}
		MaxClients 1024
		Filter "$PROJECT/allowed"
		FilterDefaultDeny Yes
		LogFile "$PROJECT/tinyproxy.log"
		LogLevel Connect
	EOF
	alice tee squid.conf <<-EOF
		http_port 127.0.0.1:${PORTS[squid]}
		acl allowed dstdomain -n $HOST
		http_access allow allowed
		http_access deny all
		cache deny all
		access_log stdio:$PROJECT/squid.log
		cache_log /dev/null
		pid_filename none
		pinger_enable off
	EOF
	start login alice "${PORTS[tinyproxy]}" tinyproxy -d -c $PROJECT/tinyproxy.conf
	start login alice "${PORTS[squid]}" /usr/sbin/squid -N -f $PROJECT/squid.conf
}

# load PROXY CLIENTS TUNNELS MIB. A first tunnel starts the jail's proxy, as the others were started.
load() {
	local jail=()

	[[ $1 != sjail ]] || jail=(sjail --quiet --allow "$HOST")
	alice "${jail[@]}" sh -c 'proxy-load $0 $1 1 1 0 >/dev/null && proxy-load $0 "$@"' \
		"${PORTS[$1]}" "$HOST:443" "${@:2}"
}

median() { xargs -n 1 <<<"$1" | sort -g | sed -n "$(((ROUNDS + 1) / 2))p"; }

# row TITLE CLIENTS TUNNELS MIB
row() {
	local -A rates=()
	local round proxy

	for ((round = 0; round < ROUNDS; round++)); do
		for proxy in "${!PORTS[@]}"; do
			rates[$proxy]+=" $(load "$proxy" "${@:2}")"
		done
	done
	awk -v title="$1" -v unit="$(($4 ? $4 : 1))" -v ours="$(median "${rates[sjail]}")" \
		-v tiny="$(median "${rates[tinyproxy]}")" -v squid="$(median "${rates[squid]}")" \
		'BEGIN { printf "%-28s %8.0f %10.0f %8.0f %11.2fx %7.2fx\n", title, ours * unit,
			tiny * unit, squid * unit, ours / tiny, ours / squid }'
}

cluster up --owner $$ --no-clients
trap 'cluster down' EXIT
enter login alice mkdir $PROJECT
start internet root 443 proxy-load serve 443
start_rivals >/dev/null

printf '%-28s %8s %10s %8s %12s %8s\n' "" sjail tinyproxy squid "/ tinyproxy" "/ squid"
row "MiB/s, 1 tunnel" 1 1 1024
row "MiB/s, 8 tunnels" 8 8 128
row "new tunnels/s, 1 client" 1 1000 0
row "new tunnels/s, 8 clients" 8 1000 0
