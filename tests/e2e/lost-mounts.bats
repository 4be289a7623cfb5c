#!/usr/bin/env bats
# A rename outside detaches a jail's mount. That must close the view, be mended, or end the jail.

load lib/daily
load lib/mounts

setup_file() { cluster_start; }

SECRET=FAKE-SECRET

replace() { alice_sh 'echo "$2" >"$1.new" && mv "$1.new" "$1"' "$1" "$2"; }

assert_hide_is_restored() {
	put .env <<<old
	hold "$@" --hide .env
	alice sed -i "s/old/$SECRET/" .env
	wait_for told "could read the host's $PROJECT/.env for about"
	assert_equal "$(alice cat .env)" $SECRET
	assert_equal "$(inside 'cat .env; echo x 2>/dev/null >.env || echo refused' | tail -n 1)" refused
	assert_equal "$(inside 'cat .env')" ""
	release
	assert_success
}

@test "a hidden file that is edited outside is hidden again, and the user is told" {
	assert_hide_is_restored sjail -q --backend native
	assert_hide_is_restored sjail -q --backend bwrap
	run alice sjail --log --json
	assert_matches '"event": ?"mount-lost".*"exposed": ?"read".*"milliseconds": ?[0-9]+.*"restored"'
}

@test "so it is without the newer calls for mounts" {
	put old-kernel 755 <<-'EOF'
		#!/bin/sh
		exec jail-without calls-after-4.18 "$@"
	EOF
	assert_hide_is_restored ./old-kernel sjail -q
}

@test "a hidden file that is renamed away, or removed and made later, is hidden again" {
	put .env <<<old
	hold sjail -q --hide .env
	alice_sh 'mv .env .env~; echo "$1" >.env' $SECRET
	wait_for told "$PROJECT/.env for about"
	assert_equal "$(inside 'cat .env .env~')" ""
	alice rm .env
	assert_equal "$(inside 'test -e .env || echo gone')" gone
	replace .env $SECRET
	wait_for bash -c '(($(grep -c "is restored" "$0") == 2))' "$SPAWN_LOG"
	assert_equal "$(inside 'cat .env')" ""
}

@test "git config and new hooks outside leave both protected" {
	alice git init -q
	hold sjail -q
	alice git config user.name outside
	wait_for told "could change $PROJECT/.git/config"
	alice_sh 'rm -r .git/hooks; mkdir .git/hooks'
	wait_for told "could change $PROJECT/.git/hooks"
	assert_equal "$(inside 'until git config user.name; do sleep 0.1; done')" outside
	assert_equal "$(inside 'git config alias.st status && touch .git/hooks/pre-commit; echo $?')" 0
	release
	assert_success
	refute alice git config alias.st
	refute alice test -e .git/hooks/pre-commit
}

@test "a change within a protected directory is reported, whatever was mounted on it" {
	put .vscode/tasks.json <<<old
	hold sjail -q
	alice_sh 'echo new >.vscode/tasks.json'
	release
	assert_line "  changed $PROJECT/.vscode"
}

@test "the jail ends where the mount cannot be restored" {
	user_config <<<'{ "accept_gaps": ["late-sockets"] }'
	put .env <<<old
	hold sjail -q --backend firejail --hide .env
	replace .env $SECRET
	wait_spawn
	assert_status 125
	assert_matches "could read the host's $PROJECT/.env for about [0-9]+ ms.*the jail was ended"
	hold sjail -q --hide .env
	alice ln -sf serve .env
	wait_spawn
	assert_status 125
	assert_contains "a link or another file has taken its place"
	run alice sjail --log
	assert_matches "mount-lost.*ended"
}

@test "the jail does not escape the watch by moving its project within its home" {
	put work/deep/.env <<<old
	PROJECT=$PROJECT/work/deep
	hold sjail -q --hide .env
	alice_sh 'echo "mv ~/project-* ~/elsewhere; touch moved; sleep infinity" >talk/next
		mv talk/next talk/question'
	wait_for alice test -e moved
	replace .env $SECRET
	wait_spawn
	assert_status 125
	assert_contains "no longer at its place"
}

