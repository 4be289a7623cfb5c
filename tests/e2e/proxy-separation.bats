#!/usr/bin/env bats
# The proxy's two processes as they really run. unit/proxy-confinement.c tries the filter itself.

load lib/cluster
load lib/web

SECRET=FAKE-SECRET-1234
PASSWORD=FAKE-PASSWORD-long-enough

setup_file() {
	cluster_start --no-clients
	web_start
}

credential() {
	web_config <<<'"credentials": [ { "host": "api.example.org", "env": "LAB_TOKEN" } ]'
}

pid_of() { alice pgrep -x "$1"; }
holds() { root_sh "memory-holds.py $(pid_of "$1") '$2'"; }

assert_separated() {
	local pid

	pid=$(pid_of sjail-proxy-net)
	assert_equal "$(root_sh "cat /proc/$pid/task/*/status" | grep -E '^(NoNewPrivs|Seccomp):' |
		sort -u | xargs)" "NoNewPrivs: 1 Seccomp: 2"
	assert_equal "$(root_sh "wc -c </proc/$pid/environ")" 0
	assert_equal "$(root_sh "readlink /proc/$pid/fd/*" | sed 's/:.*//' | sort -u | xargs)" \
		"/dev/null socket"
	assert_equal "$(holds sjail-proxy $SECRET) $(holds sjail-proxy-net $SECRET)" "yes no"
	assert_equal "$(holds sjail-proxy 'N PRIVATE KEY') $(holds sjail-proxy-net 'N PRIVATE KEY')" \
		"yes no"
}

@test "a jail's network side is confined, holds no secret, and is replaced when it dies" {
	credential
	spawn login alice env LAB_TOKEN=$SECRET sjail --quiet bash -c '
		curl -sS https://allowed.example.org; touch up; until test -e go; do sleep 0.1; done
		curl -sS -H "Authorization: $LAB_TOKEN" https://api.example.org'
	wait_for alice test -e up
	assert_separated
	alice kill -KILL "$(pid_of sjail-proxy-net)"
	wait_for alice_sh '! pgrep -x sjail-proxy'
	alice touch go
	wait_spawn
	assert_line "hello from api.example.org"
	assert web_saw ".headers.authorization == \"$SECRET\""
	refute alice pgrep -x sjail-proxy-net
}

@test "a proxy that stands alone is separated too, and its network side ends with it" {
	credential
	put ../password <<<$PASSWORD
	spawn login alice env LAB_TOKEN=$SECRET sjail-proxy --listen 127.0.0.1:3128 \
		--token-file /home/alice/password --out /home/alice/separated
	wait_for alice test -s ../separated/env
	run alice curl -sS --proxy 127.0.0.1:3128 http://allowed.example.org
	assert_contains "this proxy needs its password"
	assert_separated
	assert_equal "$(holds sjail-proxy $PASSWORD) $(holds sjail-proxy-net $PASSWORD)" "yes no"
	alice kill -KILL "$(pid_of sjail-proxy)"
	wait_spawn
	wait_for alice_sh '! pgrep -x sjail-proxy-net'
}
