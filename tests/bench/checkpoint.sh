#!/bin/bash
# A checkpoint of an unchanged project beside a find that stats it, for each number in $FILES.
set -euo pipefail

tests=$(cd "${0%/*}/.." && pwd)
name=bench-checkpoint-$$

cluster() { "$tests/cluster/cluster" --name "$name" "$@"; }
alice() { cluster run login alice bash -c "mkdir -p project && cd project || exit; $1"; }

trap 'cluster down' EXIT
cluster up --owner $$ --no-slurm
alice "mkdir -p ~/.config/sjail
	echo '{ \"checkpoint\": { \"seconds\": null } }' >~/.config/sjail/config.json"
for files in ${FILES:-100000 1000000}; do
	read -r kb inodes < <(alice "df -k --output=avail,iavail . | tail -n 1")
	if ((kb < files * 10 || inodes < files * 2)); then
		echo "too little room for $files files: $kb KiB and $inodes inodes are free" >&2
		exit 1
	fi
	alice "time-checkpoint.py $files ${ROUNDS:-5}"
done
