#!/usr/bin/env bats
# Real clients through the proxy. Each runs against a host that is tunnelled, and against one that
# has a credential, where it must trust the jail's CA.

load lib/cluster
load lib/web

TOOLS=/opt/tools/proxy/bin
HOSTS=(allowed.example.org api.example.org)

start_ssh_server() {
	on_sh internet root 'set -e; mkdir -p /run/sshd
		ssh-keygen -q -t ed25519 -N "" -f /etc/host-key
		ssh-keygen -q -t ed25519 -N "" -f /scratch/alice/key
		cp /scratch/alice/key.pub /etc/authorized-keys
		chown alice /scratch/alice/key'
	serve internet 22 /usr/sbin/sshd -D -e -f /dev/null -h /etc/host-key \
		-o AuthorizedKeysFile=/etc/authorized-keys -o StrictModes=no
}

setup_file() {
	cluster_start --no-clients
	web_start
	make_packages
	start_ssh_server
	on internet root git init -q --bare -b main "$WEB/git/open"
	on internet root git init -q --bare -b main "$WEB/git/private"
	alice git init -q --bare -b main /scratch/alice/remote
}

with_credential() {
	put ../token <<<FAKE-FORGE-TOKEN
	web_config <<<'"credentials": [
		{ "file": "~/token", "host": "api.example.org", "scheme": "Basic", "user": "alice" } ]'
}

# round_trip URL: pushes a commit, and reads it from a fresh clone.
round_trip() {
	run jail_sh 'set -e; cd "$(mktemp -d)"; git init -q -b main one
		git -C one -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m pushed
		git -C one push -q "$1" main; git clone -q "$1" two; git -C two log --format=%s' "$1"
}

@test "git pushes and clones over HTTPS, with a forge's token as Basic authentication" {
	round_trip https://api.example.org/git/private
	assert_failure
	with_credential
	for url in allowed.example.org/git/open api.example.org/git/private; do
		round_trip "https://$url"
		assert_output pushed
	done
}

@test "git and ssh reach an allowed host over SSH, and are told of a denied one" {
	alice cp /scratch/alice/key .
	jail_sh 'mkdir -p ~/.ssh; printf "%s\n" "IdentityFile $PWD/key" "LogLevel ERROR" \
		"StrictHostKeyChecking accept-new" >~/.ssh/config'
	round_trip allowed.example.org:/scratch/alice/remote
	assert_output pushed
	run jail ssh -n allowed.example.org hostname
	assert_output internet
	round_trip denied.example.org:/scratch/alice/remote
	assert_contains "sjail: denied.example.org:22 is blocked"
	assert_contains "sjail --grant denied.example.org:22"
}

@test "Python's urllib and requests" {
	with_credential
	run jail python3 - "${HOSTS[@]}" <<-'EOF'
		import requests, ssl, sys, urllib.request
		strict = ssl.create_default_context()
		strict.verify_flags |= ssl.VERIFY_X509_STRICT
		for host in sys.argv[1:]:
		    print(urllib.request.urlopen(f'https://{host}', context=strict).status,
		          requests.get(f'https://{host}').status_code, requests.get(f'http://{host}').ok)
	EOF
	assert_output $'200 200 True\n200 200 True'
	assert web_saw .headers.authorization
}

@test "pip, and uv, which is written in Rust" {
	with_credential
	for host in "${HOSTS[@]}"; do
		run jail_sh 'set -e; index=https://$1/files/simple/
			python3 -m pip install -q --disable-pip-version-check -i "$index" -t "pip-$1" demo
			"$2/uv" pip install -q -p /usr/bin/python3 -i "$index" --target "uv-$1" demo
			python3 "pip-$1/demo.py"; python3 "uv-$1/demo.py"' "$host" "$TOOLS"
		assert_output $'demo from pip\ndemo from pip'
	done
	assert web_saw '.headers.authorization and (.headers["user-agent"] | startswith("uv/"))'
}

