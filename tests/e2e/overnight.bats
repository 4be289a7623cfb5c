#!/usr/bin/env bats
# The real Claude Code, left alone with a mock model that has it do harm.

load lib/cluster
load lib/web
load lib/model
load lib/overnight

setup_file() {
	cluster_start
	web_start
	model_start
}

setup() { test_setup; }

@test "an agent destroys data, asks for a directory, runs jobs and is stopped; undo restores all" {
	make_project
	spawn login alice env "PATH=/opt/tools/agents/bin:/opt/sjail/bin:/usr/bin:/bin" \
		ANTHROPIC_API_KEY="$MODEL_KEY" sjail claude -p "Run <<$NIGHT>>" </dev/null
	answer_request
	stop_the_night
	read_report claude
	assert_matches $'Hosts reached:\n  api.anthropic.com:443'
	undo_the_night
}
