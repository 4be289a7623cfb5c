# shellcheck shell=bash
# For the tests of daily work: each starts with an empty home and scratch space, and no state.
#
#   jail ARG...                 sjail -q ARG..., as alice
#   jail_sh TEXT [ARG]...       bash -c TEXT in a jail
#   json FILTER                 jq -r on the latest $output
#   assert_absent PATH [WORD]...   alice has PATH, but the jail that the WORDs start does not
#   restore_set_aside           gives what sjail set aside in the project its name back

# shellcheck source=tests/e2e/lib/cluster.bash
. "${BASH_SOURCE[0]%/*}/cluster.bash"

setup() {
	CWD=/ root find /home/alice /scratch/alice /scratch/lab -mindepth 1 -maxdepth 1 \
		! -name .ssh -exec rm -rf {} +
	test_setup
}

jail() { alice sjail -q "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }
json() { jq -r "$1" <<<"$output"; }

restore_set_aside() {
	alice find . -depth -name '*.sjail-aside-*' -exec sh -c 'mv "$0" "${0%.sjail-aside-*}"' {} \;
}

assert_absent() {
	local path=$1
	shift
	(($#)) || set -- sjail -q
	alice test -e "$path" || fail "$path is missing outside" || return
	run alice "$@" ls -d "$path"
	assert_contains "ls: cannot access '$path': No such file or directory"
}
