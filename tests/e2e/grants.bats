#!/usr/bin/env bats
# Granted paths: remembered, checked as flags are, and brought into a jail that runs.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/daily
load lib/mounts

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

assert_follows() {
	hold sjail "$@"
	assert_equal "$(inside "test -e $DATA || echo absent")" absent
	run alice sjail --grant-ro "$DATA"
	assert_success
	refute_contains "the running jail"
	assert_equal "$(inside "cat $DATA/table; touch $DATA/new 2>/dev/null || echo no")" $'numbers\nno'
	assert_equal "$(inside 'mkdir /scratch/x 2>/dev/null || echo no')" no
	alice sjail --grant-rw "$DATA"
	inside "touch $DATA/new"
	run inside "sjail --explain $DATA/new"
	assert_contains "it was granted after this jail started"
	alice test -e "$DATA/new"
	run alice sjail --revoke "$DATA"
	assert_contains "a program keeps the files"
	refute_contains "the running jail"
	assert_equal "$(inside "ls $DATA/table 2>/dev/null || echo gone")" gone
}

@test "a running jail gets a path, then may write it, then loses it" { assert_follows; }
@test "so does a jail of bubblewrap" { assert_follows --backend bwrap; }

@test "a file, a path in the home and a link's spelling reach a running jail" {
	echo mine | put /home/alice/notes/today
	alice ln -s "$DATA" "$DATA-link"
	alice sjail --grant-ro /home/alice/notes
	hold sjail
	alice sjail --grant-ro "$DATA-link/table"
	assert_equal "$(inside "cat $DATA-link/table ~/notes/today")" $'numbers\nmine'
	alice sjail --revoke /home/alice/notes
	assert_equal "$(inside "sleep 0.5; cat ~/notes/today 2>/dev/null || echo gone")" gone
	alice sjail --grant-ro /home/alice/notes
	assert_equal "$(inside "cat ~/notes/today")" mine
}

@test "what is hidden in a granted tree stays hidden, and a revoke takes the tree" {
	echo FAKE-SECRET | put "$DATA/deep/key"
	hold sjail --hide "$DATA/deep/key"
	alice sjail --grant-ro "$DATA"
	assert_equal "$(inside "cat $DATA/table $DATA/deep/key")" numbers
	alice sjail --revoke "$DATA"
	assert_equal "$(inside "ls $DATA")" ""
}

@test "a grant shows a running jail neither a credential's file nor sjail's state" {
	echo FAKE-TOKEN | put "$DATA/token" 600
	user_config <<<"{ \"state_dir\": \"$DATA/state\", \"credentials\": [
		{ \"env\": \"T\", \"host\": \"api.example.org\", \"file\": \"$DATA/token\" } ] }"
	hold sjail
	alice sjail --grant-ro "$DATA"
	assert_equal "$(inside "grep -rls . $DATA; true")" "$DATA/table"
	assert alice grep -rq . "$DATA/state"
}

@test "a tree granted for writing is protected and watched, and a revoke says that it holds" {
	echo old | put "$DATA/.env"
	alice git init -q "$DATA"
	hold sjail --hide "$DATA/.env"
	alice sjail --grant-rw "$DATA"
	inside "cd $DATA; touch new .git/hooks/pre-commit; cat .env >seen; echo {} >.mcp.json" || true
	alice test -e "$DATA/new" -a ! -s "$DATA/seen" -a ! -e "$DATA/.git/hooks/pre-commit"
	wait_for alice test ! -e "$DATA/.mcp.json"
	alice sed -i s/old/FAKE-SECRET/ "$DATA/.env"
	wait_for told "could read the host's $DATA/.env"
	assert_equal "$(inside "cat $DATA/.env")" ""
	run alice sjail --revoke "$DATA"
	assert_success
	assert_contains "can still read and write it"
}

@test "a jail that cannot take a path says so" {
	user_config <<<'{ "accept_gaps": ["process-list", "shared-memory", "late-sockets"],
		"filesystem": { "unprotect": ["."] } }'
	WAIT_TIMEOUT=10 hold sjail --backend landlock
	run alice sjail --grant-ro "$DATA" --json
	assert_success
	assert_contains "does not get it: the landlock backend cannot change the paths"
	run alice sjail --log --event grant-applied
	assert_contains "does not get it"
}

@test "a flag of the running jail beats a grant, and its project is never covered" {
	alice mkdir "$DATA/project"
	echo x | put "$DATA-ro/file"
	PROJECT=$DATA/project
	hold sjail --ro "$DATA-ro"
	run alice sjail --grant-rw "$DATA-ro"
	assert_contains "cannot write it: a flag"
	run alice sjail --grant-ro "$DATA"
	assert_contains "does not get it: it holds the project"
}

@test "a jail goes on when a granted directory is deleted" {
	alice mkdir "$DATA/out"
	hold sjail --ro "$DATA"
	alice sjail --grant-rw "$DATA/out"
	assert_equal "$(inside "touch $DATA/out/new $DATA/new 2>/dev/null; ls $DATA/{,out/}new 2>/dev/null")" \
		"$DATA/out/new"
	alice rm -r "$DATA/out"
	assert_equal "$(inside "sleep 1; ls $DATA")" table
	release
	assert_success
}
