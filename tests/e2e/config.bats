#!/usr/bin/env bats
# Config files and the commands around them. tests/unit/policy-*.c have the details.

load lib/cluster

SHARE=/opt/sjail/share/sjail

setup_file() { cluster_start --no-slurm; }

@test "each layer takes effect, in order" {
	site_policy <<<'{ "env": { "set": { "A": "site", "B": "site", "C": "site", "D": "site" } } }'
	user_config <<-END
		{ "env": { "set": { "B": "user", "C": "user", "D": "user", "E": "user" } },
		  "projects": { "$PROJECT": { "env": { "set": { "C": "section" } } } } }
	END
	put .sjail.json <<<'{ "env": { "drop": ["E"] } }'
	run alice sjail -q -e D=flag sh -c 'echo $A $B $C $D $E'
	assert_output "site user section flag"
	run alice sjail -q --no-config sh -c 'echo $A $B $C $D $E'
	assert_output "site site site site"
}

@test "a file with a BOM, CRLF, ~, variables, spaces and accents gives the plan of a clean one" {
	local dir="/home/alice/Mes données" plan

	echo voilà | put "$dir/été/file"
	user_config <<<"{\"filesystem\": {\"ro\": [\"$dir/été\"]}}"
	plan=$(alice sjail --dry-run | grep données)
	for path in "~alice/Mes données/été" '$HOME/Mes donn\u00e9es/été/' '${DATA}/e\u0301te\u0301'; do
		printf '\xef\xbb\xbf// é\r\n{ "filesystem": {\r\n\t"ro": ["%s",],\r\n} }\r\n' "$path" |
			user_config
		assert_equal "$(alice env DATA="$dir" sjail --dry-run | grep données)" "$plan"
		assert_equal "$(alice env DATA="$dir" sjail -q cat "$dir/été/file")" voilà
	done
}

@test "a faulty file stops the start, with the place and a remedy" {
	user_config <<<'{ "network": { "alow": [] } }'
	run alice sjail touch ran
	assert_status 125
	assert_line "sjail: $USER_CONFIG: unknown key \"network.alow\""
	assert_line '  fix: the nearest valid key is "network.allow"'
	user_config <<<$'{\n"tools": "full",\n"tools": "minimal" }'
	run alice sjail touch ran
	assert_line "sjail: $USER_CONFIG: line 3: duplicate key \"tools\""
	run alice sjail --config missing.json touch ran
	assert_contains "there is no such file"
	refute alice test -e ran
}

@test "a writable path may be a link of the user's own" {
	alice ln -s /scratch/alice /home/alice/scratch
	alice sjail -q --rw /home/alice/scratch touch /home/alice/scratch/one
	alice sjail -q --rw /home/alice/scratch touch /scratch/alice/two
	assert alice test -e /scratch/alice/one -a -e /scratch/alice/two
}

@test "a ceiling on reading leaves the user's own dotfiles, however the home is spelled" {
	echo mine | put /home/alice/.toolrc
	echo shared | put /scratch/lab/.toolrc
	root ln -s /home/alice /home/spelled
	site_policy <<<'{ "enforce": { "filesystem": { "ro": [] } } }'
	put /home/alice/copy.json <<<'{ "filesystem": { "copy": ["~/.toolrc"] } }'
	read_copy() { alice env HOME="$1" sjail -q --config /home/alice/copy.json cat "$1/.toolrc"; }
	run read_copy /home/spelled
	assert_output mine
	run read_copy /scratch/lab
	assert_contains "refused by the site's rule enforce.filesystem.ro"
}

@test "what a jail writes does not widen the next" {
	alice sjail -q sh -c 'echo "{\"filesystem\": {\"ro\": [\"~/.ssh\"]}}" >wide.json; ln -s ~/.ssh data'
	run alice sjail --config wide.json true
	assert_contains "in a place that the jail can write"
	run alice sjail --ro data true
	assert_contains "that a jail could have planted"

	local first=$PROJECT
	new_project second
	run alice sjail --config "$first/wide.json" true
	assert_contains "which an earlier jail could write"
	put "$first/wide.json" <<<'{}'
	alice sjail --trust "$first"
	assert alice sjail -q --config "$first/wide.json" true
}

@test "--init-config writes a valid example, and never over a file" {
	restore_after_test login "$USER_CONFIG"
	run alice sjail --init-config
	assert_output "wrote $USER_CONFIG"
	assert alice sjail --check-config "$USER_CONFIG"
	alice sed -i 's,// ",",' "$USER_CONFIG"
	assert alice sjail --check-config "$USER_CONFIG"
	run alice sjail --init-config
	assert_status 125
	assert_contains "exists already"
	assert_equal "$(alice sjail -q printenv OMP_NUM_THREADS)" 1
}

