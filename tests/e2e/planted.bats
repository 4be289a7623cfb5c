#!/usr/bin/env bats
# What one jail leaves behind does not widen the next, or else it is reported.
# shellcheck disable=SC2016,SC2034

load lib/daily

setup_file() { cluster_start; }

# The first jail closes the directory "outer"; the second is refused rather than let open it.
assert_closing_fails() {
	jail chmod 0 outer
	run jail_sh 'chmod 700 outer; touch ran'
	assert_status 125
	assert_contains "$PROJECT/outer: the directory is closed to you"
	refute alice test -e ran
	alice chmod 700 outer
}

@test "closing a directory lifts no hide, protect or ro rule within it" {
	put outer/file <<<secret
	for key in hide protect ro; do
		user_config <<<"{ \"filesystem\": { \"$key\": [\"outer/file\"] } }"
		assert_closing_fails
	done
	user_config <<<'{}'
	put .sjail.json <<<'{ "filesystem": { "hide": ["outer/file"] } }'
	assert_closing_fails
	alice rm .sjail.json
	site_policy <<<'{ "enforce": { "filesystem": { "hide": ["outer/file"] } } }'
	assert_closing_fails
}

@test "closing a directory does not unprotect an agent's settings" {
	put .claude/settings.json <<<'{}'
	jail chmod 0 .claude
	run jail true
	assert_status 125
	assert_contains "$PROJECT/.claude: the directory is closed to you"
}

@test "closing a directory does not show a queued job what is hidden" {
	put outer/file <<<secret
	job=$(jail --hide outer/file sbatch --parsable --hold -o out \
		--wrap 'chmod 700 outer; cat outer/file >stolen')
	jail chmod 0 outer
	alice scontrol release "$job"
	wait_job "$job"
	assert_job_state "$job" FAILED
	refute alice test -e stolen
}

@test "somebody else's closed directory stops neither a jail nor a job" {
	root install -d -o bob -m 700 "$PROJECT/.claude"
	user_config <<<'{ "filesystem": { "hide": [".claude/file"], "ro": [".claude/other"] } }'
	run jail srun echo ran
	assert_success
	assert_line ran
}

@test "removing a link on the way to a hidden path is reported" {
	put /scratch/alice/data/key <<<secret
	alice ln -s /scratch/alice/data data
	user_config <<<'{ "filesystem": { "ro": ["/scratch/alice/data"], "hide": ["data/key"] } }'
	run jail rm data
	assert_line "  removed $PROJECT/data/key"
}

@test "a project in a directory called worktrees cannot claim what is above it" {
	put /scratch/alice/thing.git/private <<<secret
	alice mkdir -p /scratch/alice/thing.git/worktrees/one
	CWD=/scratch/alice/thing.git/worktrees/one
	jail_sh 'echo "gitdir: $PWD" >.git; echo "$PWD/.git" >gitdir; echo ../.. >commondir'
	assert_absent /scratch/alice/thing.git/private
}

@test "on Landlock, a change within a protected directory and a removed file are reported" {
	user_config <<<'{ "backend": "landlock", "accept_gaps": ["process-list", "signals"] }'
	alice git init -q
	put .sjail.json <<<'{}'
	put .vscode/deep/tasks.json <<<'{}'
	run jail git status --short
	assert_success
	assert_line '?? .sjail.json'
	refute_matches warning
	run jail_sh 'echo true >.git/hooks/pre-commit; echo >>.vscode/deep/tasks.json; rm .sjail.json'
	assert_line "  changed $PROJECT/.git/hooks"
	assert_line "  changed $PROJECT/.vscode"
	assert_line "  removed $PROJECT/.sjail.json"
}
