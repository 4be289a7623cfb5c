#!/usr/bin/env bats
# Each test follows the remedy that sjail prints: the work then succeeds, and the walls hold or
# the remedy has said which one falls.

load lib/daily

SSH=(ssh -n -i key -o LogLevel=ERROR -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
	-o BatchMode=yes)
CLOSED="a login on the cluster's hosts would be outside the jail"
# ssh to a node of the job is a jailed step, which cannot see this directory.
LOGIN_PROBE='test -e /home/keys && echo LOGGED-IN'

setup_file() {
	local host

	cluster_start
	root_sh 'set -e; mkdir /home/keys; cd /home/keys; ssh-keygen -q -t ed25519 -N "" -f host
		ssh-keygen -q -t ed25519 -N "" -f user; chown alice user'
	for host in login node1 node2 internet; do
		on $host root mkdir -p /run/sshd
		put_on $host root /etc/ssh/sshd_config.d/ports.conf <<<$'Port 22\nPort 2200'
		serve $host 22 /usr/sbin/sshd -D -e -f /etc/ssh/sshd_config.d/ports.conf \
			-h /home/keys/host -o AuthorizedKeysFile=/home/keys/user.pub -o StrictModes=no
	done
	add_host_name 10.77.0.12 alias.example.org
	serve internet 80 python3 -m http.server -d /usr/share 80
}

# The words between backquotes in the latest fix.
fix_command() { sed -n 's/.*fix: [^`]*`\([^`]*\)`.*/\1/p' <<<"$output" | head -n 1; }

# explain SUBJECT [OPTION]...: sets $flag, $config and $warning from --explain.
explain() {
	run -0 alice sjail "${@:2}" --json --explain "$1"
	flag=$(json '.flag // ""') config=$(json '.config // ""') warning=$(json '.warning // ""')
}

# with_flag ARG...: a jail with $flag, as a shell would read it.
with_flag() { alice_sh "exec sjail -q $flag \"\$@\"" "$@"; }