@test "--check-config judges a file before it is installed, also for root" {
	run root sjail --check-config $SHARE/examples/policy.example.json
	assert_success
	assert_matches '^ok +config .* is valid as a site file$'

	for case in '{"enforce": {"deny_wr": []}}|enforce.deny_rw' \
		'{"enforce": {"groups": {"lbb": {}}}}|no group "lbb"' \
		'{"enforce": {"jobs": {"groups": ["lbb"]}}}|no group "lbb"' \
		'{"enforce": {"seccomp": {"deny": ["ptrase"]}}}|is not a system call' \
		'{"enforce": {"groups": {"lab": {"seccomp": {"deny": ["ptrase"]}}}}}|is not a system call' \
		'{"enforce": {"network": {"deny": ["a b"]}}}|enforce.network.deny'; do
		put draft.json <<<"${case%|*}"
		run alice sjail --check-config draft.json
		assert_status 1
		assert_contains "${case#*|}"
	done

	put draft.json <<<'{"enforce": {"project_roots": ["/scratch"]}}'
	run alice sjail --check-config draft.json --json
	assert_success
	assert_equal "$(jq -r '.checks[] | select(.status == "warn").fix' <<<"$output")" \
		"add enforce.filesystem.rw"
	put draft.json <<<'{"filesystem": {"rw": ["$UNSET_HERE"]}}'
	assert alice sjail --check-config draft.json
	run alice sjail --check-config draft.json --as project
	assert_contains "can only tighten"
}

@test "--check-config also checks who owns the installed file" {
	site_policy <<<'{}'
	assert root sjail --check-config "$SITE_POLICY"
	root chmod o+w "$SITE_POLICY"
	run root sjail --check-config "$SITE_POLICY"
	assert_status 1
	assert_contains "chmod go-w $SITE_POLICY"
}

@test "--log filters by time, jail and event, and expired days are removed" {
	local audit jail old

	run alice sjail --log
	assert_contains "no jail has run in $PROJECT"
	alice sjail -q true
	audit=$(alice_sh 'echo ~/.local/state/sjail/projects/"${PWD##*/}"-*/audit')
	old=$(date -ud '10 days ago' +%F)
	put "$audit/$old.login.0.jsonl" \
		<<<"{\"version\":1,\"time\":\"${old}T12:00:00.000000Z\",\"event\":\"start\",\"command\":\"old\"}"
	alice sjail -q /bin/echo
	commands() { alice sjail --log --json "$@" | jq -r .command | xargs; }
	assert_equal "$(commands --event start)" "old true /bin/echo"
	assert_equal "$(commands --event start --since 2d)" "true /bin/echo"
	assert_equal "$(commands --event start --since "$old 11:00")" "old true /bin/echo"
	assert_equal "$(commands --event request)" ""
	jail=$(alice sjail --log --json | jq -r 'select(.command == "true").jail')
	assert_equal "$(commands --event start --jail "${jail:0:8}")" true
	run alice sjail --log --since yesterday
	assert_contains "write an age such as"

	user_config <<<'{ "audit": { "keep_days": 7 } }'
	alice_sh 'rm "$(ls "$1"/* | tail -n 1)"' "$audit"
	alice sjail -q true
	refute alice test -e "$audit/$old.login.0.jsonl"
}

@test "a jail does not start if its start cannot be recorded" {
	alice sjail -q true
	alice_sh 'chmod 400 ~/.local/state/sjail/projects/"${PWD##*/}"-*/audit/*'
	run alice sjail touch ran
	assert_status 125
	assert_contains "cannot open the audit log"
	refute alice test -e ran
}

@test "the modulefile puts sjail and its manual on the paths" {
	run alice env PATH=/usr/bin:/bin bash -ec ". /usr/share/lmod/lmod/init/bash
		module use $SHARE/modulefiles; module load sjail; sjail -q printenv SJAIL; echo \"\$MANPATH:\"
		module unload sjail; command -v sjail || echo unloaded"
	assert_line 1
	assert_matches /opt/sjail/share/man:
	assert_line unloaded
}

@test "the man pages are well formed, and the packages have the project's version" {
	local version

	run mandoc -Tlint -Werror "$SJAIL_BUILD"/stage/opt/sjail/share/man/man?/sjail{.,-admin,-proxy}*
	assert_output ""
	version=$(alice sjail --version | grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1)
	assert grep -qx "Version: *$version" "$SOURCE_DIR/packaging/sjail.spec"
	assert_equal "$(sed -n '1s/.*(\(.*\)).*/\1/p' "$SOURCE_DIR/packaging/debian/changelog")" "$version"
}
