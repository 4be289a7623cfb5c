#!/usr/bin/env bats
# The site's policy on the cluster. tests/unit/policy-*.c go through the rules one by one.

export TEST_TIMEOUT=360
load lib/cluster

RULE="is refused by the site's rule enforce"

setup_file() {
	cluster_start
	for host in login node1 node2; do
		on "$host" root mkdir -p /etc/sjail
	done
	alice mkdir /scratch/lab/{open,secret} /scratch/alice/work
	echo public | put /scratch/lab/open/file
	echo private | put /scratch/lab/secret/file
}

teardown() {
	root_sh '[ -d /etc/sjail ] || { rm /etc/sjail; mkdir /etc/sjail; }
		chown root /etc/sjail; chmod 755 /etc /etc/sjail'
	test_teardown
}

# assert_refused TEXT COMMAND...: alice's command does not start its payload.
assert_refused() {
	run alice "${@:2}" touch ran
	assert_status 125
	assert_contains "$1"
	refute alice test -e ran
}

# Queues the script on stdin from a jail with these flags, and leaves it held as $job.
queue() {
	put job.sh
	job=$(alice sjail -q "$@" sbatch --parsable --hold --nodelist=node1 --output=out job.sh)
}

release() {
	root scontrol release "$job"
	wait_job "$job"
}

@test "a site's filesystems are there by default, and a user can override a default" {
	run alice sjail -q cat /scratch/lab/open/file
	assert_contains "No such file"
	site_policy <<<'{ "filesystem": { "ro": ["/scratch/lab/open"], "rw": ["/scratch/$USER/work"] },
		"env": { "set": { "SITE": "default" } } }'
	run alice sjail -q -e SITE=mine srun sh -c \
		'cat /scratch/lab/open/file; touch /scratch/alice/work/made; echo $SITE'
	assert_output $'public\nmine'
	assert alice test -e /scratch/alice/work/made
}

@test "no flag, variable, config or project file lifts a lock" {
	assert alice sjail -q --net host true
	site_policy login <<<'{ "enforce": { "network": { "mode": "none" } } }'
	assert_refused "network.mode host (from the command line) $RULE.network.mode ($SITE_POLICY)" \
		sjail --net host
	assert_refused "$RULE.network.mode" sjail --no-config --net host
	assert_refused "$RULE.network.mode" env HOME=/scratch/alice XDG_CONFIG_HOME=/tmp sjail --net host
	put_on login alice /scratch/alice/mine.json <<<'{ "network": { "mode": "host" } }'
	assert_refused "$RULE.network.mode" sjail --config /scratch/alice/mine.json
	put .sjail.json <<<'{ "network": { "mode": "host" } }'
	assert_refused "can only tighten" sjail
	put .sjail.json <<<'{ "enforce": { "network": { "mode": "host" } } }'
	assert_refused "only the top of the site's file" sjail
}

@test "an enforced hide holds under every spelling" {
	alice ln -s /scratch/lab/secret /scratch/alice/alias
	run alice sjail -q --ro /scratch/alice/alias cat /scratch/alice/alias/file
	assert_output private
	site_policy login <<<'{ "enforce": { "filesystem": { "hide": ["/scratch/lab/secret"] } } }'
	run alice sjail -q --ro /scratch/lab cat /scratch/lab/{open,secret}/file
	assert_line public
	refute_contains private
	assert_refused "$RULE.filesystem.hide" sjail --ro /scratch/alice/alias
	assert_refused "$RULE.filesystem.hide" sjail -C /scratch/lab/secret
	assert_refused "through enforce.filesystem.hide" env HOME=/scratch/alice/alias sjail --home read
	run alice env HOME=/scratch/lab sjail -q --home read cat /scratch/lab/{open,secret}/file
	assert_line public
	refute_contains private
}

