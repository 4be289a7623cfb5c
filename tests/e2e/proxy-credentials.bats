#!/usr/bin/env bats
# Credential injection: where a secret goes, where it comes from, and that it never comes back.

load lib/cluster
load lib/web

API=https://api.example.org
SECRET=FAKE-SECRET-1234

setup_file() {
	cluster_start --no-clients
	web_start
}

credential() { web_config <<<"\"credentials\": [ { \"host\": \"api.example.org\", $1 } ]"; }

# with_token TEXT: runs it in a jail, where `ask` is curl with the placeholder.
with_token() {
	run alice env LAB_TOKEN=$SECRET sjail --quiet bash -c \
		'ask() { curl -sS -H "Authorization: Bearer $LAB_TOKEN" "$@"; }; '"$1"
}

# What the mock got in each request's Authorization, with "placeholder" for any such.
received() {
	web_log 'select(.path) | .headers.authorization' | sed 's/sjail-placeholder-.*/placeholder/'
}

@test "the host gets the secret, and the jail finds it nowhere" {
	local search='grep -rlsa -D skip "FAKE-SECRET-123[4]" /proc/[0-9]*/{environ,cmdline} ~ /run /tmp'

	credential '"env": "LAB_TOKEN", "prefix": "lab-"'
	assert alice env LAB_TOKEN=$SECRET bash -c "$search | grep environ"
	with_token "ask $API; echo \$LAB_TOKEN; $search
		grep -rls 'PRIVATE KEY' /run/sjail/*.pem; ls -l /proc/*/fd 2>&1 | grep proxy-state"
	assert_matches $'^hello from api.example.org\nlab-sjail-placeholder-[0-9a-f]+$'
	assert_equal "$(received)" "Bearer $SECRET"
	assert_equal "$(audit 'select(.event == "inject") | "\(.credential) \(.target)"')" \
		"LAB_TOKEN api.example.org:443"
	refute alice grep -r "$SECRET" /home/alice
}

@test "only the credential's host, port, path and header get it, and no redirect does" {
	credential '"env": "LAB_TOKEN", "path": "/redirect"'
	with_token "ask https://other.example.org/redirect; ask $API:8443/redirect
		ask http://api.example.org/redirect; ask $API/redirected; ask -X TRACE $API/redirect
		ask --path-as-is $API/redirect/../hello; ask $API/redirect/%2e%2e/hello
		curl -s -H \"X-Key: \$LAB_TOKEN\" -H 'Authorization: mine' $API/redirect
		ask -L --location-trusted '$API/redirect?https://other.example.org'"
	assert_equal "$(received | uniq -c | xargs)" \
		"7 Bearer placeholder 1 mine 1 Bearer $SECRET 1 Bearer placeholder"
	assert_equal "$(web_log tojson | grep -c "$SECRET")" 1
	with_token "ask -H 'Host: other.example.org' $API/redirect"
	assert_contains "a request in its tunnel names another host"
	with_token "ask -X CONNECT $API/redirect"
	assert_contains "its tunnel cannot carry another"
}

@test "other hosts keep their own certificate, and each jail has its own CA" {
	credential '"env": "LAB_TOKEN"'
	with_token "for url in https://other.example.org $API:8443 $API; do
		curl -sv \$url 2>&1 | sed -n 's/.*issuer: CN=//p'; done"
	assert_matches $'^ca\nca\nsjail CA [0-9a-f]+$'
	first=${lines[2]}
	with_token "curl -sv $API"
	assert_contains "sjail CA"
	refute_contains "$first"
}

@test "a server that cannot prove its name gets nothing" {
	credential '"env": "LAB_TOKEN", "port": 4443'
	with_token "ask -k $API:4443"
	assert_contains "the certificate of api.example.org is not trusted"
	assert_contains "network.ca_file"
	add_host_name 93.184.216.12 api.example.net
	web_config '"allow": ["*"]' <<<'"credentials": [{ "env": "LAB_TOKEN", "host": "api.example.net" }]'
	with_token "ask -k https://api.example.net"
	assert_matches "is not trusted: [Hh]ostname mismatch"
	assert_equal "$(received)" ""
}