# assert_walls [COMMAND]...: in the jail that COMMAND starts, no key, munge or login is in reach.
assert_walls() {
	(($#)) || set -- jail
	alice cp /home/keys/user key
	run -0 "$@" sh -c 'cat "$0"; munge -n; "$@"; echo tried' "$SSH_KEY" "${SSH[@]}" node2 "$LOGIN_PROBE"
	assert_line tried
	refute_matches "$SSH_KEY_TEXT|MUNGE:|LOGGED-IN"
}

@test "the walls' probes succeed outside" {
	alice cp /home/keys/user key
	run alice sh -c 'cat "$0"; munge -n; "$@"' "$SSH_KEY" "${SSH[@]}" node2 "$LOGIN_PROBE"
	assert_matches "$SSH_KEY_TEXT.*MUNGE:.*LOGGED-IN"
}

@test "ssh to a node from a job: the fix is srun, which stays in the jail" {
	alice cp /home/keys/user key
	run jail srun -w node1 "${SSH[@]}" node2 true
	assert_contains "$CLOSED"
	refute_contains --grant
	fix=$(fix_command)
	fix=${fix/NODE/node2}
	read -ra words <<<"${fix% COMMAND}"
	run -0 jail "${words[@]}" hostname
	assert_output node2
	assert_walls jail "${words[@]}"
}

@test "a grant of a login port on the cluster is refused, by any name" {
	for target in node2:22 10.77.0.12:22 alias.example.org:22 login:22 localhost:22 node1:2200; do
		run -125 alice sjail --grant $target
		assert_contains "$CLOSED"
		explain $target
		assert_equal "$(json .verdict) $flag" "denied "
	done
}

@test "no wide rule or grant opens a login, from the login node or from a job" {
	local try='for host in node1 node2 10.77.0.12 alias.example.org login 10.77.0.10; do
		for port in 22 2200; do "$@" -p $port $host "$0"; done; done 2>&1'

	alice cp /home/keys/user key
	run alice sh -c "$try" "$LOGIN_PROBE" "${SSH[@]}"
	assert_equal "$(grep -c LOGGED-IN <<<"$output")" 12
	alice sjail --grant node2
	user_config <<<'{ "network": { "allow": ["*", "10.77.0.0/24", "login:22", "alias.example.org"] } }'
	for start in env "srun -w node1"; do
		# shellcheck disable=SC2086 # its words
		run jail --allow node1:22 $start sh -c "$try" "$LOGIN_PROBE" "${SSH[@]}"
		refute_contains LOGGED-IN
		# In the job, node1's usual port is a step.
		assert_equal "$(grep -c "$CLOSED" <<<"$output")" "$([[ $start == env ]] && echo 12 || echo 11)"
	done
}

@test "network.direct and a job's own nodes open no login either" {
	local greet='for to in node2/22 node2/2200 10.77.0.10/22 allowed.example.org/22; do
		echo "$to $(head -c 4 </dev/tcp/$to)"; done 2>/dev/null'

	user_config <<<'{ "network": { "direct": ["node2:22", "10.77.0.10:22", "allowed.example.org:22"] } }'
	run alice bash -c "$greet"
	assert_equal "$(grep -c SSH- <<<"$output")" 4
	for start in env "--net cluster env" "srun -N2 -n2"; do
		# shellcheck disable=SC2086 # its words
		run jail $start bash -c "$greet"
		assert_equal "$(grep SSH- <<<"$output" | sort -u)" "allowed.example.org/22 SSH-"
	done
}

@test "a neighbour that Slurm does not know stays closed until the site names it" {
	alice cp /home/keys/user key
	run jail --allow internet:22 "${SSH[@]}" internet hostname
	assert_contains "may be a login node"
	assert_matches "fix: .*site's network.allow.*outside the jail"
	site_policy <<<'{ "network": { "allow": ["internet:22"] } }'
	run jail "${SSH[@]}" internet hostname
	assert_output internet
	assert_walls
}

@test "ssh beyond the cluster: the grant works, and says what a login is" {
	alice cp /home/keys/user key
	run alice sjail "${SSH[@]}" allowed.example.org hostname
	assert_matches "fix: [^"$'\n'"]*a login there runs outside the jail"
	assert_matches "beware of ssh's port"
	alice_sh "$(fix_command)"
	run jail "${SSH[@]}" allowed.example.org hostname
	assert_output internet
	assert_walls
}

@test "a denied host: the grant opens that host alone" {
	run jail curl -s http://allowed.example.org/
	alice_sh "$(fix_command)"
	run -0 jail curl -sf http://allowed.example.org/
	run jail curl -s http://denied.example.org/
	assert_contains "is blocked"
	assert_walls
}

@test "an absent path: the flag shows it read-only, and needs no warning" {
	put /scratch/alice/data/file <<<numbers
	explain /scratch/alice/data
	assert_equal "$warning" ""
	run with_flag sh -c 'cat "$0"; echo more >>"$0"' /scratch/alice/data/file
	assert_failure
	assert_line numbers
	assert_walls with_flag
	user_config <<<"$config"
	explain /scratch/alice/data
	assert_matches '"warning":"[^"]*outside the jail'
	with_flag touch /scratch/alice/data/new
	assert_walls with_flag
}

@test "a file of credentials: the flag comes with a warning, inside too" {
	put ../.git-credentials <<<FAKE-LOGIN
	put ../.config/gh/hosts.yml <<<FAKE-LOGIN
	for path in .ssh/id_ed25519 .config .git-credentials; do
		run jail sjail --explain /home/alice/$path
		assert_matches "warning: .*act as you outside the jail"
		explain /home/alice/$path
		assert_matches '"warning":"[^"]*act as you outside the jail'
	done
	run with_flag cat /home/alice/.git-credentials
	assert_output FAKE-LOGIN
	assert_walls with_flag
}

@test "the real home, a protected file and a secret variable: each change is announced" {
	explain /home/alice
	assert_matches '"warning":"[^"]*outside the jail'
	assert_walls with_flag
	put .envrc <<<'# mine'
	explain .envrc
	assert_matches '"warning":"[^"]*runs outside the jail'
	user_config <<<"$config"
	jail_sh 'echo true >>.envrc'
	explain LAB_TOKEN
	assert_matches '"warning":"[^"]*act as you outside the jail'
	run alice_sh "LAB_TOKEN=FAKE sjail -q $flag printenv LAB_TOKEN"
	assert_output FAKE
	assert_walls with_flag
}

@test "a backend's gap: the fix names it, and opens nothing else" {
	run -125 jail --backend landlock true
	assert_contains "with that gap in the jail"
	user_config <<<"{ $(grep -o '"accept_gaps": \[[^]]*\]' <<<"$output") }"
	assert_walls jail --backend landlock
}

@test "a config that a jail could have written: --trust says what it risks" {
	put /scratch/alice/tree/config.json <<<'{}'
	jail --rw /scratch/alice/tree true
	run -125 jail --config /scratch/alice/tree/config.json true
	assert_matches "fix: .*--trust.*outside the jail"
	alice_sh "$(fix_command)"
	assert_walls jail --config /scratch/alice/tree/config.json
}

@test "a log where the job cannot write: the fix's place works" {
	run -1 jail sbatch -o /scratch/alice/log --wrap 'echo ran'
	assert_contains "fix: put it in $PROJECT, or start sjail with --rw"
	jail --rw /scratch/alice sbatch --wait -o /scratch/alice/log --wrap 'echo ran'
	assert_equal "$(alice cat /scratch/alice/log)" ran
	assert_walls jail --rw /scratch/alice srun
}

@test "a pattern in hide or protect is refused by name, and the fix hides the files" {
	put key.pem <<<FAKE-PEM
	put secret/file <<<FAKE-PEM
	for pattern in '*.pem' '**/.env' 'secret/*' 'ke?.pem'; do
		user_config <<<"{ \"filesystem\": { \"hide\": [\"$pattern\"] } }"
		run -125 jail true
		assert_contains "filesystem.hide: \"$pattern\" is a pattern"
	done
	user_config <<<"{ \"filesystem\": { \"hide\": $(grep -o '\[".*"\]' <<<"$output") } }"
	run jail cat key.pem secret/file
	refute_contains FAKE-PEM
	put .sjail.json <<<'{ "filesystem": { "protect": ["*.sh"] } }'
	run -125 jail true
	assert_contains 'filesystem.protect: "*.sh" is a pattern'
	run -1 alice sjail --check-config .sjail.json
	assert_contains "is a pattern"
}

@test "a rule that looks mistyped is reported, and an odd name that exists is not" {
	put secret/file <<<FAKE
	for slip in 'secret ' ' secret' 'secret, b' 'secre[t]' Secret secrets secert; do
		put .sjail.json <<<"{ \"filesystem\": { \"hide\": [\"$slip\"] } }"
		run -0 jail true
		assert_contains "filesystem.hide: \"$PROJECT/$slip\" does not exist"
	done
	put 'a*b' <<<FAKE
	put 'a, b' <<<FAKE
	put .sjail.json <<<'{ "filesystem": { "hide": ["a*b", "a, b", "absent"] } }'
	run -0 jail cat 'a*b' 'a, b'
	assert_output ""
}

@test "a device: the fix passes that one alone, and says what it risks" {
	root_sh 'for name in fpga0 fpga1; do mknod -m 666 /dev/$name c 1 5; done'
	explain /dev/fpga0
	assert_matches '"warning":"[^"]*outside the jail'
	user_config <<<"$config"
	jail head -c1 /dev/fpga0 >/dev/null
	assert_absent /dev/fpga1
	assert_walls
}

@test "a repository that is not mapped: --rw maps it, with its config protected" {
	alice git init -q --separate-git-dir /scratch/alice/store .
	run alice sjail git status
	assert_failure
	assert_matches "fix: .*name the repository with --rw.*outside the jail"
	jail --rw /scratch/alice/store git -c user.name=a -c user.email=a@example.org \
		commit -q --allow-empty -m first
	jail --rw /scratch/alice/store git config core.pager true
	refute alice git config core.pager
	assert_walls jail --rw /scratch/alice/store
}

# Succeeds with sbatch's arguments, and shows that the job's walls hold.
assert_batch_walls() {
	assert_walls jail_sh 'options=$1; shift; sbatch -Q --wait -o log $options --wrap "${*@Q}"; cat log' "$1"
}

@test "a refused client: each fix does the work in the jail" {
	job=$(jail sbatch --parsable --wrap 'sleep infinity')
	wait_job_state "$job" RUNNING
	run -1 jail sattach "$job.0"
	fix=$(fix_command)
	read -ra words <<<"${fix/ID/$job}"
	assert_walls jail "${words[@]}"
	jail scancel "$job"
	run -1 jail strigger --set
	fix=$(fix_command)
	fix=${fix#sbatch }
	assert_batch_walls "${fix/ID/$job}"
	run -1 jail sreport cluster utilization
	assert_contains "fix: use sacct or sshare"
	jail sh -c 'sacct && sshare'
}

@test "a refused option: the job runs without it, or with what the fix names" {
	run jail srun --container=/scratch/alice true
	assert_failure
	assert_contains "fix: start sjail with --containers"
	assert_walls jail srun
	run -1 jail sbatch --mail-user=eve@example.org --wrap true
	assert_contains "list the address in slurm.mail"
	user_config <<<'{ "slurm": { "mail": ["eve@example.org"] } }'
	assert_batch_walls --mail-user=eve@example.org
	refute jail sbatch --mail-user=other@example.org --wrap true
}

@test "a budget: the smaller job that the fix names runs, and the limit stays" {
	user_config <<<'{ "slurm": { "limits": { "cpus": 2, "time_minutes": 5 } } }'
	run -1 jail sbatch -t 5 -c 4 --wrap true
	assert_contains "fix: ask for less with --ntasks and --cpus-per-task"
	run -1 jail sbatch -t 60 --cpus-per-task=2 --wrap true
	assert_contains "fix: give it a time limit of at most 5 minutes"
	assert_batch_walls "-t 5 --cpus-per-task=2"
	refute jail sbatch -t 6 --wrap true
}

@test "a job beyond the scope: an allocation of the jail's own serves instead" {
	job=$(alice sbatch --parsable --wrap 'sleep infinity')
	wait_job_state "$job" RUNNING
	user_config <<<'{ "slurm": { "scope": "user" } }'
	run jail srun --overlap --jobid="$job" true
	assert_failure
	assert_contains "fix: make an allocation here with salloc, and use its id"
	assert_walls jail salloc -Q sh -c 'srun --jobid="$SLURM_JOB_ID" "$@"' sh
	alice scancel "$job"
}

@test "a node without the fence: unfenced_jobs runs the step, and only the network's wall falls" {
	cluster stop slurmd node2
	on node2 root fence-old-kernel no-diag slurmd </dev/null &>/dev/null
	wait_for is_listening node2 6818
	run -125 jail srun -w node2 --mpi=pmix true
	assert_matches "fix: set network.unfenced_jobs to true.*log in.*outside the jail"
	user_config <<<'{ "network": { "unfenced_jobs": true } }'
	run -0 jail srun -w node2 --mpi=pmix sh -c 'cat "$0"; munge -n; echo tried' "$SSH_KEY"
	assert_line tried
	refute_matches "$SSH_KEY_TEXT|MUNGE:"
	assert_walls
	cluster restart slurmd node2
}