@test "enforced variables, commands, system calls and protected files hold inside" {
	local probe='echo "${LAB_NAME-gone} ${SITE-unset}"; id >/dev/null 2>&1; echo $?
		uname >/dev/null 2>&1; echo $?; (echo >>Makefile) 2>/dev/null && echo written'

	alice touch Makefile
	run alice env LAB_NAME=x sjail -q -e 'LAB*' sh -c "$probe"
	assert_output $'x unset\n0\n0\nwritten'
	site_policy login <<<'{ "enforce": { "env": { "drop": ["LAB_*"], "set": { "SITE": "1" } },
		"commands": { "block": ["id"] }, "seccomp": { "deny": ["uname"] },
		"filesystem": { "protect": ["Makefile"] } } }'
	put .sjail.json <<<'{ "env": { "drop": ["SITE"] } }'
	run alice env LAB_NAME=x sjail -q -e 'LAB*' sh -c "$probe"
	assert_output $'gone 1\n126\n1'
}

@test "projects, writable paths, hosts and backends are capped" {
	site_policy login <<<'{ "enforce": { "project_roots": ["~", "/scratch/$USER"],
		"deny_rw": ["/scratch/lab"], "backends": ["native"],
		"network": { "allow": ["*.example.org"] } } }'
	assert alice sjail -q -C /scratch/alice/work --allow api.example.org true
	assert_refused "the project /var/tmp $RULE.project_roots" sjail -C /var/tmp
	assert_refused "$RULE.deny_rw" sjail --rw /scratch/lab/open
	assert_refused "$RULE.backends" sjail --backend landlock
	assert_refused "$RULE.network.allow" sjail --allow example.net
	run alice sjail --grant example.net
	assert_failure
	assert_contains enforce.network.allow
}

@test "rules differ by Unix group" {
	site_policy login <<<'{ "enforce": { "filesystem": { "rw": [] },
		"groups": { "bob": { "filesystem": { "rw": ["/scratch/lab"] } } } } }'
	assert_refused "$RULE.filesystem.rw" sjail --rw /scratch/lab
	bob mkdir project
	assert bob sjail -q -C project --rw /scratch/lab touch /scratch/lab/bobs
	site_policy login <<<'{ "enforce": { "groups": { "lab": { "filesystem": { "rw": [] } } } } }'
	assert_refused "for the group lab" sjail --rw /scratch/lab
}

@test "a site file that others can change, or that cannot be used, stops the start" {
	site_policy login <<<'{}'
	assert alice sjail -q true
	for change in "chown alice $SITE_POLICY" "chmod g+w $SITE_POLICY" "chown bob /etc/sjail" \
		"chmod 1777 /etc/sjail" "chmod o+w /etc"; do
		root_sh "$change"
		assert_refused "others than root can change ${change##* }" sjail --no-config
		root_sh "chown root /etc/sjail $SITE_POLICY; chmod 00755 /etc /etc/sjail $SITE_POLICY"
	done
	root chmod 600 "$SITE_POLICY"
	assert_refused "cannot read $SITE_POLICY: Permission denied" sjail
	root chmod 700 /etc/sjail
	assert_refused "Permission denied" sjail
	root chmod 755 /etc/sjail
	site_policy login <<<'{ "enforce": '
	assert_refused "$SITE_POLICY: line 1: the file ends too early" sjail

	put /scratch/alice/policy.json <<<'{}'
	root ln -sf /scratch/alice/policy.json "$SITE_POLICY"
	assert_refused "others than root can change /scratch/alice/policy.json" sjail
	root_sh 'rm -r /etc/sjail; ln -s /mnt/unmounted /etc/sjail'
	assert_refused "/etc/sjail is a link to nothing" sjail
}

@test "a node narrows a job that was queued before its file changed" {
	local flags=(--ro /scratch/lab --rw /scratch/alice/work -e LAB_NAME=x)
	local script='#!/bin/sh
		cat /scratch/lab/secret/file; touch /scratch/alice/work/new && echo wrote
		ls /dev/nvidiactl; echo "${LAB_NAME-gone}"; srun cat /scratch/lab/secret/file'

	queue "${flags[@]}" <<<"$script"
	release
	run alice cat out
	assert_output $'private\nwrote\n/dev/nvidiactl\nx\nprivate'

	queue "${flags[@]}" <<<"$script"
	site_policy node1 <<<'{ "enforce": { "deny_rw": ["/scratch/alice"], "env": { "drop": ["LAB_*"] },
		"filesystem": { "hide": ["/scratch/lab/secret"], "devices": ["/dev/nvidia[0-9]"] } } }'
	release
	run alice cat out
	refute_matches 'private|wrote'
	assert_contains "cannot access '/dev/nvidiactl'"
	assert_line gone
}

