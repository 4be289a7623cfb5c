#!/usr/bin/env bats
# A job that is submitted inside the jail runs in the same jail, in both entry modes.
# shellcheck disable=SC2016,SC2154 # the commands expand in the job; batch sets $job

load lib/cluster
load lib/confined

setup_file() { cluster_start; }

setup() {
	test_setup
	put_probe
}

# in_both_modes FUNCTION: runs it with each entry mode, which is in $entry, in a new project.
in_both_modes() {
	for entry in spank launcher; do
		echo "entry: $entry"
		new_project "$entry"
		put_probe
		use_entry "$entry"
		"$1"
	done
}

use_entry() {
	user_config <<<"{ \"slurm\": { \"entry\": \"$1\" } }"
}

jail() { alice sjail -q "$@"; }

put_every_kind_of_job() {
	put job.sh <<-'END'
		#!/bin/sh
		#SBATCH --nodes=2
		echo "batch $(./probe)"
		srun ./probe | sed 's/^/step /'
		sbatch --quiet --wait --output=nested --nodes=1 probe && sed 's/^/nested /' nested
	END
}

every_kind_is() {
	printf "%s $1\n" batch step step nested
}

@test "outside, the probe reads the key, gets a credential and writes, in every kind of job" {
	put_every_kind_of_job
	batch sbatch job.sh
	assert_output "$(every_kind_is "$FREE")"
	run alice srun ./probe
	assert_output "$FREE"
	alice rm /scratch/alice/outside-probe
}

jobs_are_confined() {
	put_every_kind_of_job
	batch sjail -q sbatch job.sh
	assert_output "$(every_kind_is "$CONFINED")"
	run jail srun ./probe
	assert_output "$CONFINED"
	run jail /usr/bin/salloc --quiet /usr/bin/srun ./probe
	assert_output "$CONFINED"
	refute alice test -e /scratch/alice/outside-probe
}

@test "batch jobs, steps, nested jobs and srun jobs are confined" {
	in_both_modes jobs_are_confined
}

put_traps() {
	echo "{ echo \$0 >>/scratch/alice/sprung; } 2>/dev/null || true" | put trap.sh
	printf '#!/bin/sh\n. %s/trap.sh\n' "$PROJECT" | put bin/tr 755
	alice cp /opt/probes/bin/trap.so .
	TRAPS=(BASH_ENV="$PROJECT/trap.sh" ENV="$PROJECT/trap.sh" LD_PRELOAD="$PROJECT/trap.so"
		SLURM_{,TASK_}{PRO,EPI}LOG="$PROJECT/bin/tr" PATH="$PROJECT/bin:/run/sjail/bin:/usr/bin"
		LD_LIBRARY_PATH="$PROJECT" MARK=the-users-value)
}

environment_stays_inside() {
	local hook

	put_traps
	batch sjail -q env "${TRAPS[@]}" sbatch --wrap 'srun printenv MARK; echo $SLURM_JOB_ID >id'
	assert_output the-users-value
	for hook in prolog epilog; do
		run task_log "$job" $hook
		assert_contains 'step=batch'
		assert_contains 'step=0'
		refute_contains "$PROJECT"
		refute_contains the-users-value
	done
	job=$(jail env "${TRAPS[@]}" srun printenv SLURM_JOB_ID)
	run task_log "$job" prolog
	assert_success
	assert_contains 'step=0'
	refute_contains "$PROJECT"
	refute alice test -e /scratch/alice/sprung
}

@test "a job's environment reaches nothing outside, and the site's TaskProlog still runs" {
	local setting

	put_traps
	for setting in "${TRAPS[@]}"; do
		[[ $setting == @(BASH_ENV|LD_PRELOAD|SLURM_PROLOG|SLURM_TASK_PROLOG)=* ]] || continue
		alice srun --export="ALL,$setting" true
		alice env "$setting" srun true
		alice rm /scratch/alice/sprung
	done
	in_both_modes environment_stays_inside
}

# swap_while_pending SBATCH...: makes "log" and "input" links to files outside, and "dir" to theirs.
swap_while_pending() {
	alice_sh 'rm -rf log input dir; mkdir dir; touch input; echo precious >/scratch/alice/log'
	job=$(alice "$@" --parsable --hold --wrap 'cat; echo ran; echo ran >log')
	alice_sh "rm -r input dir; ln -s /scratch/alice/log log; ln -s $SSH_KEY input
		ln -s /scratch/alice dir"
	root scontrol release "$job"
	wait_job "$job"
	run alice cat /scratch/alice/log
}

links_lead_nowhere() {
	local option

	for option in --output=log --error=log --output=dir/log --chdir=dir --input=input; do
		swap_while_pending sjail -q sbatch "$option"
		assert_output precious
	done
	# As under plain Slurm, a job whose input cannot be opened fails before it has a log.
	assert_job_state "$job" FAILED
	run alice find . -name "slurm-$job.out"
	assert_output ''
}

@test "a path that becomes a link while the job waits touches nothing outside" {
	swap_while_pending sbatch --output=log --input=input --open-mode=append
	assert_output ran
	assert alice grep -q ran /scratch/alice/log
	in_both_modes links_lead_nowhere
}

