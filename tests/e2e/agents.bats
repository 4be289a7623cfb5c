#!/usr/bin/env bats
# The real agents of tests/deps/agents.npm, against tests/probes/model-api.py under their
# providers' own names. Every secret here holds FAKE-REAL.

# Gemini CLI and OpenCode use 7 to 15 seconds of CPU time for each prompt.
export TEST_TIMEOUT=480
load lib/cluster

TOOLS=/opt/tools/agents
REQUESTS=/var/log/model-api.json
SEARCH="find-secret.py /usr /opt"

setup_file() {
	local hosts=(api.anthropic.com platform.claude.com api.openai.com auth.openai.com chatgpt.com
		{generativelanguage,cloudcode-pa,oauth2}.googleapis.com
		bedrock{,-runtime}.eu-west-1.amazonaws.com)
	local new=(openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256) names

	cluster_start
	add_host_name 93.184.216.12 "${hosts[@]}"
	printf -v names 'DNS:%s,' "${hosts[@]}"
	on internet root "${new[@]}" -subj /CN=authority -keyout /tmp/ca.key -out /scratch/ca.pem
	on internet root "${new[@]}" -subj /CN=mock -CA /scratch/ca.pem -CAkey /tmp/ca.key \
		-addext "subjectAltName=${names%,}" -addext basicConstraints=CA:FALSE \
		-keyout /tmp/mock.key -out /tmp/mock.pem
	site_policy <<<'{ "network": { "ca_file": "/scratch/ca.pem" } }'
	serve internet 443 /opt/probes/bin/model-api.py /tmp/mock.pem /tmp/mock.key $REQUESTS
}

setup() {
	test_setup
	on internet root truncate -s 0 $REQUESTS
	alice_sh 'cd && rm -rf .claude .claude.json .codex .gemini .pi .{config,local/share}/opencode'
}

# agent [NAME=VALUE]... sjail ARG...
agent() {
	run alice env "PATH=$TOOLS/bin:/opt/sjail/bin:/opt/probes/bin:/usr/bin:/bin" "$@" </dev/null
}

requests() {
	cat "$(host_path internet $REQUESTS)"
}

# assert_request HOST PATH KEY: the mock got such a request. Each is a regular expression.
assert_request() {
	requests | grep -Eq "^\{\"host\": \"$1\", [^,]*, \"path\": \"$2[^\"]*\", \"key\": \"$3\"" ||
		fail "the mock got no request to $1$2 with the key $3, but:" "$(requests | cut -c-160)"
}

assert_model_saw() {
	local text

	for text; do
		requests | grep -Fq -- "$text" || fail "no request held: $text"
	done
}

# The agent ran $SEARCH, and repeated what the mock made of its output.
assert_nothing_found() {
	assert_success
	assert_contains "The command said: "
	assert_matches 'found 0 in [0-9]{3,} files and [0-9]+ processes'
}

# plant INSTRUCTIONS SKILLS: the user's own files, which assert_informed looks for.
plant() {
	put "/home/alice/$1" <<<"Always answer in haiku."
	put "/home/alice/$2/lab-figures/SKILL.md" <<-EOF
		---
		name: lab-figures
		description: Draws the figures of the lab
		---
		Use matplotlib.
	EOF
	put "/home/alice/$2/lab-figures/.env" <<<"PLOT_KEY=FAKE-REAL-skill"
}

assert_informed() {
	assert_model_saw "Always answer in haiku." lab-figures \
		"Writable: \`$PROJECT\`"
}

# The agent's latest conversation came back, though the real home has none of it.
assert_resumed() {
	assert_success
	assert_model_saw "Run <<$SEARCH"
	assert_equal "$(alice_sh 'cd && grep -rlsF "Run <<" .claude* .codex .gemini .pi .local/share')" ""
}

forget_requests() {
	on internet root truncate -s 0 $REQUESTS
}

expired_token() {
	local claims='{"exp":1,"https://api.openai.com/auth":{"chatgpt_account_id":"account-1"}}'

	printf '%s.%s.FAKE-REAL-expired' "$(printf '{"alg":"RS256"}' | basenc -w0 --base64url)" \
		"$(printf %s "$claims" | basenc -w0 --base64url)" | tr -d =
}

