#!/usr/bin/env bats
# The proxy of a jail on the login node: rules, denials, grants, the audit log, and limits.

load lib/cluster
load lib/web

setup_file() {
	cluster_start --no-clients
	web_start
	put_on internet root /etc/tinyproxy.conf <<-EOF
		Port 3128
		BasicAuth alice FAKEPASSWORD
		LogLevel Connect
	EOF
	serve internet 3128 tinyproxy -d -c /etc/tinyproxy.conf
}

get() { jail curl -sS "$@"; }
allow() { web_config "\"allow\": [$1]${2:+, $2}" </dev/null; }

@test "an allowed host is reached by HTTP, CONNECT and SOCKS5, over IPv4 and IPv6" {
	allow '"allowed.example.org", "allowed6.example.org"'
	for url in http{,s}://allowed{,6}.example.org; do
		run get "$url"
		assert_output "hello from ${url#*//}"
		run get --proxy socks5h://127.0.0.1:18080 "$url"
		assert_output "hello from ${url#*//}"
	done
	run jail printenv {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	assert_equal "$(sort <<<"$output" | uniq -c | xargs)" "6 http://127.0.0.1:18080"
}

@test "by default no host is allowed, and a denial says what the user can run" {
	alice rm "$USER_CONFIG"
	assert alice curl -sf http://denied.example.org/outside
	run get http://denied.example.org
	assert_line "sjail: denied.example.org:80 is blocked: it is not on the allow-list"
	assert_contains 'ask the user to run `sjail --grant denied.example.org:80`'
	run jail python3 -c 'import urllib.request as u; u.urlopen("https://denied.example.org")'
	assert_contains "403 sjail: denied.example.org:443 is blocked"
	assert_contains "sjail --grant denied.example.org:443"
	run get --proxy socks5h://127.0.0.1:18080 http://denied.example.org
	assert_status 97
	run jail sjail --explain denied.example.org
	assert_contains "denied.example.org"
	assert_contains "--grant"
	assert_equal "$(web_log .path)" /outside
}

@test "a program that ignores the proxy has no network" {
	assert alice curl -sf http://93.184.216.10
	run get --noproxy '*' http://93.184.216.10
	assert_status 7
	run jail --net none curl -sS --proxy http://127.0.0.1:18080 http://allowed.example.org
	assert_status 7
}

@test "rules match domains, ports and ranges, and deny beats allow" {
	allow '"*.example.org:80", "93.184.216.12/30"' '"deny": ["other.example.org", "93.184.216.11"]'
	run jail curl -s -o /dev/null -o /dev/null -o /dev/null -o /dev/null -o /dev/null \
		-w '%{http_code} ' allowed.example.org 93.184.216.12:8080 allowed.example.org:8080 \
		93.184.216.10 other.example.org
	assert_output "200 200 403 403 403 "
	run get http://denied.example.org
	assert_contains "it is denied by the rule 93.184.216.11 ($USER_CONFIG"
}

@test "* opens public hosts only, and never a mail port" {
	serve login 8000 python3 -m http.server --bind 127.0.0.1 --directory /var/tmp 8000
	allow '"*"'
	run get http://other.example.org
	assert_output "hello from other.example.org"
	for target in private.example.org 192.168.77.10 localhost:8000 127.0.0.1:8000; do
		assert alice curl -sf "http://$target"
		run get --noproxy '' "http://$target"
		assert_contains "its address is not public, and no rule names it"
		assert jail --allow "$target" curl -sf --noproxy '' "http://$target"
	done
	assert jail --allow 192.168.77.0/24 curl -sf http://private.example.org
	assert alice curl -sf http://other.example.org:25
	run jail --allow other.example.org curl -sS http://other.example.org:25
	assert_contains "mail ports are always closed"
}

@test "a name is resolved once, and only if a rule allows it" {
	allow '"*.dynamic.example.org"'
	assert alice getent ahostsv4 outside.example.org
	refute jail getent ahostsv4 inside.example.org
	run get http://leak.example.org
	assert_contains "is blocked"
	run get http://flip.dynamic.example.org
	assert_output "hello from flip.dynamic.example.org"
	assert_equal "$(web_log '.question // .address' | xargs)" \
		"outside.example.org flip.dynamic.example.org ::ffff:93.184.216.14"
	run get http://flip.dynamic.example.org
	assert_contains "its address is not public"
}

@test "a TLS server name or a Host header cannot name another host" {
	assert jail proxy-talk.py sni allowed.example.org:443 allowed.example.org
	run jail proxy-talk.py sni allowed.example.org:443 denied.example.org
	assert_output TLSV1_ALERT_ACCESS_DENIED
	assert_equal "$(audit '.denied // empty')" "TLS asked for another server, denied.example.org"
	run get -H 'Host: denied.example.org' http://allowed.example.org
	assert_output "hello from allowed.example.org"
}

@test "a grant takes effect in a running jail, is remembered, and can be revoked" {
	spawn login alice sjail --quiet bash -c \
		'until curl -sf http://denied.example.org; do touch refused; sleep 0.1; done'
	wait_for alice test -e refused
	assert alice sjail --grant denied.example.org
	wait_spawn
	assert_output "hello from denied.example.org"
	assert jail curl -sf https://denied.example.org
	alice mkdir ../elsewhere
	refute jail -C ../elsewhere curl -sf https://denied.example.org
	assert alice sjail --revoke denied.example.org
	refute jail curl -sf https://denied.example.org
}

@test "a jail cannot grant, and a grant lifts neither a deny nor the site's ceiling" {
	jail sjail --grant denied.example.org || true
	refute jail curl -sf http://denied.example.org
	allow '' '"deny": ["denied.example.org"]'
	run alice sjail --grant denied.example.org
	assert_status 125
	assert_contains "is denied by the rule denied.example.org"
	assert alice sjail --grant '*.example.org'
	refute jail curl -sf http://denied.example.org
	assert jail curl -sf http://other.example.org
	site_policy <<<'{ "enforce": { "network": { "allow": ["allowed.example.org"] } } }'
	run get http://other.example.org
	assert_contains "only the site's administrator can change that"
	run alice sjail --grant api.example.org
	assert_contains "the site's policy does not let api.example.org be allowed"
}

@test "denied hosts are listed at exit, and every connection is in the audit log" {
	run --separate-stderr alice sjail bash -c '
		curl -s https://denied.example.org https://denied.example.org https://allowed.example.org
		curl -s --proxy socks5h://127.0.0.1:18080 http://api.example.org
		curl -s http://api.example.org:81'
	assert_stderr_contains "sjail: these hosts were denied:
  denied.example.org:443 (2 times): it is not on the allow-list
  to allow one for this project: sjail --grant HOST[:PORT]"
	assert_contains "sjail: cannot reach api.example.org:81: connect: Connection refused"
	run audit 'select(.event == "connect") | "\(.verdict) \(.protocol) \(.target) \(.address)"'
	assert_output "refused connect denied.example.org:443 null
refused connect denied.example.org:443 null
allowed connect allowed.example.org:443 93.184.216.10
allowed socks5 api.example.org:80 93.184.216.12
allowed http api.example.org:81 null"
}

@test "a connection that cannot be recorded is not made" {
	spawn login alice sjail --quiet bash -c \
		'touch up; until test -e go; do sleep 0.1; done; curl -sS http://allowed.example.org'
	wait_for alice test -e up
	alice_sh 'chmod a-w ~/.local/state/sjail/projects/*/audit/*; touch go'
	wait_spawn
	assert_contains "cannot open the audit log"
	assert_equal "$(web_log .path)" ""
}

@test "the proxy starts on first use, and its death ends connections and opens nothing" {
	spawn login alice sjail --quiet bash -c '
		touch up; until test -e go; do sleep 0.1; done
		curl -sN http://allowed.example.org/events/never >events; echo $?
		curl -s --noproxy "*" http://93.184.216.10; echo $?
		curl -s http://denied.example.org http://allowed.example.org'
	wait_for alice test -e up
	refute alice pgrep -x sjail-proxy
	alice touch go
	wait_for alice grep -q first events
	alice kill -KILL "$(alice pgrep -x sjail-proxy)"
	wait_spawn
	assert_equal "${lines[0]} ${lines[1]}" "18 7"
	assert_contains "denied.example.org:80 is blocked"
	assert_line "hello from allowed.example.org"
	refute alice pgrep -x sjail-proxy
}

@test "plain HTTP keeps connections, streams, and carries every framing" {
	run get -w '%{num_connects}\n' allowed.example.org api.example.org api.example.org/unframed
	assert_output $'hello from allowed.example.org\n1\nhello from api.example.org\n0\nuntil the end\n0'
	run jail_sh 'head -c 3000000 /dev/zero | curl -sS -T - allowed.example.org/upload'
	assert_output 3000000
	run get --head --http1.0 allowed.example.org
	assert_contains "Content-Length: 31"
	run jail_sh 'curl -sN allowed.example.org/events/plain |
		{ read -r line; echo "$line"; curl -s allowed.example.org/release/plain; cat; }'
	assert_output $'data: first\nreleased\n\ndata: second'
}

@test "a server learns that a request was abandoned" {
	spawn login alice sjail --quiet bash -c 'curl -s allowed.example.org/silence/plain &
		until test -e go; do sleep 0.1; done; kill $!; sleep infinity'
	wait_for web_saw '.path == "/silence/plain"'
	alice touch go
	wait_for web_saw '.abandoned == "plain"'
}

@test "requests go through an upstream proxy, whose password stays outside" {
	local url=http://alice:FAKEPASSWORD@internet:3128

	web_config <<<'"credentials": [ { "host": "api.example.org", "env": "A", "scheme": "Key" } ]'
	run alice env A=FAKE http{,s}_proxy=$url no_proxy=other.example.org sjail -q bash -c '
		curl -sS http{,s}://allowed.example.org https://{api,other}.example.org
		curl -sS denied.example.org; env'
	assert_equal "${lines[*]:0:4}" "$(echo 'hello from '{allowed,allowed,api,other}.example.org)"
	assert web_saw '.headers.authorization == "Key FAKE"'
	assert_contains "denied.example.org:80 is blocked"
	refute_contains FAKEPASSWORD
	assert_equal "$(audit 'select(.address) | .upstream' | xargs)" "internet internet internet null"
	run on internet root cat /var/log/serve-3128.log
	assert_contains "GET http://allowed.example.org/"
	assert_contains "CONNECT allowed.example.org:443"
	refute_matches '(other|denied).example.org'
	assert_equal "$(web_log '.headers["proxy-authorization"] // empty')" ""
}

@test "an upstream proxy that quotes the request does not give its password away" {
	local through=(alice env http_proxy=http://alice:FAKEPASSWORD@internet:8080)

	run "${through[@]}" curl -s http://allowed.example.org/quote
	assert_contains "Proxy-Authorization: Basic YWxpY2U6"
	run "${through[@]}" sjail -q bash -c 'for method in GET TRACE; do
		curl -s -X $method http://allowed.example.org/quote; done'
	assert_equal "$(grep -cE '^Proxy-Authorization: Basic \*+$' <<<"$output")" 2
}

@test "network.upstream is used, and never bypassed when it fails" {
	allow '"*"' '"upstream": "http://internet:3128"'
	run get http://allowed.example.org
	assert_contains "the upstream proxy refused the login"
	run alice env https_proxy=http://alice:FAKEPASSWORD@internet:3128 sjail -q \
		curl -sS https://allowed.example.org https://private.example.org
	assert_line "hello from allowed.example.org"
	assert_contains "403"
	allow '"*"' '"upstream": "http://internet:3129"'
	run get http://allowed.example.org
	assert_contains "the upstream proxy: cannot reach internet:3129"
}

@test "network.direct serves a program that ignores proxies, on that port only" {
	allow '"allowed.example.org"' '"direct": ["private.example.org:8080"]'
	run get --noproxy '*' http://private.example.org:8080
	assert_output "hello from private.example.org:8080"
	assert alice curl -sf http://private.example.org
	refute get --noproxy '*' http://private.example.org
	refute get --noproxy '*' http://93.184.216.10
	assert get -f https://allowed.example.org
}

@test "1 GB goes up and down in constant memory, by HTTP and through a tunnel" {
	alice truncate -s 1G big
	spawn login alice sjail --quiet bash -c 'for tunnel in --no-proxytunnel --proxytunnel; do
			curl -sS $tunnel -T big allowed.example.org/upload/
			curl -sS $tunnel -o /dev/null -w "%{size_download}\n" allowed.example.org/download/1024
		done >sizes; touch finished; sleep infinity'
	WAIT_TIMEOUT=170 wait_for alice test -e finished
	assert_equal "$(alice uniq -c sizes | xargs)" "4 1073741824"
	assert_proxy_stayed_small
}

@test "a client that does not read slows the server down" {
	both_are_stalled() { [[ $(on internet root ss -Hto 'sport = :80' | grep -c persist) == 2 ]]; }
	spawn login alice sjail --quiet bash -c 'for tunnel in --no-proxytunnel --proxytunnel; do
		curl -s $tunnel allowed.example.org/download/1024 | sleep infinity & done; wait'
	wait_for both_are_stalled
	assert_proxy_stayed_small
}

@test "500 connections are held at once, and the one past the limit is told so" {
	run jail proxy-talk.py hold 500 allowed.example.org:80
	assert_output "500 answered"
	run jail proxy-talk.py hold 2000 allowed.example.org:80
	assert_contains "503 sjail: the proxy is at its limit of 1024 connections"
	assert_line "1024 answered"
}

@test "silent clients hold up no other" {
	run jail proxy-talk.py stall 50 'GET http://allow' curl -sS https://allowed.example.org
	assert_success
	assert_output "hello from allowed.example.org"
}

@test "oversized and malformed requests are refused with the reason" {
	local start=$'GET http://allowed.example.org/ HTTP/1.1\n'

	refused() {
		run jail proxy-talk.py send <<<"$2"$'\n'
		assert_contains "HTTP/1.1 $1"
	}
	refused "431 sjail: the headers are larger than 65536 bytes" "${start}A: $(printf %070000d 0)"
	refused "431 sjail: there are more than 256 headers" "$start$(printf 'A%d: b\n' {0..256})"
	refused "400 sjail: malformed HTTP" "$start"$'Content-Length: 1\nTransfer-Encoding: chunked'
	refused "400 sjail: this is a proxy" "GET / HTTP/1.1"
	refused "400 sjail: '1572395018' is neither a host name" "CONNECT 1572395018:80 HTTP/1.1"
	assert_equal "$(web_log .path)" ""
}
