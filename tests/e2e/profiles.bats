#!/usr/bin/env bats
# What a profile does, with shell scripts in place of the agents. agents.bats runs the real ones.

load lib/cluster

H=/home/alice

setup_file() { cluster_start --no-slurm; }

setup() {
	test_setup
	alice_sh 'cd && rm -rf bin .claude* .codex .aider* .config/sjail/profiles dotfiles src /scratch/alice/*'
	root rm -rf /etc/sjail/profiles
	put $H/bin/mine 755 <<<$'#!/bin/sh\necho "$@"'
	alice_sh 'cd ~/bin && cp mine claude && cp mine aider'
}

# jail [NAME=VALUE]... sjail ARG...
jail() {
	run alice env "PATH=$H/bin:/opt/sjail/bin:/usr/bin:/bin" "$@" </dev/null
}

# inside SCRIPT [OPTION]...: a shell under Claude Code's profile, in the home.
inside() {
	jail sjail -q --profile claude "${@:2}" sh -c "cd; $1"
}

plant() {
	put $H/.claude/CLAUDE.md <<<"My instructions."
	put $H/.claude/skills/plot/SKILL.md <<<"My skill."
	put $H/.claude/commands/go.md <<<"My command."
	put $H/.claude/projects/other/chat.jsonl <<<"FAKE-REAL-history"
	put $H/.claude/settings.json <<<'{ "model": "mine", "env": { "LAB_TOKEN": "FAKE-REAL-lab" } }'
	put $H/.claude.json <<<'{ "theme": "dark", "primaryApiKey": "FAKE-REAL-key" }'
}

READ='cat .claude/CLAUDE.md .claude/skills/plot/SKILL.md .claude/commands/go.md \
	.claude/settings.json .claude.json; grep -rs FAKE-REAL .claude .claude.json; true'
WRITE='for file in CLAUDE.md skills/plot/SKILL.md skills/new commands/go.md settings.json new \
	../.claude.json; do echo changed 2>/dev/null >>.claude/$file && echo "wrote $file"; done; true'

assert_sees_files() {
	assert_line "My instructions."
	assert_line "My skill."
	assert_line "My command."
	assert_contains '"model": "mine"'
	assert_contains '"theme": "dark"'
	refute_contains FAKE-REAL
}

real_files() {
	alice_sh 'cd && find -L .claude .claude.json -type f -exec cksum {} + | sort'
}

@test "each profile that comes with sjail is valid, and is chosen by the command's name" {
	for name in aider claude codex gemini opencode pi; do
		jail sjail --check-config "/opt/sjail/share/sjail/profiles/$name.json"
		assert_success
		jail sjail --dry-run "/some/where/$name"
		assert_contains /run/sjail/note.md
	done
	jail sjail --dry-run --profile none claude
	refute_contains /run/sjail/note.md
}

@test "the flag that skips prompts is on by default, and off by a flag, the config or the project" {
	jail sjail -q claude -p hello
	assert_output '--settings {"sandbox":{"enabled":false}} --dangerously-skip-permissions -p hello'
	jail sjail -q --ask-permissions claude -p hello
	assert_output '--settings {"sandbox":{"enabled":false}} -p hello'
	user_config <<<'{ "agent": { "skip_permissions": false } }'
	jail sjail -q claude
	refute_contains --dangerously
	user_config <<<'{}'
	put .sjail.json <<<'{ "agent": { "skip_permissions": false } }'
	jail sjail -q claude
	assert_output '--settings {"sandbox":{"enabled":false}}'
}

@test "no flag is added to a mode of the user's, to a subcommand or to another program" {
	jail sjail -q claude --permission-mode=plan
	assert_output '--settings {"sandbox":{"enabled":false}} --permission-mode=plan'
	jail sjail -q claude -- --permission-mode
	assert_contains --dangerously-skip-permissions
	jail sjail -q claude mcp list
	assert_output "mcp list"
	jail sjail -q --profile claude mine word
	assert_output word
}

