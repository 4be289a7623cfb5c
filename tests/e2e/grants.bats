#!/usr/bin/env bats
# Granted paths: remembered, checked as flags are, and brought into a jail that runs.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/cluster

setup_file() { cluster_start --no-slurm; }

setup() {
	test_setup
	DATA=/scratch/alice/data-$BATS_TEST_NUMBER
	echo numbers | put "$DATA/table"
}

@test "a granted path is remembered for its project, audited, and revoked" {
	refute alice sjail -q cat "$DATA/table"
	alice sjail --grant-ro "$DATA"
	run alice sjail -q sh -c "cat $DATA/table; touch $DATA/new"
	assert_line numbers
	assert_contains "Read-only file system"
	alice mkdir "$PROJECT-other"
	refute alice sjail -q -C "$PROJECT-other" cat "$DATA/table"

	alice sjail --grant-rw "$DATA"
	alice sjail -q touch "$DATA/new"
	refute alice sjail -q --ro "$DATA" touch "$DATA/newer"
	alice sjail --revoke "$DATA"
	refute alice sjail -q cat "$DATA/table"
	run alice sjail --revoke "$DATA"
	assert_failure
	assert_contains "was not granted"
	run alice sjail --log --event revoke
	assert_contains "$DATA"
}

@test "a grant keeps its spelling, and never follows a link to another place" {
	alice ln -s "$DATA" "$DATA-link"
	alice sjail --grant-ro "$DATA-link"
	alice sjail -q cat "$DATA-link/table" "$DATA/table"
	alice ln -sfn "${SSH_KEY%/*}" "$DATA-link"
	refute alice sjail -q cat "$DATA-link/id_ed25519"
	alice_sh 'mv "$1" "$1-old"; ln -s ~/.ssh "$1"' "$DATA"
	run alice sjail -q true
	assert_failure
	assert_contains "a link has taken its place"
	alice sjail --revoke "$DATA"
	alice sjail -q true
}

@test "a grant is refused where the flag is, now or at a later start" {
	alice sjail -q ln -s "$DATA" planted
	for path in planted /home/alice/.local/state/sjail /home/alice /proc /nowhere; do
		refute alice sjail --grant-rw "$path"
	done
	alice sjail --grant-rw "$DATA"
	site_policy <<<'{ "enforce": { "deny_rw": ["/scratch"] } }'
	run alice sjail --grant-rw /scratch/lab
	assert_failure
	run alice sjail -q true
	assert_failure
	assert_contains "(from sjail --grant-rw, until --revoke) is refused by the site's rule"
	alice sjail --revoke "$DATA"
	run alice sjail --grant-rw "$DATA"
	assert_failure
	assert_contains enforce.deny_rw
	alice sjail -q true
}
