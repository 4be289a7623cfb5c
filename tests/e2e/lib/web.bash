# shellcheck shell=bash
# The mock web of tests/probes/mock-web.py, for the proxy's tests. Load it after lib/cluster.
#
#   web_start                   in setup_file, after cluster_start
#   make_packages               serves a package named demo under /files/{simple,conda,npm}
#   web_config [NETWORK] <<EOF  alice's config: the mock's CA, these members of "network" (default:
#                               allow three hosts), and the further sections on stdin
#   jail [OPTION]... COMMAND    sjail, without its banner; also jail_sh TEXT [ARG]...
#   web_log FILTER              jq over what the mock has seen in this test; also web_saw CONDITION
#   audit FILTER                jq over the project's audit log

WEB=/var/web
WEB_CA=/usr/local/share/web-ca.pem

# make_certificate NAME [OPTION]...: writes NAME.pem, with its key.
make_certificate() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
		-subj "/CN=$1" -keyout "$1.key" -out "$1.crt" "${@:2}" 2>/dev/null
	cat "$1.crt" "$1.key" >"$1.pem"
}

web_start() {
	local host names='subjectAltName=DNS:*.example.org,IP:93.184.216.10'

	on internet root mkdir -p "$WEB"
	(
		cd "$BATS_FILE_TMPDIR" || exit
		make_certificate ca -addext keyUsage=keyCertSign
		make_certificate server -CA ca.crt -CAkey ca.key -addext "$names" \
			-addext basicConstraints=CA:FALSE
		make_certificate stranger -addext "$names"
		cp server.pem stranger.pem "$(host_path internet "$WEB")"
		for host in $(cluster_hosts); do
			put_on "$host" root "$WEB_CA" <ca.crt
		done
	)
	serve internet 80 prlimit --nofile=4096 mock-web.py "$WEB"
}

make_packages() {
	on_sh internet root 'set -e; mkdir -p "$1"/files/{simple/demo,conda/{noarch,linux-64,linux-aarch64},npm}
		cd "$(mktemp -d)"
		mkdir -p demo-1.dist-info info share package
		echo "print(\"demo from pip\")" >demo.py
		printf "Metadata-Version: 2.1\nName: demo\nVersion: 1\n" >demo-1.dist-info/METADATA
		printf "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n" >demo-1.dist-info/WHEEL
		touch demo-1.dist-info/RECORD
		wheel=demo-1-py3-none-any.whl
		python3 -m zipfile -c "$1/files/simple/demo/$wheel" demo.py demo-1.dist-info
		echo "<a href=\"$wheel\">$wheel</a>" >"$1/files/simple/demo/index.html"

		echo "demo from conda" >share/demo
		echo share/demo >info/files
		jq -n "{name: \"demo\", version: \"1\", build: \"0\", build_number: 0, depends: [],
			subdir: \"noarch\", noarch: \"generic\"}" >info/index.json
		archive=$1/files/conda/noarch/demo-1-0.tar.bz2
		python3 -m tarfile -c "$archive" info/files info/index.json share/demo
		echo "{}" | tee "$1"/files/conda/linux-{64,aarch64}/repodata.json >/dev/null
		jq --arg md5 "$(md5sum <"$archive" | cut -c-32)" --argjson size "$(wc -c <"$archive")" \
			"{packages: {\"demo-1-0.tar.bz2\": (. + {\$md5, \$size})}}" info/index.json \
			>"$1/files/conda/noarch/repodata.json"

		echo "console.log(\"demo from npm\")" >package/index.js
		jq -n "{name: \"demo\", version: \"1.0.0\"}" >package/package.json
		tar -czf "$1/files/npm/demo.tgz" package
		jq "{name, versions: {(.version): (. + {dist: {tarball: \$url}})}}" package/package.json \
			--arg url https://api.example.org/files/npm/demo.tgz >"$1/files/npm/demo"' "$WEB"
}

web_config() {
	local network=${1-'"allow": ["allowed.example.org", "api.example.org", "other.example.org"]'}

	echo "{ \"network\": { \"ca_file\": \"$WEB_CA\", $network }, $(cat) }" | user_config
}

jail() { alice sjail --quiet --ro /opt/tools "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }

web_log() {
	jq -r "$1" "$(host_path internet "$WEB/log")"
}

web_saw() {
	[[ $(web_log "select($1)") ]]
}

# Neither side of the one running proxy has ever held a tenth of the gigabyte that went through it.
assert_proxy_stayed_small() {
	local side peak

	for side in sjail-proxy sjail-proxy-net; do
		peak=$(root_sh 'awk "/^VmHWM/ { print \$2 }" "/proc/$(pgrep -x '$side')/status"')
		((peak > 0 && peak < 100000)) || fail "the peak memory of $side was $peak kB"
	done
}

audit() {
	alice sjail --log --json | jq -r "$1"
}

setup() {
	test_setup
	: >"$(host_path internet "$WEB/log")"
	web_config </dev/null
}
