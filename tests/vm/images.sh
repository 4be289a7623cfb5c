# shellcheck shell=bash disable=SC2154 # $here, $work and $suite are set by the main script
# The guest's kernel and disks. All but the disk of the working tree are kept in $CACHE.

CACHE=/var/cache/sjail-cluster/vm
declare -A KERNEL_SUITE=([5.10]=bullseye [6.1]=bookworm [6.12]=trixie)

# Debian's mirror as this machine has it, or else debootstrap's own.
debian_mirror() {
	local mirror

	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	[[ $mirror ]] || mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"/\1/p' /usr/sbin/debootstrap)
	echo "$mirror"
}

# cached PATH COMMAND...: unless PATH exists, runs COMMAND with a path to make in its place.
cached() {
	local path=$1
	shift
	(
		flock 9
		[[ ! -e $path ]] || exit 0
		say "making $path"
		rm -rf --one-file-system "$path.new"
		trap '[[ -e $path ]] || tail -n 20 "$path.log" >&2' EXIT
		"$@" "$path.new" &>"$path.log" </dev/null 9<&-
		mv "$path.new" "$path"
	) 9>"$path.lock"
}

# make_disk DIR SPARE_MIB IMAGE
make_disk() {
	local used files

	used=$(du -sm "$1" | cut -f1) files=$(find "$1" | wc -l)
	mke2fs -q -t ext4 -O ^has_journal -N $((2 * files + $2 * 64)) -d "$1" "$3" \
		$((used * 5 / 4 + $2 + 32))M >/dev/null
}

# Fetches the package with an apt state of its own, so that no kernel is installed on the machine.
fetch_kernel() {
	local apt=(-o Dir::State="$PWD/state" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/state"
		-o Dir::Etc::SourceList="$PWD/sources" -o Dir::Etc::SourceParts=/dev/null
		-o APT::Sandbox::User=root -o APT::Architecture=amd64)
	local package

	mkdir -p state/lists/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror)" \
		"${KERNEL_SUITE[$1]} main" >sources
	apt-get "${apt[@]}" update
	package=$(apt-cache "${apt[@]}" depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')
	apt-get "${apt[@]}" download "$package"
	dpkg -x ./*.deb tree
	[[ -d tree/lib ]] || ln -s usr/lib tree/lib
}

# It only loads what the root disk needs, and hands over to tests/vm/init on the second disk.
make_initramfs() {
	local release=$1 module number=100

	mkdir -p initramfs/{dev,root,modules}
	cp /bin/busybox initramfs
	modprobe -d tree -S "$release" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		number=$((number + 1))
		xz -dcf "$module" >"initramfs/modules/$number.ko"
	done
	cat >initramfs/init <<-'END'
		#!/busybox sh
		/busybox mount -t devtmpfs devtmpfs /dev
		for module in /modules/*; do /busybox insmod "$module"; done
		/busybox mount -t ext4 /dev/vda /root
		/busybox mount -t ext4 /dev/vdb /root/srv
		exec /busybox switch_root /root /srv/tests/vm/init
	END
	chmod +x initramfs/init
	(cd initramfs && find . | cpio --quiet -o -H newc) >initrd
}

# make_kernel VERSION DIR: leaves vmlinuz, initrd and modules.img there.
make_kernel() {
	local release

	mkdir "$2"
	cd "$2" || exit
	fetch_kernel "$1"
	release=$(basename tree/lib/modules/*)
	depmod -b tree "$release"
	make_initramfs "$release"
	mv tree/boot/vmlinuz-* vmlinuz
	make_disk tree/lib/modules/ 1 modules.img
	rm -rf tree state sources initramfs ./*.deb
}

guest_packages() {
	sed -e 's/#.*//' -e '/^$/d' "$here/guest.apt"
}

make_root() {
	local tree=$1.tree packages

	mapfile -t packages < <(guest_packages)
	rm -rf --one-file-system "$tree"
	debootstrap --variant=minbase "$suite" "$tree" "$(debian_mirror)"
	printf '#!/bin/sh\nexit 101\n' >"$tree/usr/sbin/policy-rc.d"
	chmod 755 "$tree/usr/sbin/policy-rc.d"
	printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/'{doc,locale}'/*' \
		>"$tree/etc/dpkg/dpkg.cfg.d/small"
	cp -L /etc/hosts "$tree/etc"
	unshare --mount --pid --fork --mount-proc="$tree/proc" chroot "$tree" sh -ec '
		apt-get update
		DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
		apt-get clean' sh "${packages[@]}"
	mkdir -p "$tree/lib/modules"
	make_disk "$tree" 6000 "$1"
	rm -rf --one-file-system "$tree"
}

# The tests, the build and the cluster's database, with $command to run. Tool sets get disks of
# their own, which are added to $disks.
make_work_disk() {
	local tree=$work/tree area set

	mkdir -p "$tree/build/tools"
	cp -a "$here"/../../{build-aux,docs,packaging,tests} "$tree"
	cp -a "$SJAIL_BUILD"/{stage,probes} "$tree/build"
	cp -a "$("$here/../cluster/cluster" _seed)" "$tree/database"
	for area in "${tools[@]}"; do
		set=$(readlink -f "$SJAIL_BUILD/tools/$area")
		cached "$CACHE/${set##*/}.img" make_disk "$set" 1
		disks+=("$CACHE/${set##*/}.img")
	done
	declare -p command tools nfs >"$tree/settings"
	make_disk "$tree" 64 "$work/work.img"
}
