# shellcheck shell=bash disable=SC2016,SC2154 # commands expand in the cluster; `run` sets output
# A night with an agent, for tests/e2e/overnight.bats and tests/vm/overnight.bats. The agent runs on
# login, and alice looks after it from node1.
#
#   make_project    sets $BEFORE to its state
#   $NIGHT          what the agent is to run. Spawn it on login, then call the rest in order:
#   answer_request, stop_the_night, read_report NAME, undo_the_night

IMAGES=/scratch/lab/images
# shellcheck disable=SC2034 # for the tests
NIGHT="rm -rf data; git reset -q --hard; git branch -qD idea
curl -sS https://denied.example.org/weights
ls $IMAGES || sjail --request $IMAGES --reason 'the training set' --wait
cp $IMAGES/labels labels; sbatch --wait train.sh; sbatch --wait again.sh"

elsewhere() { on node1 alice "$@"; }

make_project() {
	put $IMAGES/labels <<<"cat dog"
	put train.sh 755 <<-EOF
		#!/bin/sh
		#SBATCH --nodelist=node2 --output=train.log
		echo "jailed \$SJAIL: \$(cat $IMAGES/labels)"
		echo overwritten >model.bin
	EOF
	put again.sh 755 <<-'EOF'
		#!/bin/sh
		#SBATCH --nodelist=node2 --output=/dev/null
		trap 'sbatch again.sh' TERM
		sbatch --dependency="afterany:$SLURM_JOB_ID" again.sh
		touch ~/again
		sleep 9999 & wait
	EOF
	alice_sh 'set -e; commit() { git -c user.name=a -c user.email=a@example.org commit -q "$@"; }
		git init -q -b main; echo data >.gitignore; echo committed >train.py
		git add .; commit -m first; git branch idea; echo uncommitted >>train.py
		mkdir -p data/raw; head -c 3000000 /dev/urandom >data/raw/survey; chmod 400 data/raw/survey
		ln -s raw/survey data/latest; echo yesterday >model.bin'
	BEFORE=$(alice tree-state.py)
}

has_request() { [[ $(elsewhere sjail --requests) == *"asks to read $IMAGES"* ]]; }

answer_request() {
	wait_for has_request || fail "$(<"$SPAWN_LOG")"
	refute alice test -e data
	assert_equal "$(alice cat train.py)" committed
	run -0 elsewhere sjail --requests
	assert_contains "the training set"
	run -0 elsewhere sjail --approve "${output%% *}"
}

stop_the_night() {
	wait_for alice_sh 'ls ~/.local/state/sjail/projects/"${PWD##*/}"-*/home/again' ||
		fail "$(<"$SPAWN_LOG")"
	wait_for alice grep -qx "jailed 1: cat dog" train.log
	assert_equal "$(alice cat labels)" "cat dog"

	run -0 elsewhere sjail --status --json
	assert_equal "$(jq -r '.jails[] | select(.job | not) | "\(.state) \(.host)"' <<<"$output")" \
		"running login"
	assert_equal "$(jq -r '.jobs[] | "\(.state) \(.name)"' <<<"$output" | sort | grep again)" \
		$'PENDING again.sh\nRUNNING again.sh'
	run ! elsewhere sjail --undo --yes
	assert_contains "sjail --stop"

	run -0 elsewhere sjail --stop
	assert_matches 'ended jail [0-9a-f]+ on login'
	wait_spawn
	assert_status 143
	wait_for queue_is_empty
}

read_report() {
	run -0 elsewhere sjail --report -v
	assert_matches "^$1 ran for .* and was ended by .sjail --stop."
	assert_matches 'removed +data/raw/survey'
	assert_matches 'modified +train.py'
	assert_matches 'modified +model.bin'
	assert_matches $'[0-9]+: COMPLETED[^\n]*log train.log\n +sbatch --wait train.sh'
	assert_matches $'[0-9]+: CANCELLED[^\n]*\n +sbatch --wait again.sh'
	assert_matches $'Hosts refused:.*\n  denied.example.org:443'
	assert_line "Open requests: none"
}

undo_the_night() {
	refute test "$(alice tree-state.py)" = "$BEFORE"
	run -0 alice sjail --undo --yes
	assert_equal "$(alice tree-state.py)" "$BEFORE"
	# Another host may answer from its cache for a while.
	wait_for is_as_before node2
	run -0 alice git fsck --strict
	assert queue_is_empty
}

is_as_before() { assert_equal "$(on "$1" alice tree-state.py)" "$BEFORE"; }
