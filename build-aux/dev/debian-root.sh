#!/bin/bash
# debian-root.sh SUITE TOOL_CACHE ARG...: runs `./dev ARG...` on a copy of the working tree, as an
# ordinary user with sudo, in a minimal root of another Debian release. Run as root by `./dev debian`.
set -euo pipefail

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
ROOTS=/var/cache/sjail-cluster/debian
USER_HOME=/home/developer

suite=$1 tool_cache=$2
shift 2
root=$ROOTS/$suite

# Uses the mirror that this machine does, or else debootstrap's own.
bootstrap() {
	local mirror

	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	echo "dev: will install a minimal Debian $suite in $root" >&2
	rm -rf --one-file-system "$root"
	debootstrap --variant=minbase --include=sudo "$suite" "$root" ${mirror:+"$mirror"} \
		>"$root.log" || {
		tail "$root.log" >&2
		exit 1
	}
	chroot "$root" useradd --create-home --shell /bin/bash developer
	echo 'developer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/developer"
	printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
	chmod 755 "$root/usr/sbin/policy-rc.d"
	touch "$root/.complete"
}

copy_tree() {
	local tree=$root$USER_HOME/sjail

	mkdir -p "$tree" "$root$USER_HOME/.cache/sjail-dev"
	find "$tree" -mindepth 1 -delete
	git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard |
		tar -c --null --files-from - --ignore-failed-read | tar -x -C "$tree"
	chroot "$root" chown -R developer: $USER_HOME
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

if (($$ != 1)); then
	mkdir -p $ROOTS
	chmod 700 $ROOTS
	exec flock "$root.lock" unshare --mount --pid --kill-child "$0" "$suite" "$tool_cache" "$@"
fi
umask 022
[[ -e $root/.complete ]] || bootstrap
copy_tree
enter_root
# This shell stays, as the namespace's PID 1, to reap orphans.
setpriv --reuid developer --regid developer --init-groups env -i HOME=$USER_HOME LANG=C.UTF-8 \
	TERM="${TERM:-dumb}" PATH=/usr/bin:/bin ./dev "$@" || exit