@test "a jail whose watcher is killed ends, and a stopped sjail's watcher goes on" {
	put .env <<<old
	# The shell keeps the stop from the harness.
	hold bash -c 'sjail -q --hide .env "$0"; exit $?'
	supervisor=$(alice pgrep -P "$SPAWN_PID")
	alice kill -STOP "$supervisor"
	replace .env $SECRET
	hidden() { [[ ! $(inside 'cat .env') ]]; }
	wait_for hidden
	alice kill -CONT "$supervisor"
	wait_for told "is restored"
	alice pkill -KILL -P "$supervisor" -x sjail-mounts
	wait_spawn
	assert_status 125
	assert_contains "the watcher of the jail's mounts ended"
}

@test "a project whose mount point in the private home goes is mounted again" {
	hold sjail -q
	alice_sh 'rmdir ~/.local/state/sjail/*/*/home/"${PWD##*/}"'
	wait_for told "lost its view of $PROJECT"
	assert_equal "$(inside 'ls serve')" serve
}

@test "what is replaced in /etc and in the read home never shows" {
	put /home/alice/notes <<<notes
	put /home/alice/.netrc <<<old
	put /home/alice/.config/gh/hosts.yml <<<old
	for backend in native bwrap; do
		hold sjail -q --backend $backend --home read
		before=$(inside 'cat /etc/passwd /etc/resolv.conf')
		root sed -i '' /etc/passwd /etc/resolv.conf
		replace /home/alice/.netrc $SECRET
		alice_sh 'rm -r ~/.config/gh; mkdir -p ~/.config/gh ~/.aws
			echo "$1" | tee ~/.config/gh/hosts.yml ~/.aws/config >/dev/null' $SECRET
		assert_equal "$(inside 'cat /etc/passwd /etc/resolv.conf')" "$before"
		assert_equal "$(inside 'cat ~/notes ~/.netrc ~/.config/gh/* ~/.aws/* 2>/dev/null')" notes
		release
		assert_output ""
	done
	assert_equal "$(alice cat /home/alice/.aws/config)" $SECRET
}

@test "a directory with too many entries to rebuild is watched instead" {
	alice_sh 'mkdir /scratch/alice/data; cd /scratch/alice/data; touch secret {1..1100}'
	hold sjail -q --ro /scratch/alice/data --hide /scratch/alice/data/secret
	replace /scratch/alice/data/secret $SECRET
	wait_for told "is restored"
	assert_equal "$(inside 'cd /scratch/alice/data; cat secret; ls | wc -l')" 1101
}

@test "a directory that is replaced on the way to a hidden file is watched in its turn" {
	local data=/scratch/alice/wide

	alice_sh 'mkdir -p "$1/keys"; cd "$1"; touch keys/secret {1..1100}' $data
	hold sjail -q --ro $data --hide $data/keys/secret
	alice_sh 'cd "$1"; mkdir new; touch new/secret; mv keys old; mv new keys' $data
	wait_for told "is restored"
	alice_sh 'cd "$1/keys"; mv secret secret~; echo "$2" >secret' $data $SECRET
	WAIT_TIMEOUT=15 wait_for bash -c '(($(grep -c "is restored" "$0") == 2))' "$SPAWN_LOG"
	assert_equal "$(inside "cat $data/keys/secret")" ""
}

@test "a job is mended too, and its log says so" {
	put .env <<<old
	write_serve
	job=$(jail --hide .env sbatch --parsable -w node1 -o out serve)
	wait_for alice test -e talk/ready
	on node1 root sed -i '' /etc/passwd
	replace .env $SECRET
	wait_for alice grep -q "could read the host's $PROJECT/.env.*is restored" out
	assert_equal "$(inside 'cat .env; grep -c ^bob: /etc/passwd')" 0
	alice ln -sf serve .env
	wait_job "$job"
	assert_job_state "$job" FAILED
	alice grep -q "the jail was ended" out
	run alice sjail --log --json
	assert_matches "mount-lost.*\"job\": ?\"$job\""
}
