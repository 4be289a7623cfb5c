#!/usr/bin/env bats
# A jail asks, the user answers, and the grant reaches the jail and its jobs.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/daily
load lib/mounts

setup_file() {
	cluster_start
	echo "from the web" | put_on internet root /var/www/index.html
	serve internet 80 python3 -m http.server --directory /var/www 80
}

setup() {
	test_setup
	DATA=/scratch/alice/data-$BATS_TEST_NUMBER
	echo numbers | put "$DATA/table"
}

first_id() { alice sjail --requests --json | jq -er '.requests[0].id'; }
await_id() {
	wait_for first_id >/dev/null
	first_id
}

@test "an approved path is there when --wait returns, and a rejection is an answer" {
	spawn login alice sjail -q sh -c "
		sjail --request $DATA --write --reason results --wait && cp $DATA/table $DATA/copy
		sjail --request denied.example.org --reason fun --wait; echo status \$?"
	id=$(await_id)
	run alice sjail --requests
	assert_contains "asks to write $DATA"
	alice sjail --approve "$id"
	wait_for alice test -s "$DATA/copy"
	refute alice sjail --reject "$id"
	alice sjail --reject "$(await_id)" --reason "not that"
	wait_spawn
	assert_contains "sjail: request $id: the jail asks to write $DATA"
	assert_contains "is rejected: not that"
	assert_line "status 1"
	run alice sjail --log --event answer
	assert_contains approved
	assert_contains rejected
}

@test "a refused host names the request that gets it" {
	run jail curl -s allowed.example.org
	assert_contains 'sjail --request allowed.example.org:80 --reason TEXT'
	jail sjail --request allowed.example.org:80 --reason docs
	id=$(first_id)
	for flag in --requests "--approve=$id" "--reject=$id" "--grant-ro=$DATA"; do
		run jail sjail "$flag"
		assert_failure
		assert_contains "does not work inside a jail"
	done
	alice sjail --approve "$id"
	assert_equal "$(jail curl -s allowed.example.org)" "from the web"
}

@test "only what was shown is approved" {
	alice ln -s "$DATA" "$DATA-link"
	jail sjail --request "$DATA-link" --reason data
	run alice sjail --requests
	assert_contains "that leads to: $DATA"
	alice ln -sfn "${SSH_KEY%/*}" "$DATA-link"
	run alice sjail --approve "$(first_id)"
	assert_failure
	assert_contains "not to $DATA as was shown"
	alice sjail --reject "$(first_id)"

	jail sh -c 'mkdir data; sjail --request ./data --reason data'
	id=$(first_id)
	jail sh -c 'rmdir data; ln -s ~/.ssh data'
	refute alice sjail --approve "$id"
	refute jail cat "$SSH_KEY"
}

@test "the report does not stand in for a look at where a link leads" {
	alice ln -s "$DATA" "$DATA-link"
	id=$(jail sjail --json --request "$DATA-link" --reason data | jq -r .id)
	run alice sjail --report
	assert_contains "$id: to read $DATA-link"
	run alice sjail --approve "$id"
	assert_failure
	assert_contains "leads to $DATA, and not to $DATA-link as was shown"
	alice sjail --requests
	run alice sjail --report
	assert_contains "$DATA-link (that leads to $DATA)"
	alice sjail --approve "$id"
}

@test "an answer that was killed halfway leaves no request open" {
	id=$(jail sjail --json --request "$DATA" --reason data | jq -r .id)
	open=$(alice find /home/alice/.local/state -path "*/open/$id")
	run -137 alice strace -o /dev/null -P "$open" -e inject=/^unlink:signal=KILL sjail --reject "$id"
	refute first_id
	jail sjail --request "$DATA" --reason again
	assert test "$(first_id)" != "$id"
}

@test "characters that hide or reverse text are escaped wherever a request is shown" {
	local hidden=$'\xe2\x80\xae\xc2\x9b'

	run jail sjail --request "$DATA/$hidden" --reason "$hidden"
	assert_contains "$DATA/"'\xe2\x80\xae\xc2\x9b'
	for flags in --requests --report --log {--requests,--report,--log}' --json'; do
		run -0 alice_sh "sjail $flags"
		assert_contains "$DATA/\\"
		refute_contains $'\xe2\x80\xae'
		refute_contains $'\xc2\x9b'
	done
	assert_equal "$(alice sjail --requests --json | jq -r '.requests[0].reason')" "$hidden"
	refute jail sjail --request "allowed.example.org /$hidden" --reason x
}