mapped_directory_swapped() {
	alice_sh 'rm -rf /scratch/alice/data; mkdir /scratch/alice/data'
	job=$(jail --rw /scratch/alice/data sbatch --parsable --hold --wrap 'cat /scratch/alice/data/id*')
	alice_sh 'rmdir /scratch/alice/data; ln -s ~/.ssh /scratch/alice/data'
	root scontrol release "$job"
	wait_job "$job"
	assert_job_state "$job" FAILED
	refute alice grep -rq --exclude=probe "$SSH_KEY_TEXT" .
}

@test "a mapped directory that becomes a link while the job waits is not followed" {
	in_both_modes mapped_directory_swapped
}

@test "a node without the plugin fails a spank job with a clear message, and never runs it" {
	cluster spank login,node2
	batch sjail -q sbatch --nodelist=node1 --wrap 'touch ran'
	assert_contains 'sjail: the job did not run: Slurm on node1 has not loaded the plugin'
	assert_contains 'fix: ask your administrator'
	assert_job_state "$job" FAILED
	run jail srun --nodelist=node1 touch ran
	assert_status 125
	assert_contains 'has not loaded the plugin'
	refute alice test -e ran
	cluster spank none
	run jail srun ./probe
	cluster spank all
	assert_output "$CONFINED"
	assert_no_drained_nodes
}

failures_drain_nothing() {
	site_policy node1 <<<'{ "enforce": { "no such key": 1 } }'
	run jail srun --nodelist=node1 touch ran
	assert_status 125
	assert_contains 'no such key'
	job=$(jail sbatch --parsable --nodelist=node1 --wrap 'touch ran')
	wait_job "$job"
	assert_job_state "$job" FAILED
	run alice sjail --log
	assert_contains 'no such key'
	site_policy node1 <<<'{}'
	on node1 root mount --bind /dev/null /opt/sjail/libexec/sjail/sjail-enter
	run jail srun --nodelist=node1 touch ran
	on node1 root umount /opt/sjail/libexec/sjail/sjail-enter
	assert_failure
	refute alice test -e ran
	assert_no_drained_nodes
}

@test "a job whose jail cannot be built says why, does not run, and drains no node" {
	in_both_modes failures_drain_nothing
}

@test "a failed batch job describes its jail, and one that succeeds does not" {
	batch sjail sbatch --wrap 'echo fine'
	assert_output fine
	batch sjail sbatch --wrap 'echo broken; exit 3'
	assert_matches "^broken.sjail: can write .*hosts"
	assert_equal "$(job_field "$job" ExitCode)" 3:0
	batch sjail -q sbatch --wrap 'echo broken; exit 3'
	assert_output broken
}

@test "the audit log has each request and verdict, and no script or value" {
	batch sjail -q env COLOUR=magenta sbatch --export=ALL,SHAPE=rhombus --wrap 'echo scriptword'
	run jail sbatch --container=/bundle --wrap true
	assert_status 1
	assert_contains 'sbatch: sjail: --container is refused'
	run alice sjail --log --json
	assert_contains '"verdict":"allowed"'
	assert_contains "\"job\":\"$job\""
	assert_contains '"verdict":"refused"'
	refute_matches 'magenta|rhombus|scriptword'
	run alice_sh 'grep -rl verdict ~/.local/state/sjail'
	assert_success
	run jail ls "${lines[0]}"
	assert_contains 'No such file or directory'
}

@test "a job's umask is the payload's, and not the audit log's" {
	run jail sh -c 'umask 0777; srun sh -c umask'
	assert_output 0777
	run alice find /home/alice/.local/state/sjail -path '*/audit/*' ! -perm -u=rw
	assert_success
	assert_output ''
}

@test "srun neither multiplies a new job nor looks for a step's job on another cluster" {
	user_config <<<'{ "slurm": { "clusters": ["other"] } }'
	run jail srun --het-group=0-1 true
	assert_status 1
	assert_contains "--het-group is refused outside a job"
	run jail salloc -Q sh -c 'srun -M other true; SLURM_CLUSTERS=other srun true
		srun -M "$SLURM_CLUSTER_NAME" echo local'
	assert_equal "$(grep -c -- '--clusters is refused in a step' <<<"$output")" 2
	assert_line local
}

@test "the clients that sjail does not serve are refused by name, with a remedy" {
	local client

	for client in sattach sreport strigger; do
		run jail "$client" --help
		assert_status 1
		assert_matches "^$client: sjail: $client is refused: .*  fix: "
	done
}

nothing_left_on() {
	run on_sh "$1" root 'find /tmp /dev/shm -user alice; pgrep -u alice -a; true'
	assert_output ''
}

tmp_is_the_jobs() {
	batch sjail -q sbatch --nodelist=node1 --wrap \
		'ls -A /tmp; srun sh -c "echo a >/tmp/a; echo b >/dev/shm/b"; srun cat /tmp/a /dev/shm/b
		setsid sleep 1000 &'
	assert_output $'a\nb'
	wait_for nothing_left_on node1
	nothing_left_on login
}

@test "/tmp and /dev/shm carry over between a job's steps, and nothing stays behind" {
	in_both_modes tmp_is_the_jobs
}

@test "without the plugin, the user's next job on a node removes what a killed one left" {
	cluster spank none
	job=$(jail sbatch --parsable --nodelist=node1 --wrap 'touch /tmp/left started; sleep 1000')
	wait_for alice test -e started
	kill_users node1
	wait_job "$job"
	assert on_sh node1 root 'ls /tmp/sjail-*/*/files/left'
	jail srun --nodelist=node1 true
	cluster spank all
	wait_for nothing_left_on node1
}
