#!/bin/bash
# debian-root.sh [--fresh] SUITE TOOL_CACHE ARG...: runs `./dev ARG...` on a copy of the working
# tree, as an ordinary user with sudo, in a minimal root of another Debian release. The root is kept
# for the next run, unless it is --fresh. Run as root by `./dev debian` and `./dev packages`.
set -euo pipefail

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
ROOTS=/var/cache/sjail-cluster/debian
USER_HOME=/home/developer

arguments=("$@") fresh=''
[[ $1 != --fresh ]] || { fresh=.fresh && shift; }
suite=$1 tool_cache=$2
shift 2
minimal=$ROOTS/$suite.minimal
root=$ROOTS/$suite$fresh
tree=$root$USER_HOME/sjail

# Uses the mirror that this machine does, or else debootstrap's own.
bootstrap() {
	local mirror

	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	echo "dev: will install a minimal Debian $suite in $minimal" >&2
	rm -rf --one-file-system "$minimal"
	debootstrap --variant=minbase --include=sudo "$suite" "$minimal" ${mirror:+"$mirror"} \
		>"$minimal.log" || {
		tail "$minimal.log" >&2
		exit 1
	}
	chroot "$minimal" useradd --create-home --shell /bin/bash developer
	echo 'developer ALL=(ALL) NOPASSWD: ALL' >"$minimal/etc/sudoers.d/developer"
	printf '#!/bin/sh\nexit 101\n' >"$minimal/usr/sbin/policy-rc.d"
	chmod 755 "$minimal/usr/sbin/policy-rc.d"
	touch "$minimal/.complete"
}

make_root() {
	(
		flock 8
		[[ -e $minimal/.complete ]] || bootstrap
	) 8>"$minimal.lock"
	rm -rf --one-file-system "$root" "$root.new"
	cp -a --reflink=auto "$minimal" "$root.new"
	mv "$root.new" "$root"
}

copy_tree() {
	mkdir -p "$tree" "$root$USER_HOME/.cache/sjail-dev"
	find "$tree" -mindepth 1 -delete
	git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard |
		tar -c --null --files-from - --ignore-failed-read | tar -x -C "$tree"
	if [[ $fresh && -d build/packages ]]; then
		mkdir "$tree/build"
		cp -R build/packages "$tree/build"
	fi
	chroot "$root" chown -R developer: $USER_HOME
}

fetch_packages() {
	rm -rf build/packages
	cp -R "$tree/build/packages" build
	chown -R --reference=build build/packages
}

# Not chroot, in which nobody may create a user namespace.
enter_root() {
	cp -L /etc/resolv.conf /etc/hosts "$root/etc"
	mount --bind "$root" "$root"
	cd "$root"
	mount -t proc proc proc
	mount --rbind /sys sys
	mount --rbind /dev dev
	[[ ! -d $tool_cache ]] || mount --bind -o ro "$tool_cache" ".$USER_HOME/.cache/sjail-dev"
	pivot_root . mnt
	cd $USER_HOME/sjail
	hash -r
	umount --lazy /mnt
}

umask 022
if (($$ != 1)); then
	mkdir -p $ROOTS
	chmod 700 $ROOTS
	exec 9>"$root.lock"
	flock 9
	[[ ! $fresh ]] || trap 'rm -rf --one-file-system "$root"' EXIT
	[[ -e $root/.complete && ! $fresh ]] || make_root
	copy_tree
	unshare --mount --pid --kill-child "$0" "${arguments[@]}" 9>&-
	[[ $fresh || ! -d $tree/build/packages ]] || fetch_packages
	exit
fi
enter_root
# This shell stays, as the namespace's PID 1, to reap orphans.
setpriv --reuid developer --regid developer --init-groups env -i HOME=$USER_HOME LANG=C.UTF-8 \
	TERM="${TERM:-dumb}" PATH=/usr/bin:/bin ./dev "$@" || exit