@test "requests are checked, bounded, and stay text" {
	user_config <<<'{ "requests": { "notify": "~/tell" } }'
	put /home/alice/tell 755 <<<$'#!/bin/sh\nprintf "%s\\n" "$1" "$SJAIL_REQUEST_VALUE" >>~/told'
	run jail sjail --request "$DATA" --reason $'\e[2J$(touch ~/ran)\nforged'
	assert_success
	refute_contains $'\e'
	wait_for alice grep -qx "$DATA" /home/alice/told
	alice grep -qF '\x1b[2J$(touch ~/ran)\x0aforged' /home/alice/told
	run alice sjail --requests
	assert_line '  its reason: \x1b[2J$(touch ~/ran)\x0aforged'
	refute jail sjail --request "$DATA/x"
	refute jail sjail --request "$DATA/x" --reason "$(printf %501s x)"
	refute jail sjail --request network.mode=host --reason x
	refute jail sjail --request $'/a\nb' --reason x
	run jail sh -c 'for i in 1 1 $(seq 40); do sjail --request /d$i --reason x || exit; done'
	assert_contains "32 open requests"
	assert_equal "$(alice sjail --requests --json | jq '.requests | length')" 32
}

@test "a grant from another host reaches the jail and its later jobs; a revoke, its queued ones" {
	alice git init -q "$DATA"
	hold sjail
	inside 'sinfo >/dev/null'
	on node1 alice sjail --grant-rw "$DATA"
	wait_for alice_sh 'sjail --log --event grant-applied | grep -q "$1"' "$DATA"
	assert_equal "$(inside "cat $DATA/table")" numbers
	inside "srun touch $DATA/new $DATA/.git/hooks/pre-commit" || true
	alice test -e "$DATA/new" -a ! -e "$DATA/.git/hooks/pre-commit"
	job=$(inside "sbatch --parsable --hold --wrap 'cat $DATA/table'")
	alice sjail --revoke "$DATA"
	alice scontrol release "$job"
	wait_job "$job"
	alice grep -q "No such file" "slurm-$job.out"
}

@test "a job asks, the login jail tells of it, and the job gets the path" {
	hold sjail
	job=$(inside "sbatch --parsable --wrap 'sjail --request $DATA --reason x --wait && cat $DATA/table'")
	wait_for told "job $job asks to read $DATA"
	alice sjail --approve "$(first_id)"
	wait_job "$job"
	alice grep -qx numbers "slurm-$job.out"
}

@test "a limit reaches the running jail, within the site's ceiling, until it is revoked" {
	user_config <<<'{ "slurm": { "limits": { "cpus": 1, "partitions": ["main"] } } }'
	site_policy <<<'{ "enforce": { "slurm": { "limits": { "cpus": 3 } } } }'
	alice sjail --grant-limit partitions=short
	hold sjail
	try() { inside "sbatch --hold -t 1 --wrap true $* 2>&1; echo status \$?"; }
	run try -c 2
	assert_contains "sjail --request cpus=2 --reason TEXT"
	run alice sjail --grant-limit cpus=4
	assert_failure
	assert_contains enforce.slurm.limits.cpus
	alice sjail --grant-limit cpus=2
	run try -c 2 -p short
	assert_line "status 0"
	alice sjail --revoke partitions=short
	run try -c 2 -p short
	assert_contains "allows only main"
	alice sjail --revoke cpus
	run try -c 2
	assert_contains "slurm.limits.cpus allows 1"
}

@test "a request rings the terminal" {
	run alice script -qec "sjail -q sjail --request $DATA --reason data" /dev/null </dev/null
	assert_success
	assert_contains $'\a\r\nsjail: request '
}

@test "a grant of the same answers a request, but reading is no answer to writing" {
	spawn login alice sjail -q sjail --request "$DATA" --write --reason results --wait
	await_id
	alice sjail --grant-ro "$DATA"
	first_id
	alice sjail --grant-rw "$DATA"
	wait_spawn
	assert_success
	refute first_id
}

@test "each command that asks, answers, grants or revokes has --json" {
	json() { alice_sh "sjail --json $1" 2>/dev/null | jq -er "select(.version == 1).$2"; }
	ask() { jail sjail --json --request "$1" --reason x | jq -er .id; }
	assert_equal "$(json "--approve $(ask "$DATA")" state)" approved
	assert_equal "$(json "--reject $(ask cpus=9)" state)" rejected
	for grant in "grant-ro $DATA" "grant-rw $DATA" "grant-limit cpus=2" "grant a.example.org"; do
		assert_equal "$(json "--$grant" granted)" "${grant#* }"
		assert_equal "$(json "--revoke ${grant#* }" revoked)" "${grant#* }"
	done
}
