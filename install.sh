#!/bin/bash
# Builds sjail and installs it for one user, without root. See docs/install.md.
set -euo pipefail

top=$(dirname "$(readlink -f "$0")")
work=$top/build/user-install
unpacked=$work/unpacked
links=$work/links # what the compiler would not find by itself
prefix=$HOME/.local slurm='' packages=() missing=() hints=() library_dirs=()
programs=(sjail sjail-proxy sjail-proxy-net) # those whose libraries are copied
conda_helps=''
settings=(--sysconfdir=/etc) ldflags=("-L$links" '-Wl,--allow-shlib-undefined')

usage() {
	cat <<'END'
usage: ./install.sh [OPTION]... [PACKAGE.deb|PACKAGE.rpm]...

  --prefix DIR      where to install (default: ~/.local); compute nodes must see it
  --with-slurm DIR  where Slurm is installed (default: beside sbatch)
  --without-slurm   build the jail alone

Each PACKAGE, for the HTTP parser or Slurm's headers and library, is unpacked for this build only.
END
}

die() {
	echo "install.sh: $1" >&2
	echo "  fix: $2" >&2
	exit 1
}

have() { command -v "$1" >/dev/null; }
is_system() { [[ $1 == /usr/lib* || $1 == /lib* ]]; }

# Runs a command, and shows its output only if it fails.
step() {
	"$@" >>"$work/log" 2>&1 </dev/null && return
	tail -n 20 "$work/log" >&2
	die "failed: $1" "see $work/log"
}

# lack WHAT DEBIAN RHEL CONDA
lack() {
	missing+=("$(printf '  %-16s %-20s %-20s %s' "$@")")
	[[ $4 == '(none)' ]] || conda_helps=yes
}

read_arguments() {
	while (($#)); do
		case $1 in
		--prefix=* | --with-slurm=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
		--prefix | --with-slurm)
			[[ ${2-} ]] || die "$1 needs a directory" "see ./install.sh --help"
			printf -v "${1##*-}" %s "$(realpath -ms -- "${2/#\~\//$HOME/}")"
			shift
			;;
		--without-slurm) slurm=no ;;
		*.deb | *.rpm) packages+=("$(realpath -m -- "$1")") ;;
		-h | --help) usage && exit ;;
		*) die "unknown argument '$1'" "see ./install.sh --help" ;;
		esac
		shift
	done
	[[ $top$prefix$slurm != *[^[:alnum:]/._+@-]* ]] ||
		die "make cannot work with a space or the like in $top or $prefix" "use a plain path"
	local above=$prefix
	until [[ -e $above ]]; do above=$(dirname "$above"); done
	[[ -d $above && -w $above ]] || die "you cannot write $above" "name another place with --prefix"
}

unpack() {
	case $1 in
	*.deb) dpkg-deb --extract "$1" "$unpacked" ;;
	*.rpm) rpm2cpio "$1" | (cd "$unpacked" && cpio --quiet -idm --no-absolute-filenames) ;;
	esac
}

find_tools() {
	local tool

	[[ ${CC-} ]] || CC=$(compgen -G "${CONDA_PREFIX:-/nonexistent}/bin/*-conda-linux-gnu-gcc") || CC=cc
	read -ra cc <<<"$CC"
	if ! "${cc[@]}" -x c -o "$work/try" - <<<'int main(void) { return 0; }' 2>>"$work/log"; then
		lack 'C compiler' 'gcc libc6-dev' gcc c-compiler
		cc=()
	elif ! "${cc[@]}" -E - <<<'#include <threads.h>' &>/dev/null; then
		lack 'glibc 2.28' libc6-dev glibc-devel 'sysroot_linux-64=2.28'
	fi
	have make || lack make make make make
	have pkg-config || lack pkg-config pkg-config pkgconf-pkg-config pkg-config
	for tool in autoconf automake; do
		[[ -x $top/configure ]] || have $tool || lack $tool $tool $tool $tool
	done
	if [[ ${CONDA_PREFIX-} && $("${cc[@]:-false}" -dumpmachine) == *-conda-* ]]; then
		export PKG_CONFIG_PATH=$CONDA_PREFIX/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
		# Conda's gcc would make each program load libraries from the environment.
		"${cc[@]}" -dumpspecs | sed -n '/^\*link_command:/,/^$/p' >"$work/specs"
		ldflags+=("-specs=$work/specs")
	fi
}

