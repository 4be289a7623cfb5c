#!/bin/bash
# tests/ports/build.sh rhel8|aarch64: builds everything for that target with warnings as errors, in
# build/TARGET, and runs the unit tests. docs/dev/testing.md says what this does and does not show.
#
# rhel8 needs micromamba. aarch64 needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
set -euo pipefail

top=$(cd "${0%/*}/../.." && pwd)
dir=$top/build/${1-}
root=$dir/root

prepare_rhel8() {
	local tools=$dir/tools libdir

	[[ -d $tools ]] || micromamba create -qy -p "$tools" --override-channels -c conda-forge \
		gcc_impl_linux-64=8.5 sysroot_linux-64=2.28
	[[ -d $root ]] || micromamba create -qy -p "$root" --override-channels -c conda-forge \
		json-c=0.13.1 openssl=1.1.1 libseccomp=2.4.4 cmocka
	# conda-forge has neither of these. The system's libraries need the system's newer libc.
	libdir=/usr/lib/$(gcc -print-multiarch)
	ln -sfn /usr/include/{slurm,http_parser.h} "$root/include"
	ln -sf "$libdir"/{libslurm.so,libhttp_parser.so} "$root/lib"
	# gcc 8 gives the first warning for sound designated initialisers; cmocka 2, the second.
	settings=(CFLAGS="-O2 -Wno-missing-field-initializers -Wno-deprecated-declarations"
		CC="$tools/bin/x86_64-conda-linux-gnu-gcc"
		CPPFLAGS="-isystem $root/include"
		LDFLAGS="-L$root/lib -Wl,-rpath,$root/lib -Wl,--allow-shlib-undefined"
		PKG_CONFIG_LIBDIR="$root/lib/pkgconfig" SECCOMP_CFLAGS=" " SECCOMP_LIBS=-lseccomp)
}

# The packages are unpacked here; the machine's own apt and dpkg stay as they are.
prepare_aarch64() {
	local libdir=$root/usr/lib/aarch64-linux-gnu package
	local apt=(apt-get -qqy -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o Dir::State="$dir/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$dir/apt"
		-o APT::Sandbox::User="$(id -un)" --no-install-recommends --download-only)

	if [[ ! -d $root ]]; then
		mkdir -p "$dir"/apt/{lists,archives}/partial
		"${apt[@]}" update
		"${apt[@]}" install libjson-c-dev libseccomp-dev libssl-dev libhttp-parser-dev \
			libslurm-dev libcmocka-dev libc6-dev
		for package in "$dir"/apt/archives/*.deb; do
			dpkg-deb --extract "$package" "$root"
		done
		find "$root" -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$root" {} \;
	fi
	export PKG_CONFIG_SYSROOT_DIR=$root
	settings=(--host=aarch64-linux-gnu CFLAGS=-O2 CC="aarch64-linux-gnu-gcc --sysroot=$root"
		LDFLAGS="-L$libdir -Wl,-rpath-link,$libdir:$root/lib/aarch64-linux-gnu"
		PKG_CONFIG_LIBDIR="$libdir/pkgconfig")
	# Not qemu's own prefix, which would also redirect what the tests open.
	runner="qemu-aarch64 $root/lib/ld-linux-aarch64.so.1"
	runner+=" --library-path $libdir:$root/lib/aarch64-linux-gnu"
}

if [[ ${1-} != rhel8 && ${1-} != aarch64 ]]; then
	echo "usage: $0 rhel8|aarch64" >&2
	exit 2
fi
mkdir -p "$dir"
"prepare_$1"
[[ -x $top/configure ]] || autoreconf --install "$top"
cd "$dir"
[[ -e Makefile ]] || ../../configure --quiet --enable-werror "${settings[@]}"
make --silent --keep-going -j"$(nproc)" check LOG_COMPILER="${runner-}"
