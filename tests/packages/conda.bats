#!/usr/bin/env bats
# `./dev packages --conda`: alice runs install.sh with conda-forge's compiler and libraries, on a
# login node with no headers and, as is usual on Debian, no libslurm. She then
# deletes the environment.

export TEST_TIMEOUT=900
load ../e2e/lib/cluster
load ../e2e/lib/web

CONDA=/home/alice/env
PREFIX=/home/alice/.local

setup_file() {
	local home host

	cluster_start --spank none --writable-usr
	for host in login node1 node2; do
		on_sh $host root 'rm /usr/lib/*/libslurm.so*'
	done
	web_start
	rm -rf "$CLUSTER_DIR"/shared/opt/sjail/*
	home=$CLUSTER_DIR/shared/home/alice
	cp -a "$SJAIL_BUILD/conda/env" "$home"
	mkdir "$home/sjail"
	git -C "$SOURCE_DIR" -c safe.directory='*' ls-files -z --cached --others --exclude-standard |
		tar -C "$SOURCE_DIR" -c --null --files-from - | tar -x -C "$home/sjail"
	cp "$SJAIL_BUILD"/conda/*.deb "$home/sjail"
	root chown -R alice: $CONDA /home/alice/sjail
	root mount -t tmpfs none /usr/include
	CWD=/home/alice/sjail alice_sh 'CONDA_PREFIX=$1 PATH=$1/bin:$PATH CFLAGS=$2 ./install.sh ./*.deb' \
		$CONDA "-O0" >"$BATS_FILE_TMPDIR/said"
	alice rm -rf $CONDA /home/alice/sjail
}

jail() { alice $PREFIX/bin/sjail --quiet "$@"; }

@test "it says what to do next" {
	run cat "$BATS_FILE_TMPDIR/said"
	assert_contains "conda-linux-gnu-gcc"
	assert_contains "export PATH=$PREFIX/bin:"
	assert_contains "sjail --doctor"
	assert jail --doctor
}

@test "a job and its steps run in the jail" {
	job='srun sh -c "cat $0 || sjail --version"'
	run alice srun cat "$SSH_KEY"
	assert_contains "$SSH_KEY_TEXT"
	jail sbatch --wait --nodes=2 --output=out --wrap "${job/\$0/$SSH_KEY}"
	run alice cat out
	assert_equal "$(grep -c 'No such file' <<<"$output") $(grep -c '^sjail [0-9]' <<<"$output")" "2 2"
}

@test "no program loads a library that a jail planted, and the copies cannot be made writable" {
	for backend in native bwrap; do
		jail --backend $backend sh -c 'mkdir -p "$0"; echo >"$0/libc.so.6"' $PREFIX/libexec/sjail/lib
		assert jail --backend $backend sjail --version
	done
	user_config <<<'{ "accept_gaps": ["process-list", "signals"] }'
	assert jail --backend landlock sjail --version
	run jail --rw $PREFIX/libexec/sjail/lib true
	assert_contains "sjail's installation"
}

@test "OpenSSL trusts the system's authorities, and reads nothing from the environment" {
	put $CONDA/ssl/openssl.cnf <<-'EOF'
		config_diagnostics = 1
		openssl_conf = absent
	EOF
	alice cp "$WEB_CA" $CONDA/ssl/cert.pem
	put ../token <<<FAKE-FORGE-TOKEN
	user_config <<<'{ "network": { "allow": ["api.example.org"] },
		"credentials": [ { "file": "~/token", "host": "api.example.org", "scheme": "Bearer" } ] }'
	refute jail curl -fsS https://api.example.org
	root_sh 'cat "$1" >>/etc/ssl/certs/ca-certificates.crt' "$WEB_CA"
	assert jail curl -fsS https://api.example.org
	assert web_saw .headers.authorization
}
