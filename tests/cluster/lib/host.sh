# shellcheck shell=bash disable=SC2154 # the options come from $CLUSTER_DIR/options
# The switch and the hosts: namespaces, network and root directory. Names are in etc/hosts.

declare -A HOST_NUMBER=([login]=10 [node1]=11 [node2]=12 [files]=20 [internet]=254)

# The addresses of the host "internet". They look public or private to a program that classifies
# addresses, but no packet can leave: the bridge has no other port, and there is no default route.
INTERNET_V4=(93.184.216.{10,11,12,13,14,53} 192.168.77.10)
INTERNET_V6=(2606:2800:77::{10,11})

# The last part of host $1's addresses.
host_number() {
	echo "${HOST_NUMBER[$1]-$((100 + ${1#node}))}"
}

# Our process id outside the new PID namespace; valid until /proc is replaced.
write_outer_pid() {
	local pid

	read -r pid _ </proc/self/stat
	echo "$pid" >"$1"
}

# As PID 1, sleep reaps every orphan, because it ignores SIGCHLD.
become_init() {
	exec env -i --ignore-signal=CHLD /bin/sleep infinity
}

switch_main() {
	local host

	exec 8<&-
	trap 'touch "$CLUSTER_DIR/failed"; become_init' EXIT
	# shellcheck source=/dev/null
	. "$CLUSTER_DIR/options"
	write_outer_pid "$CLUSTER_DIR/switch"
	ip link add br0 up type bridge mcast_snooping 0
	for host in "${hosts[@]}"; do
		mkdir -p "$CLUSTER_DIR/$host"
		(
			join_cgroups "$host"
			unshare --pid --net --mount --uts --ipc --cgroup --fork \
				"$here/cluster" --name "${CLUSTER_DIR##*/}" _host "$host" ||
				touch "$CLUSTER_DIR/failed"
		) &
	done
	become_init
}