@test "in each kind of home the user's files are visible without secrets, and never written" {
	plant
	before=$(real_files)
	for home in private tmpfs read; do
		inside "$READ" --home $home
		assert_sees_files
		inside "$WRITE" --home $home
		assert_line "wrote settings.json"
		assert_line "wrote new"
		refute_matches 'wrote (skills|commands|CLAUDE)'
		assert_equal "$(real_files)" "$before"
	done
	run alice_sh "cd; $READ; $WRITE"
	assert_contains FAKE-REAL-lab
	assert_line "wrote skills/new"
}

@test "an edit of the settings lasts until the original changes, goes, or prompts are switched" {
	plant
	inside 'echo edited >.claude/settings.json'
	inside 'cat .claude/settings.json'
	assert_output edited
	put $H/.claude/settings.json <<<'{ "model": "newer" }'
	inside 'cat .claude/settings.json; echo edited >.claude/settings.json'
	assert_contains newer
	inside 'cat .claude/settings.json' --ask-permissions
	assert_contains newer
	alice rm $H/.claude/settings.json
	inside 'test ! -e .claude/settings.json'
	assert_success
}

@test "only the kept fields of a file are copied, over the agent's own state" {
	put $H/.claude.json <<-EOF
		{ "theme": "dark", "userID": "me", "projects": {
		  "$PROJECT": { "hasTrustDialogAccepted": true, "lastCost": 1 },
		  "/other": { "hasTrustDialogAccepted": true } } }
	EOF
	inside 'tr -d " \n" <.claude.json; echo "{\"own\":1,\"theme\":\"x\"}" >.claude.json'
	assert_output "{\"theme\":\"dark\",\"projects\":{\"$PROJECT\":{\"hasTrustDialogAccepted\":true}}}"
	put $H/.claude.json <<<'{ "theme": "light" }'
	inside 'tr -d " \n" <.claude.json'
	assert_output '{"own":1,"theme":"light"}'
}

@test "links that an earlier jail left in the private home lead no write to the real files" {
	plant
	before=$(real_files)
	jail sjail -q sh -c "ln -s $H/.claude $H/.claude; ln -s $H/.claude.json $H/.claude.json"
	assert_success
	inside "$READ"
	assert_sees_files
	jail sjail -q sh -c "cd; ln -sf $H/.claude/projects/other/chat.jsonl .claude.json
		rm .claude/settings.json; mkfifo .claude/settings.json"
	assert_success
	inside "$READ"
	assert_sees_files
	assert_equal "$(real_files)" "$before"
}

@test "the agent's directory may be a link, or be moved by its variable" {
	plant
	alice_sh 'cd && mv .claude /scratch/alice/agent && ln -s /scratch/alice/agent .claude'
	inside "$READ; touch .claude/state && ls -A /scratch/alice/agent"
	assert_success
	assert_sees_files
	refute_contains projects

	alice_sh 'cd && rm .claude && mv .claude.json /scratch/alice/agent'
	put /scratch/alice/agent/.credentials.json <<<'{ "claudeAiOauth": { "accessToken": "FAKE-REAL" } }'
	jail CLAUDE_CONFIG_DIR=/scratch/alice/agent sjail -q --profile claude \
		sh -c "cd; $READ; cat .claude/.credentials.json; echo \"[\$CLAUDE_CONFIG_DIR]\""
	assert_sees_files
	assert_contains sjail-placeholder
	assert_line "[]"
}

@test "a moved directory keeps its keys hidden within a tree that the jail sees" {
	plant
	alice_sh 'cd && mkdir -p src/tools && mv .claude src/tools/agent && mv .claude.json src/tools/agent'
	put $H/.claude.json.backup <<<FAKE-REAL-backup
	jail sjail -q --ro $H/src grep -rs FAKE-REAL $H/src
	assert_contains FAKE-REAL-key
	for view in "--ro=$H/src" --home=read; do
		jail CLAUDE_CONFIG_DIR=$H/src/tools/agent sjail -q --profile claude "$view" \
			sh -c "cd; grep -rs FAKE-REAL src .claude.json.backup; cat src/tools/agent/commands/*"
		assert_output "My command."
	done
}