@test "a node that cannot narrow a job fails it, and is not drained" {
	for text in '{ "enforce": { "project_roots": ["/scratch"] } }' '{ "enforse": {} }'; do
		queue <<<$'#!/bin/sh\ntouch ran'
		site_policy node1 <<<"$text"
		release
		assert_job_state "$job" FAILED
		refute alice test -e ran
		run alice sjail --log --job "$job"
		assert_matches 'enforce\.project_roots|unknown key ."enforse'
	done
	assert_no_drained_nodes
}

@test "a site's own SPANK option passes once the site lists it" {
	cc -shared -fPIC -o "$(host_path login /opt/probes/spank_site.so)" \
		"$BATS_TEST_DIRNAME/site/spank.c"
	for host in login node1 node2; do
		restore_after_test "$host" /etc/slurm/plugstack.conf.d/site.conf
		put_on "$host" root /etc/slurm/plugstack.conf.d/site.conf \
			<<<'required /opt/probes/spank_site.so'
	done
	run alice srun --gpu-mode=shared printenv GPU_MODE
	assert_output shared
	run alice sjail -q srun --gpu-mode=shared printenv GPU_MODE
	assert_failure
	assert_contains --gpu-mode

	site_policy login <<<'{ "slurm": { "options": ["gpu-mode="] } }'
	run alice sjail -q srun --gpu-mode=shared printenv GPU_MODE
	assert_output shared
	put job.sh <<<$'#!/bin/sh\n#SBATCH --gpu-mode exclusive -o out\nprintenv GPU_MODE'
	wait_job "$(alice sjail -q sbatch --parsable job.sh)"
	assert_equal "$(alice cat out)" exclusive
}

@test "a site's per-job directory is writable once the site names its variable" {
	local write=(srun --nodelist=node1 sh -c 'touch "$LOCAL_SCRATCH/file"')

	restore_after_test node1 /etc/slurm/task-prolog
	put_on node1 root /etc/slurm/task-prolog 755 <<-'END'
		#!/bin/sh
		mkdir -p /scratch/alice/local && echo export LOCAL_SCRATCH=/scratch/alice/local
	END
	run alice sjail -q "${write[@]}"
	assert_contains "'/scratch/alice/local/file': No such file"
	site_policy <<<'{ "slurm": { "scratch": ["LOCAL_SCRATCH"] } }'
	assert alice sjail -q "${write[@]}"
	assert alice test -e /scratch/alice/local/file
}

@test "the log has starts, requests, verdicts and job ids from every host" {
	job=$(alice sjail -q -e MARK=a-value sbatch --parsable --nodelist=node2 --wrap \
		': a-script-line; squeue')
	wait_job "$job"
	run alice sjail -q sbatch --container=/x --wrap true
	assert_failure

	run alice sjail --log --json
	refute_matches 'a-value|a-script-line'
	run jq -r '[.version, .node, .event, .command, .verdict] | map(values) | join(" ")' <<<"$output"
	assert_line "1 login start sbatch"
	assert_line "1 login request sbatch allowed"
	assert_line "1 node2 request squeue allowed"
	assert_line "1 login request sbatch refused"
	run alice sjail --log --job "$job" --event result
	assert_matches "login +[0-9a-f]{12} result .*job=$job"
	run alice sjail --log --denied
	assert_equal "${#lines[@]}" 2
	assert_contains "--container is refused"
}

@test "a jail's text forges no record and sends no escape through --log" {
	local name=$'x\n2031-01-01 00:00:00 forged\e[2J\r\xc2\x9b\xff"}\n{"version":1,"event":"forged"}'

	run alice sjail -q sh -c 'sbatch "--$1" x; squeue "--name=$1"; ls ~/.local/state/sjail' sh "$name"
	assert_contains "No such file"
	run -127 alice sjail -q "$name"
	for flag in --quiet --json; do
		run alice sjail --log "$flag"
		assert_contains forged
		refute env LC_ALL=C grep -qP '[\x00-\x1f\x7f]|\xc2\x9b|\xff' <<<"$output"
		refute grep -q '^2031' <<<"$output"
	done
	run jq -r .event <<<"$output"
	assert_success
	refute_contains forged
}

