# shellcheck shell=bash
# What differential.bats and differential-site.bats share. The cases are in *.cases, and compare.py
# describes them. All of a bats file's cases run at once, and each test reports on one file of them.

CASES=$SOURCE_DIR/tests/e2e/differential
REPORT=$BATS_FILE_TMPDIR/report

# Ids that cannot be mistaken for other numbers, room for every case at once, and time for a task to
# act on SIGTERM.
cluster_for_cases() {
	cluster_start --cpus 256 --conf FirstJobId=7650000 --conf KillWait=30 "$@"
}

run_cases() {
	alice python3 -B /opt/tests/e2e/differential/compare.py "$@" >"$REPORT" || true
}

# Prints the failed cases of a file, and requires that all of its cases passed.
assert_cases_agree() {
	local passed

	passed=$(grep -ac "^ok $1: " "$REPORT") || true
	awk -v failed="not ok $1: " '/^(not )?ok / { show = index($0, failed) == 1 } show' "$REPORT"
	assert_equal "$passed" "$(grep -c '^== ' "$CASES/$1.cases")"
}

setup() { :; }
teardown() { :; }