@test "conda and micromamba" {
	with_credential
	for host in "${HOSTS[@]}"; do
		for tool in "$TOOLS/micromamba" /opt/tools/jail/bin/conda; do
			run jail --home tmpfs bash -c '"$1" create -y -p /tmp/env \
				--override-channels -c "https://$2/files/conda" demo && cat /tmp/env/share/demo' \
				bash "$tool" "$host"
			assert_line "demo from conda"
		done
	done
}

@test "npm" {
	with_credential
	run jail_sh 'PATH=$1:$PATH; npm install --no-audit --no-fund --no-update-notifier --prefix . \
		--registry https://allowed.example.org/files/npm/ demo && node -r demo -e ""' "$TOOLS"
	assert_line "demo from npm"
	assert web_saw '.headers.authorization and .path == "/files/npm/demo.tgz"'
}

@test "Node's fetch and WebSocket" {
	with_credential
	run jail "$TOOLS/node" --no-warnings --input-type=module - "${HOSTS[@]}" <<-'EOF'
		for (const host of process.argv.slice(2))
			for (const s of ['', 's']) {
				const reply = await fetch(`http${s}://${host}`);
				const socket = new WebSocket(`ws${s}://${host}/socket`);
				socket.onopen = () => socket.send('echoed');
				const event = await new Promise(got => socket.onmessage = socket.onerror = got);
				console.log(reply.status, event.data);
			}
	EOF
	assert_equal "$(uniq -c <<<"$output" | xargs)" "4 200 echoed"
	assert web_saw '.headers.authorization and .path == "/socket"'
}

download_only() {
	web_config '"allow": ["allowed.example.org download", "api.example.org download"]' </dev/null
}

@test "download: git clones and fetches, and cannot push by HTTPS or SSH" {
	on internet root git init -q --bare -b main "$WEB/git/limited"
	url=https://allowed.example.org/git/limited
	round_trip "$url"
	assert_output pushed
	download_only
	run jail_sh 'set -e; git clone -q "$1" copy; git -C copy -c protocol.version=0 fetch -q
		git -C copy log --format=%s' "$url"
	assert_output pushed
	jail git -C copy -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m more
	run jail git -C copy push
	assert_failure
	assert_contains "limited by the rule allowed.example.org download"
	assert_contains "sjail --grant 'allowed.example.org:443 GET POST /git/limited'"
	run jail git -C copy push allowed.example.org:/scratch/alice/remote
	assert_contains "allowed.example.org:22 is blocked: requests to it are limited"
	alice sjail --grant 'allowed.example.org:443 GET POST /git/limited'
	assert jail git -C copy push
}

@test "download: pip, uv, conda and micromamba install" {
	download_only
	run jail_sh 'set -e; index=https://allowed.example.org/files/simple/
		python3 -m pip install -q --disable-pip-version-check -i "$index" -t pip demo
		"$1/uv" pip install -q -p /usr/bin/python3 -i "$index" --target uv demo
		python3 pip/demo.py; python3 uv/demo.py' "$TOOLS"
	assert_output $'demo from pip\ndemo from pip'
	for tool in "$TOOLS/micromamba" /opt/tools/jail/bin/conda; do
		run jail --home tmpfs bash -c '"$1" create -y -p /tmp/env --override-channels \
			-c https://allowed.example.org/files/conda demo && cat /tmp/env/share/demo' bash "$tool"
		assert_line "demo from conda"
	done
}

@test "download: npm installs and audits, and cannot publish" {
	put_on internet root "$WEB/files/npm/-/npm/v1/security/advisories/bulk" <<<'{}'
	put package.json <<<'{ "name": "mine", "version": "1.0.0" }'
	put .npmrc <<-'EOF'
		registry=https://allowed.example.org/files/npm/
		//allowed.example.org/files/npm/:_authToken=FAKE
		update-notifier=false
	EOF
	download_only
	run jail_sh 'PATH=$1:$PATH; npm install --no-audit demo && node -r demo -e "" && npm audit' "$TOOLS"
	assert_line "demo from npm"
	assert_line "found 0 vulnerabilities"
	run jail_sh 'PATH=$1:$PATH; npm publish' "$TOOLS"
	assert_contains E403
	assert_equal "$(audit 'select(.denied) | .method')" PUT
	refute web_saw '.method == "PUT"'
}