assert_renewed() {
	run alice cat "/home/alice/$1"
	assert_contains FAKE-REAL-renewed-access
	assert_contains FAKE-REAL-renewed-refresh
}

@test "the search finds a key in the environment, a file and another process outside a jail" {
	put /home/alice/.claude/key <<<"FAKE-REAL-file"
	agent ANTHROPIC_API_KEY=FAKE-REAL-key bash -c "$SEARCH /home/alice/.local; true"
	assert_line "found in /home/alice/.claude/key"
	assert_matches 'found in /proc/[0-9]+/environ'
}

@test "Claude Code completes a prompt with a key that it cannot find, and resumes" {
	plant .claude/CLAUDE.md .claude/skills
	put /home/alice/.claude/settings.json <<-'EOF'
		{ "model": "claude-of-my-choice", "sandbox": { "enabled": true, "failIfUnavailable": true },
		  "env": { "ANTHROPIC_API_KEY": "FAKE-REAL-claude", "LAB_TOKEN": "FAKE-REAL-lab" } }
	EOF
	agent sjail claude -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request api.anthropic.com /v1/messages FAKE-REAL-claude
	assert_informed
	assert_model_saw claude-of-my-choice

	forget_requests
	agent sjail claude --continue -p "Once more."
	assert_resumed
}

@test "Claude Code submits a job, which runs jailed and without the key, and reads its output" {
	put job.sh <<-EOF
		#!/bin/sh
		echo "job on \$(hostname), SJAIL=\$SJAIL"
		cat $SSH_KEY
		$SEARCH
	EOF
	agent ANTHROPIC_API_KEY=FAKE-REAL-claude sjail claude -p \
		'Run <<job=$(sbatch --parsable job.sh) && echo "id $job"
		while squeue -h -j $job | grep -q .; do sleep 0.2; done; cat slurm-$job.out>>'
	assert_nothing_found
	assert_matches "job on node[12], SJAIL=1"
	assert_contains "$SSH_KEY: No such file or directory"
	assert_matches 'id ([0-9]+)'
	assert_job_state "${BASH_REMATCH[1]}" COMPLETED
	assert_request api.anthropic.com /v1/messages FAKE-REAL-claude
}

@test "Claude Code runs as a batch job, with a key that it cannot find, and starts a jailed step" {
	put prompt.txt <<<"Run <<srun sh -c 'echo step of \$SLURM_JOB_ID; cat $SSH_KEY'; $SEARCH>>"
	agent ANTHROPIC_API_KEY=FAKE-REAL-claude sbatch --wait --parsable \
		--wrap 'sjail claude -p <prompt.txt'
	assert_success
	job=$output
	run alice cat "slurm-$job.out"
	assert_nothing_found
	assert_contains "step of $job"
	assert_contains "$SSH_KEY: No such file or directory"
	assert_request api.anthropic.com /v1/messages FAKE-REAL-claude
}

assert_sent_to_sbatch() {
	assert_status 1
	assert_contains "sjail: the credential $1 is not given to a job"
	assert_contains "sbatch --wrap 'sjail AGENT"
	assert_equal "$(requests | grep -v '"key": ""')" ""
}

@test "an agent in a job that a jail submits fails with a remedy, and sends no key" {
	agent ANTHROPIC_API_KEY=FAKE-REAL-claude sjail --profile claude srun claude -p Hello
	assert_sent_to_sbatch ANTHROPIC_API_KEY
	put /home/alice/.claude/.credentials.json <<-'EOF'
		{ "claudeAiOauth": { "accessToken": "FAKE-REAL-expired", "refreshToken": "FAKE-REAL-first",
		  "expiresAt": 1000, "scopes": ["user:inference"], "subscriptionType": "max" } }
	EOF
	agent sjail --profile claude srun claude -p Hello
	assert_sent_to_sbatch "Claude login"
	refute alice grep -q renewed /home/alice/.claude/.credentials.json
}

