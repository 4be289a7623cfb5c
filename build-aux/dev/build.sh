# shellcheck shell=bash disable=SC2154 # $top and $build are set by ./dev
# Building. Each configuration has a directory of its own in ./build.

# Prints compiler $1, behind ccache if there is one.
cached() {
	if command -v ccache >/dev/null; then echo "ccache $1"; else echo "$1"; fi
}

# Lets checkouts and build directories share ccache's results.
export CCACHE_BASEDIR=$top CCACHE_NOHASHDIR=1

# configure_in DIR ARG...: does nothing if DIR is already configured with these arguments.
configure_in() {
	local dir=$1
	shift
	[[ ! -e config.status ]] ||
		die "the source directory is configured, so nothing can be built in $dir" \
			"run make distclean; afterwards use ./dev build or make -C build"
	mkdir -p "$dir"
	(
		flock 9
		[[ -x configure ]] || quietly "$dir/autoreconf.log" autoreconf --install
	) 9<"$top"
	[[ ! -e $dir/Makefile || $(cat "$dir/arguments" 2>/dev/null) != "$*" ]] || return 0
	say "configuring ${dir#"$top"/}"
	quietly "$dir/configure.log" env -C "$dir" "$(realpath --relative-to "$dir" configure)" "$@"
	echo "$*" >"$dir/arguments"
}

# make_in DIR [TARGET]...: prints only warnings and errors.
make_in() {
	make -C "$1" --silent --no-print-directory -j"$(nproc)" V=0 LIBTOOLFLAGS=--silent "${@:2}"
}

configure_default() {
	configure_in "$build" --prefix=/opt/sjail --sysconfdir=/etc --enable-werror \
		CC="$(cached "${CC:-gcc}")" "$@"
}

build_probes() {
	local source probe kind

	mkdir -p "$build/probes"
	for source in tests/probes/*; do
		probe=$build/probes/${source##*/}
		case ${source##*/} in
		mpi-*.c) ;;
		*.c)
			kind=()
			[[ $source != *.so.c ]] || kind=(-shared -fPIC)
			[[ ${probe%.c} -nt $source ]] || $(cached gcc) -std=gnu11 -D_GNU_SOURCE= -O2 -g \
				-Wall -Wextra -Werror -pthread "${kind[@]}" -o "${probe%.c}" "$source"
			;;
		*.py | *.sh) [[ $probe -nt $source ]] || install -m 755 "$source" "$probe" ;;
		esac
	done
}

# Builds all that the test cluster shows: $build/stage, $build/probes and $build/tools. Any
# arguments are for configure.
stage_build() {
	configure_default "$@"
	(
		flock 9
		make_in "$build" 9<&-
		rm -rf "$build/stage.new"
		quietly "$build/install.log" make_in "$build" install DESTDIR="$build/stage.new" 9<&-
		mkdir -p "$build"/stage{,.new}
		# A cluster may be copying the stage right now: replace it only if it has changed.
		if ! diff -rq --no-dereference "$build"/stage{,.new} &>/dev/null; then
			rm -rf "$build/stage"
			mv "$build"/stage{.new,}
		fi
		rm -rf "$build/stage.new"
		build_probes 9<&-
		link_tools
	) 9>"$build/lock"
}

dev_build() {
	(($# == 0)) || die "build takes no arguments" "for other settings, use ./dev install or configure"
	install_packages build base
	stage_build
}

dev_install() {
	local dir=$build/install target=/usr/local arg

	for arg; do
		[[ $arg != --prefix=* ]] || target=${arg#*=}
		[[ $arg != --prefix ]] || die "--prefix needs its value after '='"
	done
	install_packages build
	# Objects hold the paths that they were configured with.
	[[ $(cat "$dir/arguments" 2>/dev/null) == "--sysconfdir=/etc${*:+ $*}" ]] || rm -rf "$dir"
	configure_in "$dir" --sysconfdir=/etc "$@"
	make_in "$dir"
	say "installing in ${DESTDIR-}$target"
	target=${DESTDIR-}$target
	until [[ -e $target ]]; do target=$(dirname "$target"); done
	if [[ -w $target ]]; then
		quietly "$dir/install.log" make_in "$dir" install
	else
		as_root true
		quietly "$dir/install.log" as_root make -C "$dir" install DESTDIR="${DESTDIR-}"
	fi
}