host_network() {
	local host=$1 number switch address

	number=$(host_number "$1")
	switch=/proc/$(<"$CLUSTER_DIR/switch")/ns/net
	[[ ! -d /proc/sys/net/ipv6 ]] || echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
	{
		echo "link set lo up"
		echo "link add eth0 type veth peer name $host netns $switch"
		echo "address add 10.77.0.$number/24 dev eth0"
		echo "address add fd77::$number/64 dev eth0 nodad"
		echo "link set eth0 up"
		for address in "${INTERNET_V4[@]}" "${INTERNET_V6[@]}"; do
			case $host/$address in
			internet/*) echo "address add $address dev lo" ;;
			*:*) echo "route add $address via fd77::254" ;;
			*) echo "route add $address via 10.77.0.254" ;;
			esac
		done
	} | ip -batch -
	nsenter --net="$switch" ip link set "$host" master br0 up
}

# The functions below work in the current directory, which becomes the host's root.

# Shows the machine's /$1 with the host's own changes on top.
mount_overlay() {
	mkdir -p "../layers/$1"/{upper,work}
	mount -t overlay -o "lowerdir=/$1,upperdir=../layers/$1/upper,workdir=../layers/$1/work" \
		overlay "$1"
}

host_system() {
	local dir

	for dir in /bin /sbin /lib /lib32 /lib64; do
		if [[ -L $dir ]]; then
			cp -P "$dir" .
		elif [[ -d $dir ]]; then
			mount --bind --mkdir -o ro "$dir" ".$dir"
		fi
	done
	if [[ $writable_usr ]]; then mount_overlay usr; else mount --bind -o ro /usr usr; fi
	mount --bind ../local usr/local

	mount_overlay etc
	# Nothing of the machine's own Slurm, accounts, keys or package settings shows through.
	rm -rf etc/{slurm,munge,sjail,mysql,hosts,resolv.conf,environment,gitconfig,npmrc,pip.conf} \
		etc/{conda,gshadow,shadow-,gshadow-,passwd-,group-,subuid,subgid,ssh/ssh_host_*}
	find etc/profile.d -mindepth 1 ! -name 'lmod.*' ! -name 'modules.*' -delete
	cp -a "$CLUSTER_DIR/etc/." etc
	echo "$1" >etc/hostname
	if [[ $munge_prefix ]]; then
		mkdir -p ".$munge_prefix/etc"
		mv etc/munge ".$munge_prefix/etc"
	fi
	[[ ! $nfs ]] || echo "10.77.0.$(host_number files) files" >>etc/hosts
	[[ ! $configless || $1 != node* ]] || rm etc/slurm/*.conf
	[[ ! $files ]] || cp -R "$files"/* .
	if [[ ! $clients ]]; then
		dpkg-query --listfiles slurm-client | sed -n 's,^/usr/bin/,usr/bin/,p' | xargs rm -f
		rm -rf etc/slurm etc/munge
	fi
}

host_devices() {
	mount -t tmpfs -o mode=755,nosuid tmpfs dev
	cp -a /dev/{null,zero,full,random,urandom,tty} dev
	mknod -m 666 dev/fuse c 10 229
	[[ ! $nfs ]] || cp -a /dev/autofs dev
	mkdir dev/{pts,shm}
	mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
	mount -t tmpfs -o nosuid,nodev tmpfs dev/shm
	ln -s pts/ptmx /proc/self/fd dev
	ln -s fd/0 dev/stdin
	ln -s fd/1 dev/stdout
	ln -s fd/2 dev/stderr
	if [[ $1 == node* ]]; then
		# Major 60 is reserved for local use: opening one of these "GPUs" gives ENXIO, or
		# EPERM where a device cgroup denies it. The control device is /dev/null.
		mknod -m 666 dev/nvidia0 c 60 0
		mknod -m 666 dev/nvidia1 c 60 1
		mknod -m 666 dev/nvidiactl c 1 3
	fi
}

host_shared() {
	local shared=$CLUSTER_DIR/shared tool

	if [[ $nfs ]]; then
		[[ $1 != files ]] || mount --bind --mkdir "$shared" export
	else
		case $1/$node_homes in
		node*/absent) ;;
		node*/ro) mount --bind -o ro "$shared/home" home ;;
		*) mount --bind "$shared/home" home ;;
		esac
		mount --bind "$shared/scratch" scratch
	fi
	mount --bind "$shared/task-log" var/log/tasks
	mount --bind "$shared/opt" opt
	mount --bind -o ro "$here/.." opt/tests
	for tool in "$CLUSTER_DIR"/tool.*; do
		[[ ! -e $tool ]] || mount --bind --mkdir -o ro "$(<"$tool")" "opt/tools/${tool##*/tool.}"
	done
}

host_main() {
	local host=$1

	# shellcheck source=/dev/null
	. "$CLUSTER_DIR/options"
	cd "$CLUSTER_DIR/$host" || exit
	write_outer_pid pid
	echo "$host" >/proc/sys/kernel/hostname
	host_network "$host"

	mkdir -p layers local/bin root/{usr,etc,dev,proc,sys,run,home,scratch,opt,root,mnt,tmp} \
		root/var/{tmp,lib,cache,spool,log/slurm,log/tasks}
	mount -t tmpfs tmpfs layers
	mount --bind root root
	cd root || exit
	chmod 1777 tmp var/tmp var/log/slurm
	chmod 700 root
	ln -s ../run var/run
	host_system "$host"
	host_devices "$host"
	host_shared "$host"
	mount -t tmpfs -o mode=755,nosuid,nodev tmpfs run
	mount -t proc -o nosuid,nodev,noexec proc proc
	mount -t sysfs -o nosuid,nodev,noexec sysfs sys
	cgroups_mount "$host"

	# Not chroot: a chrooted process may not create a user namespace.
	exec 7>../ready
	pivot_root . mnt
	cd /
	umount --lazy /mnt
	echo ready >&7
	exec 7>&- &>/dev/null
	become_init
}
