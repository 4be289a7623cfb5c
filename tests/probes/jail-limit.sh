#!/bin/sh
# jail-limit.sh KIND COMMAND...: runs a command as the same user, in a user namespace of its own
# where user.max_KIND_namespaces is 0.
exec unshare --map-current-user --keep-caps sh -c 'echo 0 >"/proc/sys/user/max_$0_namespaces" &&
	exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' "$@"
