#!/usr/bin/env bats
# What `./dev packages --build` made: the debs, the rpms, and the tarball.

export TEST_TIMEOUT=1100
load ../e2e/lib/cluster

PACKAGES=$SJAIL_BUILD/packages

setup_file() {
	export RELEASE
	RELEASE=$("$SOURCE_DIR/packaging/slurm-release")
}

setup() { :; }
teardown() { :; }

@test "the debs pass lintian" {
	run lintian --allow-root --fail-on error,warning "$PACKAGES"/*.deb
	assert_success
}

@test "only the chaperon and the plugin are tied to Slurm, in the debs" {
	run dpkg-deb --field "$PACKAGES"/sjail_*.deb Depends
	assert_contains libseccomp
	refute_contains slurm
	run dpkg-deb --field "$PACKAGES"/sjail-slurm_*+slurm"$RELEASE"_*.deb Depends
	assert_contains "slurm-client (>= $RELEASE~)"
	assert_contains "slurm-client (<< $RELEASE.999)"
	run dpkg-deb --field "$PACKAGES"/sjail-spank_*.deb Depends
	assert_matches "sjail-slurm \(= [0-9.]+\+slurm$RELEASE\)"
}

@test "and in the rpms" {
	run rpm -qp --requires --list "$PACKAGES"/sjail-[0-9]*.rpm
	assert_line /usr/bin/sjail
	refute_matches 'libslurm\.so|sjail-chaperon|spank_sjail'
	run rpm -qp --requires --list "$PACKAGES"/sjail-slurm-[0-9]*.rpm
	assert_line "slurm >= $RELEASE"
	assert_line "slurm < $RELEASE.999"
	assert_matches '/sjail/sjail-chaperon'
	run rpm -qp --requires --list "$PACKAGES"/sjail-spank-[0-9]*.rpm
	assert_matches "sjail-slurm.* = .*slurm$RELEASE"
	assert_matches '/slurm/spank_sjail.so'
	assert_line /etc/slurm/plugstack.conf.d/sjail.conf
}

@test "the AppArmor profile compiles, and names the programs that make namespaces" {
	dpkg-deb --extract "$PACKAGES"/sjail_*.deb "$BATS_TEST_TMPDIR"
	cd "$BATS_TEST_TMPDIR"
	assert apparmor_parser --skip-kernel-load --skip-cache usr/share/sjail/apparmor/sjail
	run sed -n 's/^profile .* "\/\(.*\)" .*/\1/p' usr/share/sjail/apparmor/sjail
	assert_equal "${#lines[@]}" 2
	assert ls "${lines[@]}"
}

@test "a user installs the tarball in their home, and runs jailed jobs with no plugin" {
	local sjail=/home/alice/.local/bin/sjail

	cluster_start --spank none
	root rm -r /opt/sjail
	alice tar -xz <"$(echo "$PACKAGES"/sjail-*.tar.gz)"
	assert alice_sh 'cd sjail-*/ && ./configure --prefix="$HOME/.local" --sysconfdir=/etc CFLAGS=-O0 &&
		make -j"$(nproc)" install && rm -r "$PWD"'
	new_project ""
	assert_equal "$(alice srun cat "$SSH_KEY")" "$SSH_KEY_TEXT"
	alice $sjail -q sbatch --wait --output=out --wrap "cat $SSH_KEY; srun cat $SSH_KEY; touch $sjail; true"
	run alice cat out
	assert_equal "$(grep -c "$SSH_KEY: No such file" <<<"$output")" 2
	assert_contains "cannot touch '$sjail'"
	run alice $sjail --rw /home/alice/.local/libexec true
	assert_contains "the jail could change sjail's installation"
}