@test "a skill that is a link is shown, unless it leads to secrets or a jail planted it" {
	plant
	put $H/src/fit/SKILL.md <<<"A linked skill."
	put $H/src/fit/.env <<<"FAKE-REAL-env"
	alice ln -s $H/src/fit $H/.ssh $H/.claude/skills
	inside 'cat .claude/skills/fit/SKILL.md .claude/skills/fit/.env .claude/skills/.ssh/*'
	assert_line "A linked skill."
	refute_contains FAKE-REAL
	refute_contains "$SSH_KEY_TEXT"

	alice_sh "mkdir ~/dotfiles && rm -r ~/.claude/commands ~/.claude/CLAUDE.md &&
		ln -s ~/dotfiles/commands ~/dotfiles/CLAUDE.md ~/.claude"
	jail sjail -q -C $H/dotfiles sh -c "ln -s $H/src/fit commands; ln -s $SSH_KEY CLAUDE.md"
	assert_success
	inside 'cat .claude/commands/SKILL.md .claude/CLAUDE.md'
	refute_contains "A linked skill."
	refute_contains "$SSH_KEY_TEXT"
	run alice cat $H/.claude/commands/SKILL.md $H/.claude/CLAUDE.md
	assert_line "$SSH_KEY_TEXT"
}

@test "the user's files stay read-only when they are links into the project" {
	plant
	alice_sh 'for name in skills settings.json; do mv ~/.claude/$name . && ln -s $PWD/$name ~/.claude; done'
	jail sjail -q --profile claude sh -c 'touch skills/new; echo >>settings.json; touch other'
	assert_success
	assert_equal "$(grep -c 'Read-only file system' <<<"$output")" 2
}

@test "hiding and the site's ceilings apply to the user's files" {
	plant
	inside "$READ" --hide $H/.claude/skills --hide $H/.claude/CLAUDE.md --hide $H/.claude/settings.json
	refute_matches 'My skill|My instructions|mine'
	assert_line "My command."
	site_policy <<<'{ "enforce": { "filesystem": { "ro": ["/opt"], "copy": [] } } }'
	inside "$READ"
	refute_matches 'My skill|My command|My instructions|mine|dark'
	assert_contains "You are in a sandbox"
}

@test "settings that cannot be parsed are left out, with a warning" {
	put $H/.claude/settings.json <<<'{ "env": { "LAB_TOKEN": "FAKE-REAL-lab" '
	inside 'cat .claude/settings.json'
	assert_contains "sjail: warning: not copied for the agent: $H/.claude/settings.json: line 1"
	assert_contains "No such file"
	refute_contains FAKE-REAL
}

@test "the note follows the policy" {
	alice mkdir /scratch/alice/{data,out} .vscode
	inside 'cat .claude/CLAUDE.md' --ro /scratch/alice/data --rw /scratch/alice/out --allow example.org
	assert_line "- Writable: \`$PROJECT\`, \`/scratch/alice/out\`."
	assert_line "- Read-only within that: \`$PROJECT/.vscode\`."
	assert_line "- Read-only, beside installed software: \`/scratch/alice/data\`."
	assert_contains 'and to `example.org`, '
	assert_contains "sjail --request WHAT --reason TEXT"
	user_config <<<'{ "slurm": { "enabled": false } }'
	inside 'cat .claude/CLAUDE.md' --net none
	assert_line "- Writable: \`$PROJECT\`."
	assert_line "- Network: none."
	assert_line "- Slurm is not available."
	refute_contains --grant
}

@test "the agent's installation is mapped, even within its own directory and with minimal tools" {
	user_config <<<'{ "tools": "minimal" }'
	put $H/.codex/packages/standalone/1.0/bin/codex 755 <<<$'#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../data"'
	put $H/.codex/packages/standalone/1.0/data <<<"installed"
	alice ln -sf $H/.codex/packages/standalone/1.0/bin/codex $H/bin/codex
	jail sjail -q codex
	assert_output installed
	jail sjail -q --profile codex sh -c 'cd ~/.codex && touch state packages/standalone/new'
	assert_output "touch: cannot touch 'packages/standalone/new': Read-only file system"
	jail sjail -q --profile none test -e $H/bin/codex
	assert_status 1
}

