#!/bin/bash
# What a long PATH adds to a start, by counts: system calls of all its processes, and instructions
# to make the plan. Each entry is a bare directory, a site's package, or a prefix with four parts.
# shellcheck disable=SC2016 # the inner shell expands them
set -euo pipefail

tests=$(cd "${0%/*}/.." && pwd)
name=bench-long-path-$$

cluster() { "$tests/cluster/cluster" --name "$name" "$@"; }

# measure LABEL DIRECTORY...
measure() {
	cluster run login alice bash -ec '
		cd project
		path=$(IFS=:; echo "${*:2}${2+:}$PATH")
		sjail -q true
		strace -fc -U calls,name -o /tmp/calls -E PATH="$path" sjail /bin/true 2>/dev/null
		PATH=$path valgrind --tool=callgrind --callgrind-out-file=/tmp/counts \
			--log-file=/dev/null sjail --dry-run >/dev/null
		printf "%-28s %8s %8s %14s\n" "$1" "$(PATH=$path sjail -q wc -l /proc/self/mounts | cut -d" " -f1)" \
			"$(awk "/total/ { print \$1 }" /tmp/calls)" "$(sed -n "s/^totals: //p" /tmp/counts)"
	' bash "$@"
}

trap 'cluster down' EXIT
cluster up --owner $$ --no-slurm
cluster run login root mkdir -p /apps/{1..200}/{bin,lib,include,share}
cluster run login alice mkdir -p project /scratch/alice/{bare/{1..200},own/{1..200}/{bin,lib,include,share}}
printf '%-28s %8s %8s %14s\n' PATH mounts calls instructions
measure "the system's"
measure "200 bare directories" /scratch/alice/bare/{1..200}
measure "200 of the site's packages" /apps/{1..200}/bin
measure "200 prefixes of four parts" /scratch/alice/own/{1..200}/bin
