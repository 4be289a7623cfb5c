#!/usr/bin/env bats
# --explain, --doctor and --self-test, and what concerns jobs in the reports and state commands.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start; }

# assert_verdict SUBJECT KIND VERDICT LAYER [WORD]...: the WORDs start sjail.
assert_verdict() {
	local start=("${@:5}")

	((${#start[@]})) || start=(sjail)
	run -0 alice "${start[@]}" --json --explain "$1"
	assert_equal "$1: $(json '[.kind, .verdict, .layer // "-"] | join(" ")')" "$1: $2 $3 $4"
}

# assert_change SUBJECT BEFORE AFTER: the suggested line of config, and the flag, each do their job.
assert_change() {
	local ask=(env HF_TOKEN=a PLAIN=a sjail --json --explain "$1") flag config

	run -0 alice "${ask[@]}"
	assert_equal "$1: $(json .verdict)" "$1: $2"
	flag=$(json '.flag // ""') config=$(json .config)
	put /home/alice/suggested.json <<<"$config"
	run -0 alice "${ask[@]}" --config /home/alice/suggested.json
	assert_equal "$config: $(json .verdict)" "$config: $3"
	[[ $flag ]] || return 0
	run -0 alice_sh "\"\$@\" $flag" "${ask[@]}"
	assert_equal "$flag: $(json .verdict)" "$flag: $3"
}

# assert_finding NAME STATUS [TEXT]: TEXT is in its detail or its remedy.
assert_finding() {
	jq -e --arg name "$1" --arg status "$2" --arg text "${3-}" 'any(.checks[];
		.name == $name and .status == $status and (.detail + .fix | contains($text)))' \
		<<<"$output" >/dev/null || fail_run "expected the finding: $*"
}

@test "--explain gives the verdict, the rule, its layer and file, and the change" {
	user_config <<<'{ "filesystem": { "ro": ["/scratch/lab"] } }'
	alice mkdir /scratch/lab/data
	run -0 alice sjail --explain /scratch/lab/data/new
	assert_output "/scratch/lab/data/new: ro
  reason:  it is within /scratch/lab, which is mapped read-only
  rule:    ro /scratch/lab
  layer:   user
  origin:  $USER_CONFIG
  flag:    --rw /scratch/lab/data
  config:  {\"filesystem\": {\"rw\": [\"/scratch/lab/data\"]}}
  grant:   sjail --grant-rw /scratch/lab/data
  warning: if a program or its settings are kept there, the jail could change what runs outside the jail"
}

@test "--explain tells paths, hosts, variables and commands apart" {
	put /home/alice/.bashrc <<<''
	put notes <<<''
	put .sjail.json <<<'{ "filesystem": { "hide": ["notes"] }, "commands": { "block": ["git push *"] } }'
	site_policy login <<<'{ "network": { "allow": ["*.example.org"], "deny": ["bad.example.org"] } }'
	assert_verdict . path rw flag
	assert_verdict notes path hidden project
	assert_verdict .envrc path watched auto
	assert_verdict \~/.bashrc path copied auto
	assert_verdict "$SSH_KEY" path absent -
	assert_verdict "$SSH_KEY" path hidden default sjail --home read
	assert_verdict /etc/munge path hidden -
	assert_verdict /tmp path replaced default
	assert_verdict www.example.org host allowed site
	assert_verdict 'https://me@www.example.org/a?b' host allowed site
	assert_verdict bad.example.org:443 host denied site
	assert_verdict www.example.org host denied flag sjail --net none
	assert_verdict SLURM_JWT variable dropped - env SLURM_JWT=private-value sjail
	refute_contains private-value
	assert_verdict A_B variable set flag sjail -e A_B=private-value
	refute_contains private-value
	assert_verdict 'git push origin' command blocked project
	assert_verdict mail command blocked default
	assert_verdict sbatch command checked -
	assert_verdict nonesuch command absent -
}

@test "each suggested line changes the verdict" {
	put "/scratch/alice/it's here/file" <<<''
	put .envrc <<<''
	put data <<<''
	assert_change "/scratch/alice/it's here" absent ro
	assert_change data rw ro
	assert_change .envrc protected rw
	assert_change /home/alice replaced ro
	assert_change api.example.org denied allowed
	assert_change HF_TOKEN dropped passed
	assert_change PLAIN passed dropped
	assert_change curl allowed blocked
}

@test "no line is suggested that would be refused or overridden" {
	site_policy login <<<'{ "enforce": { "deny_rw": ["/scratch/lab"] } }'
	user_config <<<'{ "filesystem": { "ro": ["/scratch/lab", "/scratch/alice"] } }'
	for path in /scratch/lab /opt/sjail/bin /proc/1 /home/alice/.local/state/sjail /missing; do
		run -0 alice sjail --json --explain $path
		assert_equal "$path $(json '[.flag, .config] | tojson')" "$path [null,null]"
	done
	run -0 alice sjail --json --explain /scratch/alice
	assert_equal "$(json '[.flag, .config] | tojson')" '["--rw /scratch/alice",null]'
}

@test "inside, --explain lists what is mounted and says nothing of what is hidden" {
	put /scratch/alice/shown/trial-data/file <<<''
	user_config <<<'{ "filesystem": { "ro": ["/scratch/alice/shown"],
		"hide": ["/scratch/alice/shown/trial-data", "/scratch/alice/unblinded"] },
		"network": { "allow": ["www.example.org"] } }'
	run -0 jail sjail --explain
	assert_line "  ro        /scratch/alice/shown"
	assert_contains "  rw        $PROJECT"
	run -0 jail cat /run/sjail/view.json
	refute_matches 'trial-data|unblinded|config\.json|\.local/state|\.ssh'
	assert_equal "$(jail sjail --explain "$SSH_KEY")" \
		"$(jail sjail --explain /home/alice/.ssh/none | sed "s,/home/alice/.ssh/none,$SSH_KEY,")"
	assert_verdict /scratch/alice/shown path ro user sjail -q sjail
	assert_verdict www.example.org host allowed user sjail -q sjail
	assert_verdict api.example.org host denied - sjail -q sjail
	assert_verdict HF_TOKEN variable dropped - env HF_TOKEN=a sjail -q sjail
}

@test "inside, --explain says that a request needs no new start, and that a flag does" {
	run -0 jail sjail --explain /scratch/lab
	assert_contains "An approved request normally holds at once"
	run -0 jail sjail --explain api.example.org
	assert_contains "An approved request normally holds at once"
	run -0 jail sjail --explain HF_TOKEN
	assert_contains "It holds from the next start"
	refute_contains request
}

@test "--doctor and --self-test use plain words, and keep the names in their JSON" {
	local name report

	for report in --doctor --self-test; do
		run -0 alice sjail $report
		assert_matches 'ok +network filter +works'
		output=${output//sjail-chaperon/} output=${output//sjail-shim/} # names of files
		refute_matches 'fence|door|chaperon|shim|launcher|backend'
	done
	run -0 alice sjail --doctor --json
	for name in fence backend chaperon launcher shim; do
		assert_finding $name ok
	done
}

@test "--doctor passes on a working host, also from the home" {
	run -0 alice sjail --doctor --json
	assert_equal "$(json .ok)" true
	for name in kernel seccomp 'user namespaces' AppArmor policy backend state Slurm controller chaperon plugin; do
		assert_finding "$name" ok
	done
	assert_finding 'shared state' warn 'set state_dir to a shared directory'
	assert_equal "$(alice sjail --list-state)" "no project has any state"
	CWD=/home/alice run -0 alice sjail --doctor
	assert_matches $'(^|\n)ok +Slurm +slurm'
}

@test "--doctor names the setting that forbids namespaces" {
	# The limit and the mount are those of a namespace that the test makes.
	local forbid='echo 0 >/proc/sys/user/max_user_namespaces'

	run -1 alice unshare -Ur sh -c "$forbid; sjail --doctor --json"
	assert_finding 'user namespaces' fail 'raise the sysctl user.max_user_namespaces'
	run -1 alice unshare -Urm sh -c "$forbid; mount -t tmpfs none /proc/sys/kernel
		echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; sjail --doctor --json"
	assert_finding AppArmor fail apparmor_parser
}

@test "--doctor only warns of missing user namespaces where another backend works" {
	user_config <<<'{ "accept_gaps": ["process-list", "signals"] }'
	run -0 alice unshare -Ur sh -c 'echo 1 >/proc/sys/user/max_user_namespaces
		unshare --map-user="$0" --map-group="$0" sjail --doctor --json' "$(alice id -u)"
	assert_finding 'user namespaces' warn
	assert_finding backend ok
}

@test "--doctor reports a bad policy, an unwritable state and a missing plugin, with remedies" {
	user_config <<<'{ "filesytem": {} }'
	run -1 alice sjail --doctor --json
	assert_finding policy fail filesystem
	user_config <<<'{ "state_dir": "/usr/state", "slurm": { "entry": "spank" } }'
	restore_after_test login /etc/slurm/plugstack.conf
	put_on login root /etc/slurm/plugstack.conf </dev/null
	run -1 alice sjail --doctor --json
	assert_finding state fail 'set state_dir'
	assert_finding plugin fail plugstack.conf
}

@test "--self-test tries each promise, in a jail and in a job, and leaves nothing" {
	put .sjail.json <<<'{}'
	put data <<<''
	run -0 alice sjail --hide data --self-test --in-job --json -- --partition=short
	for who in 'the jail' 'a job'; do
		assert_finding project ok "$who can write"
		for name in home secrets hidden state config munge environment privileges; do
			assert_finding $name ok "$who cannot"
		done
	done
	assert_finding network ok
	assert_equal "$(root squeue -h --states=all --name=sjail-self-test -o %P)" short
	assert_equal "$(alice find /home/alice /tmp -name '*sjail-self-test*')" ""
}

@test "--self-test notes what the policy opens, and fails where a promise is broken" {
	run -0 alice sjail --self-test --json --net host --home read --ro /home/alice/.ssh
	for name in network home secrets; do
		assert_finding $name note "as your policy says"
	done
	user_config <<<'{ "env": { "pass": ["*"] } }'
	run -1 alice sjail --self-test -q
	assert_matches '^FAIL +environment +the jail can read a secret variable'
	run -1 alice sjail --self-test --in-job --json -- --partition=missing
	assert_contains '"name":"job","status":"fail"'
}

@test "a job prints no start line, its protected files hold, and a new one is reported" {
	put .mcp.json <<<'{}'
	job=$(alice sjail sbatch --parsable --hold --wrap 'touch .envrc; rm .mcp.json 2>/dev/null; echo done')
	run -125 alice sjail --remove-state .
	assert_line "sjail: job $job of this project has not ended"
	root scontrol release "$job"
	wait_job "$job"
	assert_equal "$(alice cat "slurm-$job.out" .mcp.json)" $'done\n{}'
	run jail true
	assert_line "  created $PROJECT/.envrc"
	alice sjail --remove-state .
}

@test "a job that fails says what is writable" {
	job=$(alice sjail sbatch --parsable --wrap 'touch /usr/file' 2>/dev/null)
	wait_job "$job"
	run alice cat "slurm-$job.out"
	assert_line "sjail: can write $PROJECT; your home is hidden; only allowed hosts can be reached"
}

@test "a job gets the software, the private home, the worktree's store and its node's GPUs" {
	put /scratch/alice/bin/tool 755 <<<$'#!/bin/sh\necho tool'
	alice_sh 'git init -q /scratch/alice/main; cd /scratch/alice/main
		git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m first
		git worktree add -q "$1"' "$PROJECT"
	run alice_sh 'PATH=/scratch/alice/bin:$PATH sjail -q bash -c "echo kept >~/note
		srun --gres=gpu:1 bash -c \"tool; cat ~/note; git log --format=%s; ls /dev/nvidia0\""'
	assert_output $'tool\nkept\nfirst\n/dev/nvidia0'
}

@test "commands.block covers Slurm's commands, and holds in a job" {
	user_config <<<'{ "commands": { "block": ["srun --exclusive *"] } }'
	run -126 jail srun --exclusive true
	run -126 jail srun mail someone@example.org
	assert_contains 'blocked by the rule "mail"'
}
