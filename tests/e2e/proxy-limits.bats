#!/usr/bin/env bats
# Rules that limit what a host may be sent. Real clients are in proxy-clients.bats.

load lib/cluster
load lib/web

HOST=allowed.example.org
URL=https://$HOST

setup_file() {
	cluster_start --no-slurm
	web_start
}

allow() {
	web_config "\"allow\": $(jq -nc '$ARGS.positional' --args "$@")" </dev/null
}

# statuses <<EOF: curl's arguments, a line for each request. Prints the statuses on one line.
statuses() {
	jail_sh 'while read -r line; do
		eval "curl -s -m 30 --path-as-is -o /dev/null -w \"%{http_code}\\n\" $line"; done' | xargs
}

@test "download permits GET and HEAD and no upload, by every way to the proxy" {
	for way in "$URL" "http://$HOST" "-p http://$HOST" "-x socks5h://127.0.0.1:18080 "{"$URL","http://$HOST"}; do
		printf '%s\n' "$way" "-I $way" "-d x $way/upload" "-X PUT -d x $way/upload"
	done >"$BATS_TEST_TMPDIR/requests"
	assert_equal "$(statuses <"$BATS_TEST_TMPDIR/requests" | xargs -n4 | uniq -c | xargs)" "5 200 200 200 200"
	allow "$HOST download"
	assert_equal "$(statuses <"$BATS_TEST_TMPDIR/requests" | xargs -n4 | uniq -c | xargs)" "5 200 200 403 403"
	assert_equal "$(web_log 'select(.path == "/upload") | .method' | wc -l)" 10
}

@test "each request on a kept connection is checked and recorded" {
	allow "$HOST download"
	for url in "$URL" "http://$HOST"; do
		run jail curl -s -o /dev/null -w '%{http_code} %{num_connects}\n' "$url/a?secret" \
			--next -s -o /dev/null -w '%{http_code} %{num_connects}\n' -d x "$url/b"
		assert_output $'200 1\n403 0'
	done
	assert_equal "$(audit 'select(.method) | "\(.event) \(.verdict) \(.method) \(.path) \(.rule)"' | sort -u)" \
		"connect refused POST /b $HOST download"$'\n'"http allowed GET /a $HOST download"
}

@test "a prefix is matched on the normalised path, and an ambiguous path matches none" {
	allow "$HOST GET /lab"
	assert_equal "$(printf "'$URL%s'\n" /lab /lab/a /%6cab/a '/lab?x=/..' /lab/a%2fb | statuses)" \
		"200 200 200 200 200"
	printf "'$URL%s'\n" / /label /lab/../a /lab/%2e%2E/a /lab/..%2fa /lab/a%2f..%2f..%2fb \
		/lab/%252e%252e/a '/lab/..;/a' /lab/..%5ca /lab%2fa /lab/%c0%ae%c0%ae/a | statuses >"$BATS_TEST_TMPDIR/got"
	assert_equal "$(xargs -n1 <"$BATS_TEST_TMPDIR/got" | uniq -c | xargs)" "11 403"
	assert_equal "$(web_log 'select(.path) | .path' | wc -l)" 5
}

@test "a GET with a body, an override, a WebSocket and other protocols do not pass" {
	allow "$HOST download"
	run statuses <<-EOF
		-X GET -d x $URL
		-X GET -d x -H 'Transfer-Encoding: chunked' $URL
		-H 'X-HTTP-Method-Override: PUT' $URL
		-H 'X_HTTP_Method: PUT' http://$HOST
		-H 'X-Original-URL: /a' $URL
		'$URL/?a=b&%5Fmethod=PUT'
		-H 'Connection: Upgrade' -H 'Upgrade: websocket' $URL/socket
		-H 'Connection: Upgrade' -H 'Upgrade: websocket' http://$HOST/socket
		-H 'Host: other.example.org' $URL
	EOF
	assert_output "403 403 403 403 403 403 403 403 403"
	run jail_sh 'printf "SSH-2.0-x\r\n" | "${GIT_SSH%/*}/sjail-connect" "$1" 8080' "$HOST"
	assert_contains "it takes only HTTP"
	refute web_saw .method
}

@test "an override does not pass in a spelling that only some servers read" {
	allow "$HOST download"
	run statuses <<-EOF
		'$URL/?+_method=PUT'
		'$URL/?a&%20%20.method=PUT'
		'$URL/?_method%00a=PUT'
		'$URL/?%5B_method%5D=PUT'
		'$URL/?%24httpMethod=PUT'
		'$URL/?x_http_method_override=PUT'
		-H 'Content_Length: 100' $URL
		-H 'Transfer_Encoding: chunked' $URL
		-H 'Content-Type: application/x-git-upload-pack-request' -H 'Content_Type: a/b' -d x $URL/git-upload-pack
	EOF
	assert_output "403 403 403 403 403 403 403 403 403"
	refute web_saw .method
	assert_equal "$(statuses <<<"-H 'Content-Language: en' '$URL/?method=a&q=_method&pay_method=b'")" 200
}

