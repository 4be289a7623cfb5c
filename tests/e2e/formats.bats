#!/usr/bin/env bats
# What the first release stored still opens whole, and still has its effect. The samples were
# written by tests/formats/make-samples, and are never edited: tests bring their copies up to date.

load lib/cluster
load lib/web

SAMPLES=/opt/tests/formats/v1
STATE=/home/alice/.local/state/sjail
ATLAS=$STATE/projects/atlas-8799180738034c7812697dffb8b358de
LOOSE=36bc048fb93b-90af571f368ef27d
COMPACTED=8a394bd9ae7a-742c42911166f9be

setup_file() {
	cluster_start
	web_start
}

sample() { cat "$SOURCE_DIR/tests/formats/v1/$1"; }
day() { date -u -d "$1" +%Y%m%d; }

# Puts every sample back where it was taken from.
setup() {
	test_setup
	CWD=/ alice_sh 'rm -rf ~/{atlas,main,branch} "$1"; mkdir -p ~/atlas "$1"' "$STATE"
	CWD=/ alice cp -R "$SAMPLES/state/." "$STATE"
	CWD=/ alice chmod -R go= "$STATE"
	PROJECT=/home/alice/atlas
	TODAY=$(day now) EARLIER=$(day '10 days ago')
	alice_sh 'cd "$1"; mv jobs taken; mkdir -m 700 jobs
		mv taken/20261225 "jobs/$2" && mv taken/20261215.json "jobs/$3.json" && rm -r taken' \
		"$ATLAS" "$TODAY" "$EARLIER"
	site_policy < <(sample site.json)
	user_config < <(sample config.json)
	sample profile.json | put /home/alice/.config/sjail/profiles/helper.json
	sample project.json | put .sjail.json
	sample job.sh | put job.sh
	put /home/alice/.helper/config.toml <<<'model = "original"'
	put /scratch/alice/reference/data <<<reference
	put .env <<<FAKE-SECRET
}

@test "the site's, the user's and the project's config, and a profile" {
	for kind in site:site user:config project:project profile:profile; do
		run alice sjail --check-config "$SAMPLES/${kind#*:}.json" --as "${kind%:*}"
		assert_success
	done
	run --separate-stderr alice env FROM_SHELL=leaked HELPER_API_KEY=FAKE-KEY \
		sjail -q --profile helper sh -c 'echo $FROM_SITE $FROM_CONFIG $FROM_PROFILE "<$FROM_SHELL>"
			cat /scratch/alice/reference/data .env; echo "key=$HELPER_API_KEY"
			curl -s http://allowed.example.org; tac job.sh'
	assert_status 126
	assert_line "site user helper <>"
	assert_line reference
	assert_matches 'key=[^[:space:]]'
	assert_contains "hello from allowed.example.org"
	refute_contains FAKE-
	run jail sbatch --hold -t1 --array=1-4 job.sh
	assert_contains "3 of 3 places are left"
	run jail --rw /scratch/lab true
	assert_status 125
}

# What job.sh prints under the frozen policy, which alone can supply FROM_CONFIG and the mounts.
assert_job_ran() {
	assert_line "jail=1 dir=/home/alice/atlas args=$1 mine=value config=user"
	assert_line reference
	assert_line kept
	assert_line "a step"
	refute_contains FAKE-
	assert_contains "id_ed25519: No such file"
}

@test "a ticket in a script still runs, under its frozen policy, in both entry modes" {
	alice rm "$USER_CONFIG" .sjail.json
	run alice sh -c 'cat .env "$0"' "$SSH_KEY"
	assert_output "FAKE-SECRET"$'\n'"$SSH_KEY_TEXT"
	for entry in spank launcher; do
		mapfile -t variables < <(sample "ticket-$entry.variables" | grep -v ^SJAIL_TICKET)
		alice env -i "${variables[@]}" sbatch --wait -t1 --chdir="$ATLAS/jobs/$TODAY/$LOOSE" \
			--output=out.%j "$SAMPLES/ticket-$entry.script"
		run alice cat job.out
		assert_job_ran "a b"
		alice rm job.out
	done
}

@test "a ticket in variables still runs, in both entry modes" {
	alice rm "$USER_CONFIG" .sjail.json
	for entry in spank launcher; do
		mapfile -t variables < <(sample "ticket-$entry.variables")
		command=(/bin/sh -c 'exit 125')
		[[ $entry == spank ]] || command=(/opt/sjail/libexec/sjail/sjail-enter)
		run alice env -i "${variables[@]}" srun --overlap -t1 --chdir="$ATLAS/jobs/$TODAY/$LOOSE" \
			"${command[@]}" 0
		assert_success
		assert_job_ran c
	done
}