@test "Bedrock's hosts and keys are there only when it is chosen, and for one region" {
	local keys=(AWS_ACCESS_KEY_ID=AKIAFAKE AWS_SECRET_ACCESS_KEY=FAKE-REAL)
	local show='env | grep ^AWS_[AS]; grep -o "bedrock[a-z0-9.-]*" /run/sjail/note.md'

	jail "${keys[@]}" CLAUDE_CODE_USE_BEDROCK=0 sjail -q --profile claude sh -c "$show"
	assert_output ""
	jail "${keys[@]}" CLAUDE_CODE_USE_BEDROCK=1 sjail -q --profile claude sh -c "$show"
	assert_line bedrock-runtime.us-east-1.amazonaws.com
	assert_contains AWS_SECRET_ACCESS_KEY=
	refute_contains FAKE-REAL
	jail CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=mine.s3 sjail -q claude
	assert_status 125
	assert_contains '$AWS_REGION is not one word'
}

@test "Aider's profile gives it the note, and its settings and keys without the secrets" {
	put $H/.aider.conf.yml <<<$'model: sonnet\nopenai-api-key: FAKE-REAL-yaml'
	put $H/.aider/oauth-keys.env <<<'OPENROUTER_API_KEY="FAKE-REAL-router"'
	jail sjail -q aider file.py
	assert_output "--read /run/sjail/note.md --yes-always file.py"
	jail sjail -q --profile aider sh -c 'cat ~/.aider.conf.yml; echo $OPENROUTER_API_KEY'
	assert_matches $'^model: sonnet\nsk-or-sjail-placeholder-[0-9a-f]+$'
}

@test "a site adds a profile, and the user's replaces it" {
	put $H/src/rules.md <<<"My rules."
	put_on login root /etc/sjail/profiles/mine.json <<-'EOF'
		{ "agent": { "args": ["--site"], "instructions": ["~/src/rules.md"],
		  "no_prompts": { "args": ["--yes"], "env": { "MODE": "auto" } } } }
	EOF
	jail sjail -q mine word
	assert_output "--site --yes word"
	jail sjail -q --profile mine sh -c 'head -n 3 ~/src/rules.md; echo $MODE'
	assert_output $'My rules.\n\n# You are in a sandbox (sjail)\nauto'
	jail sjail -q --profile mine -e MODE=own printenv MODE
	assert_output own
	jail sjail -q --profile mine --ask-permissions printenv MODE
	assert_failure
	put $H/.config/sjail/profiles/mine.json <<<'{ "agent": { "args": ["--user"], "commands": ["aider"] } }'
	jail sjail -q --profile mine aider
	assert_output --user
}

@test "a faulty profile is refused, with the key and a remedy" {
	while IFS='|' read -r section message; do
		put $H/.config/sjail/profiles/mine.json <<<"{ \"agent\": $section }"
		jail sjail mine
		assert_status 125
		assert_contains "profiles/mine.json: $message"
		jail sjail --check-config $H/.config/sjail/profiles/mine.json
		assert_failure
		assert_contains "$message"
	done <<-'EOF'
		{ "shw": [] }|agent: unknown key "shw"
		{ "show": ["~/../bob"] }|agent: show: entry 1: "~/../bob" is not a place beneath the home
		{ "args": "--yes" }|agent: args: must be a list
		{ "settings": [{}] }|agent: settings: entry 1: the key "path" is missing
		{ "settings": [{ "path": "~/a.toml", "keep": [] }] }|agent: settings: ~/a.toml: keep and
		{ "when": [{ "set": "HOME", "config": { "netwrk": {} } }] }|unknown key "netwrk"
	EOF
}

@test "every backend shows the user's files and the note, and lets no write reach the originals" {
	plant
	before=$(real_files)
	user_config <<<'{ "accept_gaps": ["process-list", "signals", "late-sockets"] }'
	for backend in landlock landlock firejail bwrap native; do
		for home in private tmpfs; do
			inside "$READ; $WRITE; ls .claude" --backend $backend --home $home
			assert_line "My instructions."
			assert_line "My skill."
			assert_line "# You are in a sandbox (sjail)"
			refute_matches 'FAKE-REAL|wrote (skills|commands)|displaced'
		done
	done
	assert_equal "$(real_files)" "$before"
}