@test "the system's OpenSSL configuration holds for a limited host" {
	local conf=/etc/ssl/openssl.cnf

	restore_after_test login $conf
	put_on login root $conf <<-EOF
		openssl_conf = top
		[top]
		ssl_conf = tls
		[tls]
		system_default = site
		[site]
		Ciphersuites = TLS_CHACHA20_POLY1305_SHA256
	EOF
	allow "$HOST download"
	run jail env OPENSSL_CONF=/dev/null curl -sv "$URL"
	assert_contains "hello from $HOST"
	assert_contains TLS_CHACHA20_POLY1305_SHA256
}

@test "download permits only those POSTs that fetch" {
	local git="-H 'Content-Type: application/x-git-upload-pack-request' -d x"
	local lfs="-H 'Content-Type: application/vnd.git-lfs+json' $URL/a.git/info/lfs/objects/batch"

	allow "$HOST download"
	run statuses <<-EOF
		$git $URL/a/git-upload-pack
		$lfs -d '{"operation":"download","objects":[]}'
		$lfs -d '{"operation":"upload","objects":[]}'
		$git $URL/a/git-receive-pack
		$git '$URL/upload?/git-upload-pack'
		$git $URL/upload%2fgit-upload-pack
		-d x $URL/a/git-upload-pack
	EOF
	assert_output "200 200 403 403 403 403 403"
}

@test "rules add up, and --explain and --dry-run show them" {
	allow '* download' "$HOST POST /v1" other.example.org
	assert_equal "$(printf -- '-d x %s\n' "$URL"/v{1,2} https://other.example.org | statuses)" "200 403 200"
	run alice sjail --explain "$HOST"
	assert_line "$HOST: limited"
	assert_contains "* download; $HOST POST /v1"
	run alice sjail --explain other.example.org
	assert_contains "so these do not limit it: * download"
	run jail sjail --explain "POST $URL/v1/a"
	assert_line "POST $URL/v1/a: allowed"
	run alice sjail --explain "PUT $URL/v1/a"
	assert_line "PUT $URL/v1/a: denied"
	assert_contains "--allow '$HOST PUT /v1/a'"
	run alice sjail --dry-run
	assert_contains "$HOST POST /v1"
}

@test "a credential goes only with a request that the limit permits" {
	put ../token <<<FAKE-TOKEN
	web_config "\"allow\": [\"$HOST download\"]" <<<"\"credentials\": [
		{ \"file\": \"~/token\", \"host\": \"$HOST\", \"scheme\": \"Bearer\" } ]"
	assert_equal "$(printf '%s\n' "$URL" "-d x $URL" "-p http://$HOST" | statuses)" "200 403 200"
	assert_equal "$(web_log 'select(.method) | .headers.authorization' | xargs)" "Bearer FAKE-TOKEN null"
}

@test "a grant may have a limit, and a jail that cannot check it says so" {
	allow other.example.org
	spawn login alice sjail --quiet bash -c 'touch up; until [[ -e go ]]; do sleep 0.1; done
		curl -sS "$1"' bash "$URL"
	wait_for alice test -e up
	alice sjail --grant "$HOST download /lab"
	alice touch go
	wait_spawn
	assert_failure
	assert_contains 403
	assert_equal "$(audit 'select(.denied) | .denied | test("started without")')" true
	assert_equal "$(printf '%s\n' "$URL/lab" "$URL" "-d x $URL/lab" | statuses)" "200 403 403"
	alice sjail --revoke "$HOST download /lab"
	refute jail curl -sf "$URL/lab"
}

@test "a site's limit binds rules, grants and network.direct" {
	allow "$HOST download /lab"
	alice sjail --grant other.example.org
	site_policy <<<'{ "enforce": { "network": { "allow": ["*.example.org download"] } } }'
	assert_equal "$(printf '%s\n' "$URL/lab" {,'-d x '}https://other.example.org | statuses)" "200 200 403"
	run jail curl -s -d x https://other.example.org
	assert_contains "the site's policy limits requests to it by the rule *.example.org download"
	assert_contains "only the site's administrator"
	run jail curl -s http://api.example.org
	assert_contains "sjail --grant 'api.example.org:80 download'"
	for rule in "$HOST" "$HOST POST" "$HOST /lab"; do
		run jail --allow "$rule" true
		assert_contains "network.allow"
		assert_failure
		refute alice sjail --grant "$rule"
	done
	web_config "\"direct\": [\"$HOST:443\"]" </dev/null
	refute jail true
}

@test "a limit that is malformed, misplaced or undone by network.direct is refused" {
	run jail --allow "$HOST get" true
	assert_contains "'get' is neither a method nor a path prefix"
	run jail --allow "$HOST /a/../b" true
	assert_contains "is not a plain path prefix"
	web_config "\"deny\": [\"$HOST POST\"]" </dev/null
	run jail true
	assert_contains "only network.allow and grants take methods and paths"
	web_config "\"allow\": [\"$HOST download\"], \"direct\": [\"$HOST:443\"]" </dev/null
	run jail true
	assert_contains "would get round the rule $HOST download"
}

@test "through an upstream proxy, not even the first line of a refused request is sent" {
	web_config "\"allow\": [\"$HOST download\"], \"upstream\": \"http://other.example.org:8080\"" </dev/null
	assert_equal "$(printf '%s\n' {,'-d x '}"http://$HOST/a" | statuses)" "200 403"
	assert_equal "$(web_log 'select(.method) | "\(.method) \(.path)"')" "GET http://$HOST/a"
}
