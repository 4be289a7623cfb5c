#!/bin/sh
# Runs a command as the same user, in a user namespace that allows no network namespace.
exec unshare --map-root-user sh -c 'echo 0 >/proc/sys/user/max_net_namespaces &&
	user=$1 group=$2 && shift 2 && exec unshare --map-user="$user" --map-group="$group" "$@"' \
	sh "$(id -u)" "$(id -g)" "$@"
