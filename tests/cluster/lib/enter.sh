# shellcheck shell=bash
# Running a command on a host of the cluster in $CLUSTER_DIR. The bats helpers load this too.

# shellcheck disable=SC2034 # used by the files that load this one
CLUSTERS=/var/cache/sjail-cluster/run
CLUSTER_PATH=/opt/sjail/bin:/opt/probes/bin:/opt/tools/node/bin:/usr/local/bin:/usr/bin:/bin
# Only the guest of `./dev vm` has this file, which holds options for every cluster there.
VM_OPTIONS=/etc/sjail-test-vm
# What time limits are multiplied by.
SLOWNESS=1
[[ ! -e $VM_OPTIONS ]] || SLOWNESS=6

# Closes every descriptor above stderr.
close_extra_fds() {
	local fd

	for fd in /proc/self/fd/*; do
		fd=${fd##*/}
		((fd <= 2)) || exec {fd}>&-
	done
}

# Moves this shell into the cgroups of host $1, if the cluster has any.
join_cgroups() {
	local group

	[[ -e $CLUSTER_DIR/$1/cgroups ]] || return 0
	while read -r group; do
		echo "$BASHPID" >"$group/cgroup.procs"
	done <"$CLUSTER_DIR/$1/cgroups"
}

# Lets any user reopen the pipes on our stdio, as /dev/stdout and the like.
share_pipes() {
	local fd pipes=()

	for fd in "/proc/$BASHPID/fd/"{0,1,2}; do
		[[ ! -p $fd ]] || pipes+=("$fd")
	done
	((${#pipes[@]} == 0)) || chmod a+rw "${pipes[@]}"
}

# enter HOST USER COMMAND...: runs the command as a login would: in a new session, with the user's
# groups, default signal dispositions, and nothing of ours but stdin, stdout and stderr. It starts
# in $CWD, or else in the user's home.
enter() (
	trap - DEBUG # bats traces every command, which would cost more than all the rest
	local host=${1-} user=${2-} pid home=/ path=$CLUSTER_PATH

	if (($# < 3)) || [[ ! -s $CLUSTER_DIR/$host/pid ]]; then
		echo "cluster: expected HOST USER COMMAND, with a running host; got: $*" >&2
		exit 125
	fi
	shift 2
	read -r pid <"$CLUSTER_DIR/$host/pid"
	case $user in
	root) home=/root path+=:/opt/sjail/sbin:/usr/sbin:/sbin ;;
	alice | bob) home=/home/$user ;;
	esac
	join_cgroups "$host"
	[[ $user == root ]] || share_pipes
	umask 022
	close_extra_fds
	# The second env(1) changes directory as the user. A shell execs the command, because env
	# would take a command whose name holds "=" for a variable.
	exec env -i --default-signal PATH=/usr/sbin:/usr/bin nsenter --target "$pid" --all \
		setsid setpriv --reuid "$user" --regid "${user/#nobody/nogroup}" --init-groups \
		env --chdir "${CWD:-$home}" HOME="$home" USER="$user" LOGNAME="$user" \
		SHELL=/bin/bash LANG=C.UTF-8 PATH="$path" /bin/sh -c 'exec "$@"' sh "$@"
)