@test "the ledger, loose and compacted, still says whose a job is and what was asked" {
	loose=$(alice sbatch --parsable -H -D "$ATLAS/jobs/$TODAY/$LOOSE" -o out.%j -e err.%j job.sh)
	old=$(alice sbatch --parsable -H -D "$ATLAS/jobs/$EARLIER/$COMPACTED" -o out.%j job.sh)
	alice sbatch --quiet --hold job.sh
	run --separate-stderr jail squeue -h -S i -o '%i %Z'
	assert_output "$loose $PROJECT"$'\n'"$old $PROJECT"
	run jail scontrol show job "$loose"
	assert_contains "StdOut=$PROJECT/new-$loose.out"
	assert_contains "StdErr=$PROJECT/new.err"
	run jail scontrol show job "$old"
	assert_contains "StdOut=$PROJECT/old-$old.out"
}

@test "the book's hours still count" {
	(($(date +%s) % 86400 < 86400 - 55)) || wait_for eval '(($(date +%s) % 86400 < 3600))'
	# Slurm showed the six-hour job, and has forgotten it since. Other tests give Slurm jobs in
	# the sample's entries, so this booking gets another name.
	alice sed -Ei -e "s/\"time\":[0-9]+/\"time\":$(date +%s)/g" \
		-e 's/"unseen":true/"unseen":false/' -e "s/$LOOSE/${LOOSE%?}0/" \
		"$ATLAS/budget/book.json"
	run jail sbatch --hold -t 241 job.sh
	assert_status 1
	assert_matches "(4\.00|3\.9[0-9]) of today's 10 are left"
	jail sbatch --hold -t 200 job.sh
}

@test "the count of requests still counts" {
	user_config <<<'{ "slurm": { "limits": { "requests_per_minute": 4 } } }'
	# The sample holds four requests. Its second number is the time of the last.
	alice python3 -c 'import sys, time
with open(sys.argv[1], "r+b") as rate:
    rate.seek(4)
    rate.write(int(time.time()).to_bytes(4, "little"))' "$ATLAS/budget/rate"
	run jail sinfo
	assert_status 1
	assert_contains "0 of this minute's 4 requests are left"
}

@test "a grant still allows, and can be revoked" {
	run jail curl -s http://other.example.org
	assert_contains "hello from other.example.org"
	alice sjail --revoke other.example.org:80
	run jail curl -s http://other.example.org
	assert_contains "other.example.org:80 is blocked"
}

@test "every record of the audit log is still read, and new ones follow" {
	stored=$(cat "$SOURCE_DIR/tests/formats/v1/state/projects/${ATLAS##*/}"/audit/* | jq -cS . | sort)
	assert_equal "$(alice sjail --log --json | jq -cS . | sort)" "$stored"
	run alice sjail --log --denied
	assert_contains denied.example.org:80
	assert_contains "--container is refused"
	jail uname
	assert_equal "$(audit 'select(.event == "start" and .command == "uname") | .project')" "$PROJECT"
}

@test "the private home, the agent's changed settings and a pending warning are kept" {
	run alice sjail --profile helper sh -c 'cat ~/kept ~/.helper/config.toml'
	assert_success
	assert_line kept
	assert_line 'model = "changed"'
	assert_line "  created $PROJECT/.mcp.json"
}

@test "trees that jails wrote are still distrusted, and a worktree's store is still trusted" {
	put config.json <<<'{}'
	put /home/alice/fresh/config.json <<<'{}'
	alice mkdir -p /home/alice/elsewhere
	jail -C /home/alice/elsewhere --config /home/alice/fresh/config.json true
	run jail -C /home/alice/elsewhere --config "$PROJECT/config.json" true
	assert_status 125
	assert_contains "$PROJECT"

	alice_sh 'git init -q ~/main; cd ~/main
		git -c user.name=a -c user.email=a@example.org commit -qm first --allow-empty
		git worktree add -q ~/branch'
	run jail -C /home/alice/branch git log --format=%s
	assert_output first
	alice_sh 'rm "$1"/projects/branch-*/stores.json' "$STATE"
	run jail -C /home/alice/branch git log --format=%s
	assert_failure
}