@test "records go to syslog if the site asks, and a user cannot turn that off" {
	spawn login root python3 -uc 'import os, socket
server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
server.bind("/dev/log")
os.chmod("/dev/log", 0o666)
print("ready")
while True:
    print(server.recv(1 << 20).decode())'
	wait_for grep -q ready "$SPAWN_LOG"
	alice sjail -q /bin/echo
	site_policy login <<<'{ "enforce": { "audit": { "syslog": true } } }'
	alice sjail -q test ! -e /dev/log
	alice sjail -q sinfo
	wait_for grep -q '"event":"request"' "$SPAWN_LOG"
	root_sh "kill $SPAWN_PID; rm /dev/log"

	run jq -r 'select(.event != "end") | [.user, .real_project, .event, .command]
		| join(" ")' \
		< <(sed -n 's/^<86>.* sjail\[[0-9]*\]: //p' "$SPAWN_LOG")
	assert_output "$(printf "alice $PROJECT %s\n" 'start test' 'start sinfo' 'request sinfo')"
	user_config <<<'{ "audit": { "syslog": false } }'
	assert_refused "$RULE.audit.syslog" sjail
}

@test "after a Slurm upgrade, the chaperon refuses and says what to rebuild" {
	root_sh 'mkdir /usr/local/slurm && ln -s /usr/bin/{sbatch,srun,scontrol} /usr/local/slurm'
	put_on login root /usr/local/slurm/squeue 755 <<<$'#!/bin/sh\necho slurm 99.05.1'
	site_policy login <<<'{ "slurm": { "bindir": "/usr/local/slurm" } }'
	run alice sjail -q sh -c 'echo the jail works; sbatch --wrap true'
	assert_status 1
	assert_line "the jail works"
	assert_matches 'built for Slurm [0-9.]+, but this host has 99.05.1'
	assert_contains "rebuild sjail-chaperon and spank_sjail.so"
	queue_is_empty
}

@test "so it does when the old libslurm is gone" {
	local chaperon=/opt/sjail/libexec/sjail/sjail-chaperon

	restore_after_test login $chaperon
	root sed -i 's/libslurm\.so\./libslurm.no./' $chaperon
	run alice sjail -q sbatch --wrap true
	assert_failure
	assert_contains "must be rebuilt"
	run alice sjail --doctor
	assert_matches 'FAIL +Slurm checker .* needs libslurm.no'
	wait_for queue_is_empty
}

@test "a stale plugin stops jobs under the shipped plugstack snippet" {
	local snippet=/etc/slurm/plugstack.conf.d/sjail.conf

	restore_after_test login $snippet
	root cp /opt/sjail/share/sjail/plugstack.conf.d/sjail.conf $snippet
	assert alice srun --sjail true
	cc -shared -fPIC -DSTALE -o "$(host_path login /opt/probes/stale.so)" \
		"$BATS_TEST_DIRNAME/site/spank.c"
	root sed -i 's,/opt/.*,/opt/probes/stale.so,' $snippet
	run alice srun touch ran
	assert_failure
	assert_contains "stale.so"
	refute alice test -e ran
}

@test "each example of the administrator's guide passes --check-config, with no warning" {
	local example count=0

	restore_after_test login /etc/group
	root_sh 'printf "%s\n" ml-lab:x:4301: clinical:x:4302: visitors:x:4303: >>/etc/group'
	while read -r -d '' example; do
		put policy.json <<<"{ $example }"
		run -0 alice sjail --check-config policy.json
		assert_output "ok    config             $PROJECT/policy.json is valid as a site file"
		((++count))
	done < <(grep -zoP '(?s)```jsonc\n\K.*?(?=```)|`\K"enforce".*?(?=`)' \
		"$SOURCE_DIR/docs/admin/administration.md")
	((count >= 10))
}
