# shellcheck shell=bash disable=SC2154 # $top and $build are set by ./dev
# The debs and rpms. `./dev packages` runs its --build and --try stages, each in a Debian root.

PACKAGES=$build/packages
PACKAGE_WORK=$build/packaging

# Leaves the tarball of `make dist` in $PACKAGES, and unpacks it.
make_tarball() {
	rm -rf "$PACKAGES" "$PACKAGE_WORK"
	mkdir -p "$PACKAGES" "$PACKAGE_WORK/sjail"
	configure_default
	quietly "$PACKAGE_WORK/dist.log" make_in "$build" dist
	mv "$build"/sjail-*.tar.gz "$PACKAGES"
	tar -xf "$PACKAGES"/sjail-*.tar.gz -C "$PACKAGE_WORK/sjail" --strip-components=1
}

build_debs() {
	say "building the debs"
	cp -R "$PACKAGE_WORK/sjail"/{packaging/debian,}
	quietly "$PACKAGE_WORK/deb.log" env -C "$PACKAGE_WORK/sjail" dpkg-buildpackage -b --no-sign
	cp "$PACKAGE_WORK"/*.deb "$PACKAGES"
}

# These only prove the spec, as they link Debian's libraries; so they are built in a hurry. Debian's
# rpm knows of no installed package, and cannot check what the build requires.
build_rpms() {
	say "building the rpms"
	quietly "$PACKAGE_WORK/rpm.log" rpmbuild -tb --nodeps --define "_topdir $PACKAGE_WORK/rpm" \
		--define 'optflags -O0' --define 'debug_package %{nil}' \
		--define "slurm_release $(packaging/slurm-release)" "$PACKAGES"/sjail-*.tar.gz
	cp "$PACKAGE_WORK"/rpm/RPMS/*/*.rpm "$PACKAGES"
}

build_packages() {
	install_packages build base ../packages/tools
	make_tarball
	PATH=/usr/lib/ccache:$PATH build_debs
	PATH=/usr/lib/ccache:$PATH build_rpms
	jobs=1 filter='' run_e2e_tests tests/packages/built.bats
	summary
}

try_packages() {
	install_packages ../packages/bats
	jobs=1 filter='' run_e2e_tests tests/packages/installed.bats
	summary
}

# The sysroot is what a user of RHEL 8 gets.
try_conda() {
	local dir=$build/conda

	command -v micromamba >/dev/null || die "micromamba is missing" "put it on PATH"
	install_packages build base
	build_probes
	mkdir -p "$dir"
	[[ -d $dir/env ]] || quietly "$dir/log" micromamba create --yes --override-channels \
		--channel conda-forge --prefix "$dir/env" --relocate-prefix /home/alice/env \
		c-compiler json-c libseccomp openssl pkg-config automake make sysroot_linux-64=2.28
	quietly "$dir/log" env -C "$dir" apt-get download libhttp-parser-dev libhttp-parser2.9 \
		libslurm-dev 'libslurm[0-9]*'
	jobs=1 filter='' run_e2e_tests tests/packages/conda.bats
	summary
}

dev_packages() {
	local suite=${1:-trixie}

	case $suite in
	--build) build_packages ;;
	--try) try_packages ;;
	--conda) try_conda ;;
	*)
		[[ $# -lt 2 && $suite =~ ^[a-z]+$ ]] ||
			die "packages takes a Debian release" "for example: ./dev packages trixie"
		install_packages debian
		mkdir -p "$build"
		as_root build-aux/dev/debian-root.sh "$suite" "$TOOL_CACHE" packages --build
		as_root build-aux/dev/debian-root.sh --fresh "$suite" "$TOOL_CACHE" packages --try
		say "the packages are in ${PACKAGES#"$top"/}"
		;;
	esac
}
