# shellcheck shell=bash disable=SC2154 # the options are set by parse_options
# The host "files", with the kernel's NFS server and an LDAP server, and its clients: NFS mounts,
# automounts and SSSD. These need kernel modules, so they are for the guest of `./dev vm`.

FILES=10.77.0.20

# Prints the hosts that use the file server.
file_clients() {
	local host

	for host in "$CLUSTER_DIR"/{login,node*}; do
		[[ ! -s $host/pid ]] || echo "${host##*/}"
	done
}

# It detaches before it is ready, and the kernel waits for it only a second.
nfsdcld_watches() {
	enter files root sh -c 'grep -qs ^inotify "/proc/$(pgrep -x nfsdcld)"/fdinfo/*'
}

# No client has state to reclaim. nfsdcld tells version 4 so, and the grace period of 3 is ended.
nfs_serve() {
	enter files root sh -ec '
		mkdir -p /var/lib/nfs/nfsdcld /var/lib/nfs/sm /run/rpcbind /run/rpc_pipefs
		touch /var/lib/nfs/etab
		mount -t nfsd nfsd /proc/fs/nfsd
		echo "/export *(rw,async,root_squash,no_subtree_check,fsid=1)" >/etc/exports
		rpcbind
		[ "$1" != 3 ] || rpc.statd --no-notify
		exportfs -a
		rpc.mountd
		mount -t rpc_pipefs rpc_pipefs /run/rpc_pipefs
		nfsdcld --pipefsdir /run/rpc_pipefs' sh "$nfs"
	await nfsdcld nfsdcld_watches
	enter files root sh -ec 'rpc.nfsd 4; echo Y >/proc/fs/lockd/nlm_end_grace'
}

# Each host mounts from its own network namespace, and so has caches of its own. /sw is an indirect
# map with the keys a and b, and /direct/c a direct one.
nfs_mount() {
	local options=vers=$nfs,nosharecache

	enter "$1" root sh -ec '
		mkdir -p /var/lib/nfs/sm /run/rpcbind /sw /direct
		case $1 in vers=3*) rpcbind && rpc.statd --no-notify ;; esac
		for dir in home scratch; do mount -t nfs -o "$1" "$2:/export/$dir" "/$dir"; done
		mount --make-rshared /
		printf "%s\n" "/sw /etc/auto.sw" "/- /etc/auto.direct" >/etc/auto.master
		printf "%s -$1 $2:/export/sw/&\n" a b >/etc/auto.sw
		echo "/direct/c -$1 $2:/export/sw/c" >/etc/auto.direct
		automount' sh "$options" $FILES
}

ldap_serve() {
	enter files root sh -ec '
		mkdir -p /var/lib/ldap
		slapadd -q -f /etc/ldap/test-slapd.conf -l /etc/ldap/test-accounts.ldif
		slapd -f /etc/ldap/test-slapd.conf'
}

knows_alice() {
	enter "$1" root getent passwd alice >/dev/null
}

# alice is then known only to the directory.
sssd_start() {
	enter "$1" root sh -ec '
		sed -i /^alice:/d /etc/passwd /etc/shadow /etc/group
		sed -Ei "s/^(passwd|group):.*/\1: files sss/" /etc/nsswitch.conf
		mkdir -p /var/lib/sss/db /var/lib/sss/mc /var/lib/sss/pipes/private /var/log/sssd \
			/var/lib/sss/pubconf/krb5.include.d
		chmod 600 /etc/sssd/sssd.conf
		sssd --daemon'
	await "SSSD on $1" knows_alice "$1"
}

fileserver_start() (
	local host started=()

	nfs_serve
	[[ ! $sssd ]] || ldap_serve
	for host in $(file_clients); do
		(
			nfs_mount "$host"
			[[ ! $sssd ]] || sssd_start "$host"
		) &
		started+=($!)
	done
	for host in "${started[@]}"; do
		wait "$host"
	done
) </dev/null &>>"$CLUSTER_DIR/log"

host_is_gone() {
	[[ ! -d /proc/$(<"$CLUSTER_DIR/$1/pid") ]]
}

# A client that outlived its server would wait for it for ever.
fileserver_stop() {
	local host

	[[ -s $CLUSTER_DIR/files/pid ]] || return 0
	enter files root tc qdisc del dev eth0 root 2>/dev/null || true
	for host in $(file_clients); do
		kill -KILL "$(<"$CLUSTER_DIR/$host/pid")" 2>/dev/null || true
		await "host $host to end" host_is_gone "$host"
	done
	enter files root sh -c 'rpc.nfsd 0; exportfs -ua' || true
}