# find_library MODULE VERSION HEADER
find_library() {
	local flags dir

	if ! have pkg-config; then
		[[ $(find /usr/include "${CONDA_PREFIX:-/usr}/include" -maxdepth 2 -path "*/$3" 2>/dev/null) ]]
		return
	fi
	pkg-config --atleast-version="$2" "$1" || return
	read -ra flags < <(pkg-config --cflags "$1")
	((${#cc[@]} == 0)) || "${cc[@]}" "${flags[@]}" -E - <<<"#include <$3>" &>/dev/null || return
	dir=$(pkg-config --variable=libdir "$1")
	is_system "$dir" || library_dirs+=("$dir")
}

# library_in NAME ROOT...: prints the first such file.
library_in() {
	local root file

	for root in "${@:2}"; do
		for file in "$root"/{lib64,lib/"$(uname -m)"-linux-gnu,lib}/"$1"; do
			[[ ! -e $file ]] || { echo "$file" && return; }
		done
	done
	return 1
}

# borrow HEADER LIBRARY ROOT...: links the header from the packages or the last ROOT, and the library
# from any ROOT. A package of headers holds a link to the library, which names their release.
borrow() {
	local name=$2 from=${*: -1} link library

	if [[ -e $unpacked/usr/include/$1 ]]; then
		from=$unpacked/usr
		link=$(find "$from" -name "$2" -printf '%l' -quit)
		name=${link##*/}
	fi
	[[ -e $from/include/$1 && $name ]] && library=$(library_in "$name" "${@:3}") || return
	ln -s "$from/include/$1" "$links"
	ln -s "$library" "$links/$2"
	[[ $library != "$unpacked"/* ]] || library_dirs+=("${library%/*}")
}

find_parser() {
	if have pkg-config && find_library libllhttp 9 llhttp.h; then
		settings+=(--with-llhttp)
	elif borrow llhttp.h libllhttp.so "$unpacked/usr" /usr; then
		settings+=(--with-llhttp "HTTP_CFLAGS=-I$links" HTTP_LIBS=-lllhttp)
	elif ! borrow http_parser.h libhttp_parser.so "$unpacked/usr" /usr; then
		lack 'HTTP parser' libhttp-parser-dev http-parser-devel '(none)'
		hints+=('apt-get download libhttp-parser-dev libhttp-parser2.9'
			"dnf download --arch $(uname -m) http-parser-devel http-parser   (RHEL 10: llhttp-devel llhttp)")
	fi
}

# has_library ROOT DEPTH PATTERN
has_library() {
	[[ $(find "$1"/lib{,64,/*-linux-gnu}/ -maxdepth "$2" -name "$3" 2>/dev/null) ]]
}

# No client is run. The first sbatch may be a site's wrapper, far from the libraries. Debian's
# clients use one of their own, so a host can lack libslurm, which then comes from a package too.
find_slurm() {
	local client root

	[[ $slurm != no ]] || { settings+=(--without-slurm) && return; }
	while [[ ! $slurm ]] && read -r client; do
		root=$(dirname "$(dirname "$(readlink -f "$client")")")
		! has_library "$root" 2 'libslurm*.so*' || slurm=$root
	done < <(type -ap sbatch && echo /usr/bin/sbatch)
	if [[ ! $slurm ]]; then
		missing+=("  Slurm: put sbatch on PATH, or add --with-slurm DIR or --without-slurm")
		return
	fi
	root=$slurm
	has_library "$root" 1 'libslurm.so*' || root=$unpacked/usr programs+=(sjail-chaperon)
	if ! borrow slurm libslurm.so "$root"; then
		lack "Slurm's headers" libslurm-dev slurm-devel '(none)'
		hints+=("apt-get download libslurm-dev 'libslurm[0-9]*'"
			"dnf download slurm-devel   (either way, of the Slurm release in $slurm)")
	elif [[ $slurm != /usr ]]; then
		settings+=("--with-slurm=$slurm")
	fi
}

report_missing() {
	((${#missing[@]})) || return 0
	echo "install.sh: the build needs these, so nothing was installed:"
	printf '  %-16s %-20s %-20s %s\n' '' Debian RHEL conda-forge
	printf '%s\n' "${missing[@]}"
	[[ ! $conda_helps ]] || cat <<-'END'
		  fix: without root, take conda-forge's (see docs/install.md):
		    conda create -n build -c conda-forge c-compiler make pkg-config automake json-c libseccomp openssl
		    conda activate build
	END
	((${#hints[@]})) || exit 1
	echo "  fix: for (none), download the system's packages, and name the files after ./install.sh:"
	printf '    %s\n' "${hints[@]}"
	exit 1
} >&2

# An OpenSSL that is not the system's would read its settings and authorities from where it came.
find_authorities() {
	local file

	! is_system "$(pkg-config --variable=libdir openssl)" || return 0
	for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
		/etc/ssl/ca-bundle.pem; do
		[[ ! -e $file ]] || { settings+=("--with-ca-bundle=$file") && return; }
	done
	die "this system has no bundle of certificate authorities" "ask for the package ca-certificates"
}

# Libraries that are not the system's are copied to libexec/sjail/lib, which no jail may write. The
# search path is relative, since in a jail the prefix may lie in the private home, which it can write.
# shellcheck disable=SC2016 # for the loader and for make
build() {
	local inside=/run/sjail/libexec/lib jobs

	echo "-Wl,--disable-new-dtags,-rpath,\$ORIGIN/../libexec/sjail/lib:$inside" >"$work/bin.flags"
	echo "-Wl,--disable-new-dtags,-rpath,\$ORIGIN/lib:$inside" >"$work/libexec.flags"
	[[ -x $top/configure ]] || step autoreconf --install "$top"
	step ../../configure --disable-dependency-tracking --prefix="$prefix" "${settings[@]}" CC="$CC" \
		AR="$("${cc[@]}" -print-prog-name=ar)" RANLIB="$("${cc[@]}" -print-prog-name=ranlib)" \
		CPPFLAGS="-isystem $links ${CPPFLAGS-}" LDFLAGS="${ldflags[*]}"
	((${#library_dirs[@]} == 0)) || ldflags+=('$(if $(filter %.so sjail-shim,$@),,'
		'@$(if $(filter sjail sjail-proxy,$@),bin,libexec).flags)')
	jobs=$(nproc)
	step make -j$((jobs < 8 ? jobs : 8)) LDFLAGS="${ldflags[*]}"
}

# A compiler's wrapper can add a search path of its own, which a jail might later write.
check_search_paths() {
	local dir

	"$("${cc[@]}" -print-prog-name=readelf)" -d "${programs[@]}" >dynamic
	while read -r dir; do
		[[ $dir == \$ORIGIN/* || $dir == /run/sjail/* || $(stat -c %u "$dir") == 0 ]] ||
			die "$CC makes sjail load libraries from $dir" "set CC to the system's or conda's gcc"
	done < <(sed -n 's/.*(R\(UN\)\?PATH).*\[\(.*\)\]/\2/p' dynamic | tr : '\n')
}

install_files() {
	local lib=$prefix/libexec/sjail/lib name file

	LD_LIBRARY_PATH=$(IFS=: && echo "${library_dirs[*]}") ldd "${programs[@]}" |
		awk '$2 == "=>" { print $1, $3 }' | sort -u >loaded
	! grep ' not$' loaded >&2 || die "those libraries cannot be found" "see $work/log"
	step make install
	rm -rf "$lib"
	while read -r name file; do
		is_system "$file" || install -D -m 755 "$file" "$lib/$name"
	done <loaded
}

read_arguments "$@"
umask 022
unset LD_RUN_PATH DESTDIR
rm -rf "$work"
mkdir -p "$unpacked" "$links" || die "cannot build in $top" "copy it to a place of your own"
for package in "${packages[@]}"; do
	step unpack "$package"
done
find_tools
find_library json-c 0.13 json.h || lack 'json-c 0.13' libjson-c-dev json-c-devel json-c
find_library libseccomp 2.5 seccomp.h || lack 'libseccomp 2.5' libseccomp-dev libseccomp-devel libseccomp
find_library openssl 1.1.1 openssl/ssl.h || lack 'OpenSSL 1.1.1' libssl-dev openssl-devel openssl
find_parser
find_slurm
report_missing
find_authorities

echo "Building with $CC. The log is $work/log."
cd "$work"
build
check_search_paths
install_files
cd "$top"
rm -rf "$work"
echo "Installed $("$prefix/bin/sjail" --version) in $prefix."
[[ $(command -v sjail) == "$prefix/bin/sjail" ]] ||
	echo "Run this, and add it to ~/.bashrc: export PATH=$prefix/bin:\$PATH"
echo "Then check this host: sjail --doctor"
