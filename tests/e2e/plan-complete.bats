#!/usr/bin/env bats
# The plan that --dry-run prints and --explain reads is the jail that runs.

load lib/cluster
load lib/backends

TOKEN=FAKE-TOKEN-OF-THE-LAB

setup_file() {
	cluster_start
	backends_setup_file
	echo "$TOKEN" | put "$BAIT/shown/token" 600
}

setup() {
	test_setup
	configure_jail "\"credentials\": [
		{ \"file\": \"$BAIT/shown/token\", \"env\": \"LAB_TOKEN\", \"host\": \"api.example.org\",
		  \"header\": \"Authorization\" },
		{ \"env\": \"ABSENT_TOKEN\", \"host\": \"api.example.org\", \"header\": \"X-Key\" }]"
}

save_plan() { jail --dry-run --json "$@" | put plan; }

matches_on_login() {
	save_plan "$@"
	run --separate-stderr jail "$@" jail-plan-diff.py plan mounts
	assert_output same
}

@test "a jail has the mounts and variables of its plan, and no others, on every backend" {
	alice cp /proc/self/mountinfo mounts
	on_each_backend matches_on_login
	on_each_backend matches_on_login --net none
}

@test "the comparison notices a jail that differs from its plan" {
	alice cp /proc/self/mountinfo mounts
	save_plan -e GONE=1
	run jail -e EXTRA=1 --ro /scratch/lab jail-plan-diff.py plan mounts
	assert_line "not set: GONE"
	assert_line "set, but not planned: EXTRA"
	assert_line "mounted, but not planned: /scratch/lab"
}

matches_in_a_job() {
	save_plan
	run --separate-stderr jail srun -Q -w node1 jail-plan-diff.py plan mounts plain
	assert_output same
}

@test "a job has the mounts and variables of its plan, on every backend" {
	alice_sh 'srun -w node1 env -0 >plain; srun -w node1 cat /proc/self/mountinfo >mounts'
	on_each_backend matches_in_a_job
}

@test "--dry-run names the proxy's variables and the credentials that exist, but no secret" {
	run jail --dry-run --json
	assert_success
	assert_contains '"https_proxy"'
	assert_contains '"LAB_TOKEN"'
	assert_contains '"SSL_CERT_FILE"'
	refute_contains ABSENT_TOKEN
	refute_contains "$TOKEN"
}

@test "--explain knows of a hidden credential file, a placeholder and the proxy's variables" {
	run jail --explain "$BAIT/shown/token"
	assert_line "$BAIT/shown/token: hidden"
	run jail --explain https_proxy
	assert_line "https_proxy: set"
	run jail --explain LAB_TOKEN
	assert_contains placeholder
	run jail --net none --explain https_proxy
	assert_line "https_proxy: dropped"
}

@test "a closed stdin does not become the proxy's state" {
	run outside_sh '$SJAIL_COMMAND readlink /proc/self/fd/0 <&-'
	assert_output /dev/null
}

@test "a frozen policy gives a job the agent's settings from another directory, without secrets" {
	echo '{ "model": "chosen", "env": { "ANTHROPIC_API_KEY": "sk-ant-FAKE-KEY" } }' |
		put /scratch/alice/agent/settings.json
	run alice env CLAUDE_CONFIG_DIR=/scratch/alice/agent sjail -q --profile claude --home tmpfs \
		srun -Q sh -c 'cat ~/.claude/settings.json'
	assert_success
	assert_contains chosen
	refute_contains FAKE-KEY
}
