#!/usr/bin/env bats
# sjail, built and installed away from this checkout, runs the demonstration's job.

export TEST_TIMEOUT=900
load lib/cluster

# Clones the working tree as git would commit it, so that a file which git ignores is missed here.
setup_file() {
	local origin=$BATS_FILE_TMPDIR/origin.git
	local git=(git --git-dir "$origin" --work-tree "$SOURCE_DIR"
		-c user.name=test -c user.email=test@example.org)

	git init --quiet --bare "$origin"
	"${git[@]}" add --all
	"${git[@]}" commit --quiet --message 'The working tree'
	git clone --quiet "$origin" "$BATS_FILE_TMPDIR/clone"
	# Both builds have the same layout and flags, so the second comes from the cache.
	export CCACHE_DIR=$BATS_FILE_TMPDIR/ccache CCACHE_NOHASHDIR=1 CC="ccache gcc" CFLAGS=-O0
}

setup() { :; }
teardown() { :; }

# The cluster shows $SJAIL_BUILD/stage/opt/sjail, and no source or build directory.
assert_installation_runs_the_job() {
	assert test -x "$BATS_TEST_TMPDIR/stage/opt/sjail/bin/sjail"
	SJAIL_BUILD=$BATS_TEST_TMPDIR run "$SOURCE_DIR/tests/cluster/demo"
	assert_success
	assert_line "srun step on node2: cat: $SSH_KEY: No such file or directory"
}

@test "installed from a git clone by ./dev install, it runs a jailed job" {
	cd "$BATS_FILE_TMPDIR/clone"
	DESTDIR=$BATS_TEST_TMPDIR/stage run ./dev install --prefix=/opt/sjail
	assert_success
	assert_equal "$(git status --porcelain)" ""
	assert_installation_runs_the_job
}

@test "installed from a make dist tarball, it runs a jailed job" {
	cd "$BATS_FILE_TMPDIR/clone"
	run sh -ec '[ -e build/install/Makefile ] || { autoreconf --install
		mkdir -p build/install; env -C build/install ../../configure; }
		make -C build/install dist'
	assert_success
	tar -xf build/install/sjail-*.tar.gz -C "$BATS_TEST_TMPDIR"

	cd "$BATS_TEST_TMPDIR"/sjail-*
	export CCACHE_BASEDIR=$PWD DESTDIR=$BATS_TEST_TMPDIR/stage
	run sh -ec 'mkdir -p build/install; cd build/install
		../../configure --prefix=/opt/sjail --sysconfdir=/etc; make; make install'
	assert_success
	assert_installation_runs_the_job
}

@test "install.sh names all that is missing at once, and installs nothing" {
	cd "$BATS_FILE_TMPDIR/clone"
	run unshare --mount sh -ec 'mount -t tmpfs none /usr/include
		CC=absent PKG_CONFIG_LIBDIR=/nonexistent ./install.sh --prefix "$0"' "$BATS_TEST_TMPDIR/prefix"
	assert_status 1
	assert_matches 'C compiler +gcc libc6-dev +gcc +c-compiler'
	assert_matches 'libjson-c-dev +json-c-devel +json-c'
	assert_matches 'libseccomp-dev +libseccomp-devel +libseccomp'
	assert_matches 'libssl-dev +openssl-devel +openssl'
	assert_matches 'libhttp-parser-dev +http-parser-devel +\(none\)'
	assert_matches 'libslurm-dev +slurm-devel +\(none\)'
	assert_contains 'apt-get download libslurm-dev'
	assert_line "    $(grep '^conda create' "$SOURCE_DIR/docs/install.md")"
	refute test -e "$BATS_TEST_TMPDIR/prefix"
}