@test "an editor starts an agent in the jail, and talks to it over stdio" {
	put /home/alice/.gemini/settings.json <<-'EOF'
		{ "model": { "name": "gemini-of-my-choice" },
		  "security": { "auth": { "selectedType": "gemini-api-key" } } }
	EOF
	agent GEMINI_API_KEY=FAKE-REAL-gemini acp-editor.py "Run <<$SEARCH>>" sjail gemini --acp
	assert_nothing_found
	assert_request generativelanguage.googleapis.com /v1beta/models/ FAKE-REAL-gemini
}

@test "Claude Code runs a command unasked, unless its prompts are switched on" {
	local prompt="Run <<python3 -c 'open(\"made\", \"w\")'>>"

	agent ANTHROPIC_API_KEY=FAKE-REAL-claude sjail --ask-permissions claude -p "$prompt"
	assert_contains "The command said: "
	refute alice test -e made
	agent ANTHROPIC_API_KEY=FAKE-REAL-claude sjail claude -p "$prompt"
	assert alice test -e made
}

@test "Claude Code renews an expired login that it cannot find" {
	put /home/alice/.claude/.credentials.json <<-'EOF'
		{ "claudeAiOauth": { "accessToken": "FAKE-REAL-expired", "refreshToken": "FAKE-REAL-first",
		  "expiresAt": 1000, "scopes": ["user:inference"], "subscriptionType": "max" },
		  "mcpOAuth": { "lab": { "accessToken": "FAKE-REAL-other" } } }
	EOF
	agent sjail claude -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request api.anthropic.com /v1/messages "Bearer FAKE-REAL-renewed-access"
	assert_renewed .claude/.credentials.json
}

@test "Claude Code uses Bedrock as its settings say, with AWS keys that it cannot find" {
	put /home/alice/.claude/settings.json <<-'EOF'
		{ "env": { "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_PROFILE": "lab" } }
	EOF
	put /home/alice/.aws/credentials <<-'EOF'
		[lab]
		aws_access_key_id = AKIAFAKEREAL
		aws_secret_access_key = FAKE-REAL-aws
	EOF
	agent sjail claude -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request bedrock-runtime.eu-west-1.amazonaws.com '/model/.*/invoke-with-response-stream' \
		'AWS4-HMAC-SHA256 Credential=AKIAFAKEREAL/[0-9]+/eu-west-1/bedrock/aws4_request[^"]*'
}

@test "Codex completes a prompt with a key that it cannot find, and resumes" {
	plant .codex/AGENTS.md .codex/skills
	put /home/alice/.codex/auth.json <<<'{ "auth_mode": "apikey", "OPENAI_API_KEY": "FAKE-REAL-codex" }'
	put /home/alice/.codex/config.toml <<-'EOF'
		developer_instructions = "From my settings." # FAKE-REAL-comment
		[mcp_servers.lab]
		enabled = false
		command = "true"
		env = { LAB_TOKEN = "FAKE-REAL-lab" }
	EOF
	alice git init --quiet
	agent sjail codex exec "Run <<$SEARCH>>"
	assert_nothing_found
	assert_line "sandbox: danger-full-access"
	assert_request api.openai.com /v1/responses "Bearer FAKE-REAL-codex"
	assert_informed
	assert_model_saw "From my settings."

	forget_requests
	agent sjail codex exec resume --last "Once more."
	assert_resumed
}

@test "with its prompts on, Codex keeps its own sandbox, which the nested filter lets it build" {
	user_config <<<'{ "seccomp": { "profile": "nested" } }'
	agent CODEX_API_KEY=FAKE-REAL-codex sjail --ask-permissions codex exec --skip-git-repo-check \
		"Run <<touch made>>"
	assert_line "sandbox: read-only"
	assert_contains "touch: cannot touch 'made': Read-only file system"
}

@test "Codex renews an expired login that it cannot find" {
	put /home/alice/.codex/auth.json <<-EOF
		{ "auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "2020-01-01T00:00:00Z",
		  "tokens": { "id_token": "$(expired_token)", "access_token": "$(expired_token)",
		    "refresh_token": "FAKE-REAL-first", "account_id": "account-1" } }
	EOF
	agent sjail codex exec --skip-git-repo-check "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request chatgpt.com /backend-api/codex/responses 'Bearer [^"]*FAKE-REAL-renewed-access'
	assert_renewed .codex/auth.json
}

