#!/bin/bash
# Many submissions at once from several jails of one project. Fails unless each accepted job is in
# Slurm, the ledger and the audit log once, and the chaperons end as small as they began.
# shellcheck disable=SC2016 # the commands expand in the cluster
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/cluster/lib/enter.sh
. "$here/../cluster/lib/enter.sh"

SUBMISSIONS=${SUBMISSIONS:-5000} AT_ONCE=64 JAILS=4
CLUSTER_DIR=$CLUSTERS/endurance-$$
PROJECT=/home/alice/project

cluster() { "$here/../cluster/cluster" --name "${CLUSTER_DIR##*/}" "$@"; }
alice() { CWD=$PROJECT enter login alice bash -c "$@"; }

# Prints the descriptors and the resident kilobytes of the chaperons, once each has only its spare.
measure() {
	enter login root bash -c '
		until (($(pgrep -cf "^/[^ ]*/sjail-chaperon --serve") == 2 * $0)); do sleep 0.1; done
		for pid in $(pgrep -P "$(pgrep -d, -x sjail)" -f "^/[^ ]*/sjail-chaperon --serve"); do
			echo "$(ls /proc/$pid/fd | wc -l) $(awk "/^RssAnon/ { print \$2 }" /proc/$pid/status)"
		done | awk "{ fds += \$1; kb += \$2 } END { print fds, kb }"' $JAILS
}

# await STAGE, release STAGE: the jails wait for each other at each stage.
await() { alice 'until (($(ls | grep -c "^$0\.") == $1)); do sleep 0.1; done' "$1" $JAILS; }
release() { alice 'touch "$0"' "after-$1"; }

check() {
	printf '%-34s %s\n' "$1" "$2"
	[[ $2 == "$3" ]] || { echo "endurance: expected $3" >&2 && exit 1; }
}

cluster up --owner $$ --conf MaxJobCount=20000
trap 'cluster down' EXIT
enter login alice mkdir $PROJECT
alice 'cat >submit' <<END
stage() { touch "\$1.\$jail"; until [ -e "after-\$1" ]; do sleep 0.1; done; }
jail=\$1
sbatch --test-only --wrap true 2>/dev/null
stage ready
seq $((SUBMISSIONS / JAILS)) |
	xargs -P $((AT_ONCE / JAILS)) -I{} sbatch --parsable --hold --wrap true >>ids
stage done
END
for ((jail = 0; jail < JAILS; jail++)); do
	alice 'sjail -q sh submit $0' $jail &
done
await ready
read -r fds_before kb_before < <(measure)
start=$SECONDS
release ready
await 'done'
echo "$SUBMISSIONS submissions, $AT_ONCE at a time, from $JAILS jails: $((SECONDS - start)) s"
read -r fds_after kb_after < <(measure)
release 'done'
wait

ids=$(alice 'sort ids | cksum')
check 'distinct ids returned' "$(alice 'sort -u ids | wc -l')" "$SUBMISSIONS"
check 'checksum of ids in Slurm' "$(alice 'squeue -h -o %i | sort | cksum')" "$ids"
check 'checksum of ids in scope' "$(alice 'sjail -q squeue -h -o %i | sort | cksum')" "$ids"
check 'checksum of ids in the audit log' "$(alice '
	cat ~/.local/state/sjail/projects/*/audit/* | grep -o "\"job\":\"[0-9]*" | tr -dc "0-9\n" |
		sort | cksum')" "$ids"
check 'entries in the ledger' "$(alice 'find ~/.local/state/sjail -name record.json | wc -l')" \
	"$SUBMISSIONS"
check "descriptors (before: $fds_before)" "$fds_after" "$fds_before"
check "growth in KB (before: $kb_before)" $((kb_after > kb_before ? kb_after - kb_before : 0)) 0
check 'processes left' "$(enter login root pgrep -cu alice || true)" 0
