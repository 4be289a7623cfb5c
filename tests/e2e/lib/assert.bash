# shellcheck shell=bash disable=SC2154 # `run` sets status, output, lines and stderr
# Assertions on the latest `run`. Each prints the status and the output when it fails.
#
#   assert_success, assert_failure, assert_status N
#   assert_output TEXT          all of the output      assert_line TEXT       one whole line
#   assert_contains TEXT        refute_contains TEXT   assert_matches REGEX   refute_matches REGEX
#   assert_stderr TEXT          assert_stderr_contains TEXT      (after `run --separate-stderr`)
#
# And on anything: assert_equal ACTUAL EXPECTED, assert COMMAND..., refute COMMAND..., fail LINE...
# Use refute rather than `! COMMAND`, which never fails a test.

fail() {
	printf '%s\n' "$@" >&2
	return 1
}

fail_run() {
	fail "$1" "-- status: ${status-}" "-- output:" "${output-}" ${stderr:+"-- stderr:" "$stderr"}
}

assert_success() { ((status == 0)) || fail_run "expected success"; }
assert_failure() { ((status != 0)) || fail_run "expected failure"; }
assert_status() { ((status == $1)) || fail_run "expected status $1"; }
assert_output() { [[ $output == "$1" ]] || fail_run "expected the output:"$'\n'"$1"; }
assert_contains() { [[ $output == *"$1"* ]] || fail_run "expected in the output: $1"; }
refute_contains() { [[ $output != *"$1"* ]] || fail_run "did not expect in the output: $1"; }
assert_matches() { [[ $output =~ $1 ]] || fail_run "expected the output to match: $1"; }
refute_matches() { [[ ! $output =~ $1 ]] || fail_run "did not expect the output to match: $1"; }
assert_stderr() { [[ $stderr == "$1" ]] || fail_run "expected on stderr:"$'\n'"$1"; }
assert_stderr_contains() { [[ $stderr == *"$1"* ]] || fail_run "expected within stderr: $1"; }

assert_line() {
	[[ $'\n'$output$'\n' == *$'\n'"$1"$'\n'* ]] || fail_run "expected the line: $1"
}

assert_equal() {
	[[ $1 == "$2" ]] || fail "-- expected:" "$2" "-- actual:" "$1"
}

assert() {
	"$@" || fail "expected to succeed: $*"
}

refute() {
	! "$@" || fail "expected to fail: $*"
}