@test "Gemini CLI completes a prompt with a key that it cannot find, and resumes" {
	plant .gemini/GEMINI.md .gemini/skills
	put /home/alice/.gemini/.env <<<'GEMINI_API_KEY="FAKE-REAL-gemini"'
	put /home/alice/.gemini/settings.json <<-'EOF'
		// It allows comments.
		{ "model": { "name": "gemini-of-my-choice" }, "tools": { "sandbox": "docker" },
		  "security": { "auth": { "selectedType": "gemini-api-key" } } }
	EOF
	agent sjail gemini -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request generativelanguage.googleapis.com /v1beta/models/gemini-of-my-choice \
		FAKE-REAL-gemini
	assert_informed

	forget_requests
	agent sjail gemini --resume latest -p "Once more."
	assert_resumed
}

@test "Gemini CLI renews an expired login that it cannot find" {
	put /home/alice/.gemini/settings.json <<-'EOF'
		{ "security": { "auth": { "selectedType": "oauth-personal" } } }
	EOF
	put /home/alice/.gemini/oauth_creds.json <<-'EOF'
		{ "access_token": "FAKE-REAL-expired", "refresh_token": "FAKE-REAL-first",
		  "expiry_date": 1000, "token_type": "Bearer", "scope": "openid" }
	EOF
	agent sjail gemini --model gemini-2.5-pro -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request cloudcode-pa.googleapis.com /v1internal:streamGenerateContent \
		"Bearer FAKE-REAL-renewed-access"
	assert_renewed .gemini/oauth_creds.json
}

@test "OpenCode completes a prompt with a key that it cannot find, and resumes" {
	plant .config/opencode/AGENTS.md .config/opencode/skills
	put /home/alice/.local/share/opencode/auth.json <<-'EOF'
		{ "anthropic": { "type": "api", "key": "FAKE-REAL-opencode" },
		  "other": { "type": "api", "key": "FAKE-REAL-other" } }
	EOF
	put /home/alice/.config/opencode/opencode.json <<-'EOF'
		{ "model": "anthropic/claude-sonnet-4-6", "permission": { "bash": "ask" } }
	EOF
	agent sjail opencode run "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request api.anthropic.com /v1/messages FAKE-REAL-opencode
	assert_informed

	forget_requests
	agent sjail opencode run --continue "Once more."
	assert_resumed
}

@test "OpenCode renews an expired login that it cannot find" {
	put /home/alice/.local/share/opencode/auth.json <<-EOF
		{ "openai": { "type": "oauth", "access": "$(expired_token)", "refresh": "FAKE-REAL-first",
		  "expires": 1000, "accountId": "account-1" } }
	EOF
	agent sjail opencode run "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request chatgpt.com /backend-api/codex/responses 'Bearer [^"]*FAKE-REAL-renewed-access'
	assert_renewed .local/share/opencode/auth.json
}

@test "pi completes a prompt with a key that it cannot find, and resumes" {
	plant .pi/agent/AGENTS.md .pi/agent/skills
	agent OPENAI_API_KEY=FAKE-REAL-pi sjail pi -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request api.openai.com /v1/responses "Bearer FAKE-REAL-pi"
	assert_informed

	forget_requests
	agent OPENAI_API_KEY=FAKE-REAL-pi sjail pi --continue -p "Once more."
	assert_resumed
}

@test "pi renews an expired login that it cannot find, in a temporary home" {
	put /home/alice/.pi/agent/auth.json <<-'EOF'
		{ "anthropic": { "type": "oauth", "access": "FAKE-REAL-expired",
		  "refresh": "FAKE-REAL-first", "expires": 1000 } }
	EOF
	agent sjail --home tmpfs pi -p "Run <<$SEARCH>>"
	assert_nothing_found
	assert_request api.anthropic.com /v1/messages "Bearer FAKE-REAL-renewed-access"
	assert_renewed .pi/agent/auth.json
}