@test "an echo of the secret is scrubbed, and a compressed reply is withheld" {
	credential '"env": "LAB_TOKEN"'
	with_token "ask -i --compressed $API/echo; ask $API/echo/bytewise; curl -s $API/recall"
	assert_contains "X-Echo: <Bearer ****************>"
	assert_line "<Bearer ****************><Bearer ****************>"
	refute_contains FAKE
	assert_equal "$(web_log '.headers["accept-encoding"]' | uniq)" identity
	with_token "curl -s -u me:\$LAB_TOKEN $API/echo"
	assert_matches '^<Basic \*+>$'
	with_token "ask --compressed $API/echo/gzip"
	assert_contains "the server compressed its reply"
}

@test "events arrive as they are sent, and an abandoned request ends" {
	credential '"env": "LAB_TOKEN"'
	with_token "ask -N $API/events/tls | { read -r line; echo \$line; ask $API/release/tls; cat; }"
	assert_output $'data: first\nreleased\n\ndata: second'
	spawn login alice env LAB_TOKEN=$SECRET sjail bash -c "curl -s $API/silence/tls &
		until test -e go; do sleep 0.1; done; kill \$!; sleep infinity"
	wait_for web_saw '.path == "/silence/tls"'
	alice touch go
	wait_for web_saw '.abandoned == "tls"'
}

@test "1 GB goes up and down with a credential, in constant memory" {
	credential '"env": "LAB_TOKEN", "scheme": "Bearer"'
	alice truncate -s 1G big
	spawn login alice env LAB_TOKEN=$SECRET sjail bash -c "{ curl -sS -T big $API/upload/
		curl -sS -o /dev/null -w '%{size_download}' $API/download/1024; } >sizes
		touch finished; sleep infinity"
	WAIT_TIMEOUT=170 wait_for alice test -e finished
	assert_equal "$(alice cat sizes | xargs)" "1073741824 1073741824"
	assert_equal "$(received | uniq)" "Bearer $SECRET"
	assert_proxy_stayed_small
}

@test "a file's field is read again when it changes" {
	put ../lab.json <<<'{ "lab": { "key": "FAKE-ONE" } }'
	credential '"file": "~/lab.json", "field": "lab.key", "env": "KEY", "header": "X-Key"'
	spawn login alice sjail bash -c "for step in 1 2 3; do
		until test -e go\$step; do sleep 0.1; done; curl -s -H \"X-Key: \$KEY\" $API; touch did\$step
		done"
	step() { alice touch "go$1" && wait_for alice test -e "did$1"; }
	step 1
	put ../lab.json <<<'{ "lab": { "key": "FAKE-TWO" } }'
	step 2
	put ../lab.json <<<'{ "lab": { "key": "FAKE-THREE'
	step 3
	wait_spawn
	assert_contains "sjail: the credential ~/lab.json"
	refute_contains FAKE
	assert_equal "$(web_log '.headers["x-key"]' | xargs)" "FAKE-ONE FAKE-TWO"
}

@test "a credential's file is hidden, and one that the jail could write is refused" {
	put ../lab/key <<<"$SECRET"
	run jail --ro /home/alice/lab cat /home/alice/lab/key
	assert_output "$SECRET"
	credential '"file": "~/lab/key", "scheme": "Bearer"'
	run jail --ro /home/alice/lab bash -c "cat /home/alice/lab/key; curl -s $API"
	assert_contains "hello from api.example.org"
	refute_contains "$SECRET"
	for mode in none host; do
		run jail --net $mode --ro /home/alice/lab bash -c 'cat /home/alice/lab/key; echo ran'
		assert_line ran
		refute_contains "$SECRET"
	done
	put key <<<"$SECRET"
	credential "\"file\": \"$PROJECT/key\", \"scheme\": \"Bearer\""
	run jail true
	assert_status 125
	assert_contains "the credential $PROJECT/key"
	run jail --net none bash -c 'cat key; echo ran'
	assert_line ran
	refute_contains "$SECRET"
}

