#!/usr/bin/env bats
# sjail --grant-push, with real git and a mock forge that wants alice's token.

load lib/cluster
load lib/web

TOKEN=FAKE-FORGE-TOKEN
URL=https://api.example.org/git/private.git

setup_file() {
	cluster_start
	web_start
	on internet root git init -q --bare -b main "$WEB/git/private.git"
	on internet root git init -q --bare -b main "$WEB/git/private2.git"
}

setup() {
	test_setup
	: >"$(host_path internet "$WEB/log")"
	web_config '"allow": []' </dev/null
	alice rm -f ../.gitconfig
	alice git init -q -b main
	alice git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m pushed
	alice git remote add origin "$URL"
}

grant() { alice env T=$TOKEN sjail --token-env T --grant-push "$@"; }
push() { jail git push -q "${1:-origin}" "main:test-$BATS_TEST_NUMBER"; }

assert_pushed() {
	assert_equal "$(on internet root git -C "$WEB/git/private.git" rev-parse "test-$BATS_TEST_NUMBER")" \
		"$(alice git rev-parse HEAD)"
}

# typing TEXT...: sjail --grant-push on a terminal, which gets a line after each question.
typing() {
	alice python3 -c 'import os, pty, sys
pid, fd = pty.fork()
if not pid:
    os.execvp("sjail", ["sjail", "--grant-push"])
answers = sys.argv[1:]
try:
    while text := os.read(fd, 4096):
        os.write(1, text)
        if answers and text.endswith((b"[y/N] ", b"shown): ")):
            os.write(fd, answers.pop(0).encode() + b"\n")
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))' "$@"
}

@test "one command lets git push, with the helper's token, which is nowhere inside" {
	put ../.git-credentials <<<"https://alice:$TOKEN@api.example.org"
	alice git config --global credential.helper store
	refute push
	run alice sjail --grant-push "$URL"
	assert_success
	assert_contains "from git's credential helper"
	push
	assert_pushed
	search='{ env; sjail --explain; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git ls-remote origin
		grep -rsh "" ~ /run/sjail/*.json /tmp; } 2>&1 | grep -ac -e "$1" -e "$(printf "alice:$1" | base64)"'
	run jail_sh "$search" "$TOKEN"
	assert_output 0
	assert alice grep -rq "$TOKEN" ../.local/state/sjail
	assert_equal "$(audit 'select(.event == "grant").rule')" "$URL"
}

@test "the token goes to that repository alone, even if the whole host is allowed" {
	grant "$URL"
	run jail curl -fsS https://api.example.org/other
	assert_failure
	alice sjail --grant api.example.org
	refute push https://api.example.org/git/private2.git
	grant https://api.example.org/git
	refute push https://api.example.org/git/private2.git
	jail curl -s -o /dev/null --path-as-is "$URL/../private2.git/info/refs" || true
	assert web_saw '.path | contains("private2")'
	refute web_saw .headers.authorization
}

@test "a remote is shown and asked about, and the token can be typed" {
	run grant
	assert_status 125
	assert_contains "run: sjail --grant-push $URL"
	run typing n
	assert_status 125
	refute push
	run typing y "$TOKEN"
	assert_success
	assert_contains "  $URL"
	refute_contains "$TOKEN"
	push
	assert_pushed
}

@test "an ssh remote is pushed to by HTTPS, with gh's token, and a gh in the project never runs" {
	alice git remote set-url origin git@api.example.org:git/private.git
	put bin/gh 755 <<<$'#!/bin/sh\necho planted'
	put ../tools/gh 755 <<<$'#!/bin/sh\n[ "$*" = "auth token --hostname api.example.org" ] && echo '$TOKEN
	alice_sh 'PATH=$PWD/bin:~/tools:$PATH sjail --grant-push "$(git remote get-url origin)"'
	push
	assert_pushed
}

@test "a git in the project does not run, even if it vanishes while sjail looks at it" {
	put planted 755 <<<$'#!/bin/sh\ntouch '"$PROJECT/ran"
	alice_sh 'mkdir bin; ln -s ../planted bin/git'
	# Only root can read the paths in a process that holds a token.
	CWD=$PROJECT run root_sh 'HOME=~alice PATH=$PWD/bin:$PATH strace -u alice -o trace \
		-P "$PWD/bin/git" -e inject=/^readlink:error=ENOENT sjail --grant-push "$1"' "$URL"
	assert_contains "found no token"
	assert alice grep -q INJECTED trace
	assert alice test ! -e ran
}

@test "git is not asked if a jail could have written its helper, or a config that it includes" {
	put helper 755 <<<$'#!/bin/sh\ntouch '"$PROJECT/ran"
	put settings <<<$'[credential]\nhelper = "!touch '"$PROJECT/ran\""
	for setting in "include.path "{"$PROJECT","~alice/${PROJECT##*/}"}/settings \
		"credential.helper $PROJECT/helper" \
		"credential.helper !~/${PROJECT##*/}/helper" "core.askPass $PROJECT/helper"; do
		alice rm -f ../.gitconfig ran
		alice git config --global "${setting% *}" "${setting#* }"
		run alice sjail --grant-push "$URL"
		assert_contains "git is not asked for a token"
		assert alice test ! -e ran
		alice_sh 'echo "url=$1" | git credential fill; test -e ran' "$URL"
	done
}

@test "a job can push too, by the ssh address as well" {
	alice git remote set-url origin git@api.example.org:git/private.git
	grant git@api.example.org:git/private.git
	jail srun git push -q origin "main:test-$BATS_TEST_NUMBER"
	assert_pushed
}

@test "the question names the account that a remote asks for" {
	alice git remote set-url origin https://admin@api.example.org/git/private.git
	run typing n
	assert_contains "Send the token of admin for api.example.org"
}

@test "an address that is not plain is refused, and not repeated" {
	for address in $'https://api.example.org/a\e[2J' https://alice:hidden@api.example.org/a \
		https://api.example.org/a/../b http://api.example.org/a 'https://*.example.org/a' \
		https://api.example.org/ "https://api.example.org/a' 'core.pager=hidden" ext::hidden; do
		alice git remote set-url origin "$address"
		run grant
		assert_status 125
		assert_contains "not the plain https or ssh address"
		refute_contains hidden
	done
	run alice sjail --grant-push "$URL"
	assert_status 125
	assert_contains "found no token"
}

@test "--revoke deletes the token, and a running jail loses it" {
	grant "$URL"
	spawn login alice sjail -q sh -c 'git ls-remote origin && touch fetched
		until [ -e revoked ]; do sleep 0.1; done; git push origin main:revoked'
	wait_for alice test -e fetched
	run alice sjail --revoke "$URL" --json
	assert_contains '"revoked"'
	alice touch revoked
	wait_spawn
	assert_failure
	refute push
	assert_equal "$(audit 'select(.event == "revoke").rule')" "$URL"
	run alice sjail --revoke "$URL"
	assert_contains "was not granted"
}

@test "the site's ceilings refuse it, and one made earlier can still be revoked" {
	for rule in '"network": { "allow": ["allowed.example.org"] }' '"credentials": []' \
		'"network": { "allow": ["api.example.org download"] }'; do
		site_policy <<<'{}'
		grant "$URL"
		site_policy <<<"{ \"enforce\": { $rule } }"
		refute push
		alice sjail --revoke "$URL"
		run grant "$URL"
		assert_status 125
		assert_contains "refused by the site's rule"
		assert jail true
	done
}
