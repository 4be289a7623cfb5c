#!/bin/bash
# run-bats.sh LOGS JOBS FILTER FILE...: runs bats files side by side, as root, for `./dev test`.
# For each it leaves LOGS/NAME.tap, and LOGS/NAME.count with the numbers passed and failed.
set -euo pipefail

# shellcheck source=tests/cluster/lib/enter.sh
. tests/cluster/lib/enter.sh
FILE_TIMEOUT=$((1200 * SLOWNESS))

logs=$1 jobs=$2 filter=$3
shift 3

run_bats() {
	# bats reads its own settings from the environment, and nothing of the caller's should reach
	# a test.
	timeout --kill-after 30 $FILE_TIMEOUT env -i --default-signal \
		PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 SJAIL_BUILD="$SJAIL_BUILD" \
		bats --tap --timing ${filter:+--filter "$filter"} "$1" </dev/null 2>&1 &
	# timeout(1) leads a process group of its own, which Ctrl-C does not reach.
	trap 'kill $! 2>/dev/null' TERM INT
	wait $!
}

# A test that was planned and did not pass has failed, even if it was skipped or never ran.
run_file() {
	local name=${1##*/} start=$SECONDS status=0 log planned passed failed

	log=$logs/${name%.bats}.tap
	if [[ $stream ]]; then
		run_bats "$1" > >(tee "$log") || status=$?
		wait
	else
		run_bats "$1" >"$log" || status=$?
	fi
	planned=$(sed -n '/^1\.\.[0-9]*$/{s/1\.\.//p;q}' "$log")
	passed=$(grep -a '^ok ' "$log" | grep -avc ' # skip') || true
	failed=$((${planned:-1} - passed))
	((failed > 0)) || failed=$((status != 0))
	echo "$passed $failed" >"${log%.tap}.count"
	{
		flock 9
		[[ $stream ]] || ((failed == 0)) || grep -avE '^(ok .* in [0-9]+ms$|1\.\.)' "$log" || true
		((status != 124)) || echo "$1: stopped after $FILE_TIMEOUT seconds"
		echo "$1: $passed passed, $failed failed ($((SECONDS - start)) s)"
	} 9<"$logs"
}

stream=
(($# > 1)) || stream=1
trap 'trap - TERM INT; jobs -p | xargs -r kill; exit 130' TERM INT
running=0
# The largest files first, so that no long one starts last.
while read -r _ file; do
	if ((running++ >= jobs)); then wait -n; fi
	run_file "$file" &
done < <(stat -c '%s %n' "$@" | sort -rn)
wait
counts=("$logs"/*.count)
((${#counts[@]} == $#))