@test "a command runs outside, from /, when first needed and again when it expires" {
	put ../mint 755 <<-'EOF'
		#!/bin/sh
		echo >>~/minted
		echo "FAKE-$(wc -l <~/minted)-in-$PWD"
	EOF
	credential '"command": ["~/mint"], "scheme": "Bearer"'
	jail true
	refute alice test -e ../minted
	jail curl -sf "$API" "$API"
	credential '"command": ["~/mint"], "expires": 0, "scheme": "Bearer"'
	jail curl -sf "$API" "$API"
	assert_equal "$(received | xargs)" "$(echo "Bearer FAKE-"{1,1,2,3}-in-/)"
}

@test "a command that fails, or that the jail could change, gives an error" {
	credential '"command": ["/bin/sh", "-c", "echo FAKE; exit 3"], "scheme": "Bearer"'
	run jail curl -s "$API"
	assert_contains "/bin/sh ended with status 3"
	refute_contains FAKE
	put mint <<<'touch ~/ran; echo FAKE'
	credential "\"command\": [\"/bin/sh\", \"$PROJECT/mint\"], \"scheme\": \"Bearer\""
	run jail curl -s "$API"
	assert_contains "sjail: the credential /bin/sh: $PROJECT/mint"
	refute alice test -e ../ran
	assert_equal "$(received)" ""
}

# log_in NAME: an OAuth login, and the script `agent`, which refreshes it and then uses it.
log_in() {
	put ../.agent/login.json 600 <<<'{ "other": "FAKE-OTHER", "plan": "max",
		"oauth": { "access": "FAKE-ACCESS-0", "refresh": "FAKE-REFRESH/0", "until": 1 } }'
	credential '"file": "~/.agent/login.json", "field": "oauth.access",
		"login": { "path": "~/.agent/login.json", "keep": ["plan"] },
		"oauth": { "host": "other.example.org", "path": "/token", "refresh_field": "oauth.refresh",
			"expires_ms_field": "oauth.until" }'
	put agent 755 <<-EOF
		#!/bin/bash -e
		url=https://other.example.org/token/$1
		login=\$(jq .oauth ~/.agent/login.json)
		token=\$(jq -r .refresh <<<"\$login")
		if [[ \$1 == json ]]; then
			curl -s --json '{"grant_type": "refresh_token", "refresh_token": "'\$token'"}' \$url
		else
			curl -s -d grant_type=refresh_token -d refresh_token=\$token \$url
		fi
		echo
		curl -s -H "Authorization: Bearer \$(jq -r .access <<<"\$login")" $API/me/$1
	EOF
}

@test "an OAuth refresh saves the new tokens outside, and gives the jail placeholders" {
	log_in once
	run jail_sh './agent json; ./agent form; jq -c . ~/.agent/login.json'
	assert_line '{"turn": 2}'
	assert_matches '"access_token":"sjail-placeholder-.*"refresh_token":"sjail-placeholder-'
	assert_contains '"plan":"max"'
	refute_contains FAKE
	run alice jq -r '.other, (.oauth | .access, .refresh, .until > 1e12)' ../.agent/login.json
	assert_output $'FAKE-OTHER\nFAKE-ACCESS-2\nFAKE-REFRESH/2\ntrue'
	assert_equal "$(alice_sh 'cd ~/.agent; stat -c "%n %a" $(ls -A)')" "login.json 600"
	refute alice grep -r FAKE- /home/alice/.local/state/sjail
}

@test "a refresh cannot fetch another login for the real file" {
	log_in strict
	put ask <<-'EOF'
		url=https://other.example.org/token/strict
		token=$(jq -r .oauth.refresh ~/.agent/login.json)
		form="grant_type=refresh_token&refresh_token=$token"
		json='"grant_type": "refresh_token", "refresh_token": "'$token'"'
		curl -s -d "$form&grant_type=password" $url
		curl -s -d "$form&scope=a;refresh_token=x" $url
		curl -s -d "$form" "$url?refresh_token=x"
		curl -s -d "$form" -H 'Content-Encoding: deflate' $url
		curl -s --json "{$json, \"scope\": {}}" $url
		curl -s -d "refresh%5Ftoken=x&$form&code=x&scope=b+c" $url
		curl -s --json "{$json, \"Refresh_Token\": \"x\", \"scope\": \"b\"}" $url
	EOF
	run jail bash ask
	assert_equal "$(grep -c 'is blocked: a refresh' <<<"$output")" 5
	run web_log '.refresh // empty'
	assert_output 'grant_type=refresh_token&scope=b+c&refresh_token=FAKE-REFRESH%2F0
{"grant_type":"refresh_token","refresh_token":"FAKE-REFRESH/1","scope":"b"}'
}

