#!/bin/bash
# The CPU time of a start and its end, by the number of submodules: the mean of five.
# shellcheck disable=SC2016 # the inner shell expands them
set -euo pipefail

tests=$(cd "${0%/*}/.." && pwd)
name=bench-submodules-$$

cluster() { "$tests/cluster/cluster" --name "$name" "$@"; }

trap 'cluster down' EXIT
cluster up --owner $$ --no-slurm
printf '%10s %8s %10s\n' submodules 'user ms' 'system ms'
for count in 0 125 250 500; do
	cluster run login alice bash -ec '
		git init -q "/scratch/alice/$1"
		cd "/scratch/alice/$1"
		for ((i = 0; i < $1; i++)); do
			store=.git/modules/m$i
			mkdir -p $store/{hooks,objects,refs} m$i
			echo "ref: refs/heads/main" >$store/HEAD
			printf "[core]\n\tworktree = ../../../m$i\n" >$store/config
			echo "gitdir: ../$store" >m$i/.git
			printf "160000 %040d\tm$i\n" 1
		done | git update-index --index-info
		sjail -q true
		TIMEFORMAT="$1 %U %S"
		time for i in {1..5}; do sjail -q true; done
	' bash "$count" 2>&1 | awk '{ printf "%10d %8d %10d\n", $1, $2 * 200, $3 * 200 }'
done