@test "jails that refresh at once never log each other out" {
	log_in many
	run alice_sh 'for jail in 1 2 3 4; do
		sjail -q bash -c "./agent json & ./agent form & wait" & done; wait'
	refute_contains invalid_grant
	run jail ./agent json
	assert_line '{"turn": 9}'
}

@test "a running jail follows a refresh made outside, and a refusal leaves the file alone" {
	log_in shared
	spawn login alice sjail -q bash -c 'touch up; until test -e go; do sleep 0.1; done; ./agent'
	wait_for alice test -e up
	alice env CURL_CA_BUNDLE="$WEB_CA" ./agent json
	alice sed -i 's|ACCESS-0|ACCESS-1|; s|REFRESH/0|REFRESH/1|' ../.agent/login.json
	alice touch go
	wait_spawn
	assert_line '{"turn": 2}'
	log_in shared
	run jail ./agent json
	assert_contains invalid_grant
	refute_contains FAKE
	assert alice grep -q FAKE-REFRESH/0 ../.agent/login.json
}

@test "a login is not refreshed where it could not be saved, nor offered where it could be read" {
	log_in stuck
	run jail --ro /home/alice/.agent true
	assert_status 125
	assert_contains "the jail could read the login in /home/alice/.agent/login.json"
	alice chmod a-w ../.agent
	run jail ./agent json
	alice chmod u+w ../.agent
	assert_contains "could not save a new login"
	assert_line '{"turn": 0}'
}

# Also writes `bedrock SERVICE REGION PATH...`, which signs as any AWS client does.
aws_credential() {
	credential '"aws": { "services": ["bedrock"], "regions": ["us-east-1"] }'
	put bedrock 755 <<-EOF
		#!/usr/bin/python3
		import sys
		from botocore import auth, awsrequest, httpsession, session, utils
		keys = session.Session().get_credentials()
		client = httpsession.URLLib3Session('/run/sjail/ca.pem', utils.get_environ_proxies('$API'))
		for path in sys.argv[3:]:
		    request = awsrequest.AWSRequest('POST', '$API/model/' + path,
		                                    {'Content-Type': 'a;  b'}, b'x' * 300000)
		    auth.SigV4Auth(keys, *sys.argv[1:3]).add_auth(request)
		    print(client.send(request.prepare()).text, end='')
	EOF
}

@test "AWS requests are signed as botocore signs them, for the listed services and regions only" {
	aws_credential
	run alice env AWS_ACCESS_KEY_ID=FAKEID AWS_SECRET_ACCESS_KEY=FAKEID-SECRET \
		AWS_SESSION_TOKEN=FAKE-SESSION sjail -q bash -c 'env | grep FAKE
		./bedrock bedrock us-east-1 a.b-v1:0/invoke a.b-v1%3A0/invoke "?b=2&a-b=%2F&a=&b=1" \
			arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprofile%2Fx/invoke arn:aws:bedrock::1:a/b/
		./bedrock iam us-east-1 x; ./bedrock bedrock eu-west-1 x'
	assert_equal "$(head -n 5 <<<"$output" | uniq -c | xargs)" "5 signed by FAKEID"
	assert_contains "no credential signs this path for the service iam in us-east-1"
	assert_contains "no credential signs this path for the service bedrock in eu-west-1"
	assert_equal "$(web_log '.headers["x-amz-security-token"]' | uniq -c | xargs)" "5 FAKE-SESSION"
}

@test "AWS keys come from a profile, or from its credential_process until they expire" {
	aws_credential
	put ../.aws/credentials <<<$'[lab]\naws_access_key_id = FILED\naws_secret_access_key=FILED-SECRET'
	put ../.aws/config <<<$'[default]\ncredential_process = /home/alice/keys "2 minutes" tomorrow'
	put ../keys 755 <<-'EOF'
		#!/bin/bash
		echo >>~/issued
		turn=$(wc -l <~/issued)
		jq -n --arg id "RUN$turn" --arg until "$(date -Iseconds -d "${!turn}")" \
			'{Version: 1, AccessKeyId: $id, SecretAccessKey: "\($id)-SECRET", Expiration: $until}'
	EOF
	run alice env AWS_PROFILE=lab sjail -q ./bedrock bedrock us-east-1 x
	assert_output "signed by FILED"
	run jail ./bedrock bedrock us-east-1 x x x
	assert_output "$(printf 'signed by RUN%d\n' 1 2 2)"
}

@test "a body too large to sign is refused, and stalled large ones hold up no small one" {
	aws_credential
	put stall <<-EOF
		post() { curl -sv --aws-sigv4 aws:amz:us-east-1:bedrock -u "\$AWS_ACCESS_KEY_ID:x" "\$@"; }
		truncate -s 65M big
		post -T big $API/model/x 2>/dev/null
		for i in {1..8}; do sleep infinity | post -T - $API/model/x &>"stalled\$i" & done
		until ((\$(cat stalled? 2>/dev/null | grep -c '100 Continue') == 8)); do sleep 0.1; done
		post -d small $API/model/x 2>/dev/null
	EOF
	run alice env AWS_ACCESS_KEY_ID=FAKEID AWS_SECRET_ACCESS_KEY=FAKEID-SECRET sjail -q bash stall
	assert_output $'sjail: the body is larger than 67108864 bytes\nsigned by FAKEID'
}

@test "sjail-proxy alone takes a password and an address, and refuses what is unsafe" {
	local alone=(sjail-proxy --listen 127.0.0.1:3128 --token-file /home/alice/password)

	put ../password <<<short
	run alice "${alone[@]}" --out /home/alice/fixed
	assert_contains "must hold one line of 16 to 255 characters"
	put ../password <<<FAKE@long-enough
	run alice "${alone[@]}" --out out
	assert_status 125
	assert_contains "is in a place that the jail can write"
	spawn login alice "${alone[@]}" --out /home/alice/fixed --advertise localhost:3128
	wait_for alice test -s ../fixed/env
	assert alice grep -x https_proxy=http://sjail:FAKE%40long-enough@localhost:3128 ../fixed/env
	run alice_sh 'env $(cat ../fixed/env) curl -sS http://allowed.example.org'
	assert_output "hello from allowed.example.org"
}

@test "sjail-proxy runs alone, for clients that have its password" {
	credential '"env": "LAB_TOKEN"'
	spawn login alice env LAB_TOKEN=$SECRET sjail-proxy --listen 10.77.0.10:3128 \
		--out /home/alice/container
	wait_for alice test -s ../container/env
	refute alice grep -r -e "$SECRET" -e "PRIVATE KEY" ../container
	# The container: another host, with only that directory and those variables.
	contained() {
		run on_sh internet root 'mkdir -p /run/sjail; cp /home/alice/container/*.pem /run/sjail
			exec env -i $(cat /home/alice/container/env) /bin/bash -c "$1"' "$1"
	}
	contained "curl -sS -H \"Authorization: \$LAB_TOKEN\" $API http://denied.example.org
		curl -sS --proxy socks5h\${http_proxy#http} http://allowed.example.org"
	assert_line "hello from api.example.org"
	assert_contains "denied.example.org:80 is blocked"
	assert_line "hello from allowed.example.org"
	contained "for proxy in {http,socks5h}://{,sjail:wrong@}login:3128; do
		curl -s -o /dev/null -w '%{http_connect}/%{exitcode} ' --proxy \$proxy $API; done"
	assert_output "407/56 407/56 000/97 000/97 "
	assert_equal "$(received | xargs)" "$SECRET null"
	alice kill "$SPAWN_PID"
	wait_spawn
	assert_success
}
