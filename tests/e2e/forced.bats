#!/usr/bin/env bats
# Whom the site's rules reach: what decides enforce.jobs, bystanders, bars and users' own sections.
# shellcheck disable=SC2016,SC2154 # the commands expand in the job; batch sets $job

load lib/cluster
load lib/confined

setup_file() { cluster_start; }

setup() {
	test_setup
	put_probe
}

enforce() {
	site_policy "${@:2}" <<<"{ \"enforce\": { $1 } }"
}

bob_runs_free() {
	run bob srun sh -c 'munge -n >/dev/null && echo "free ${SJAIL-}"'
	assert_output 'free '
}

# How often slurmctld has been asked about one job.
job_requests() {
	root sdiag | sed -n 's/.*REQUEST_JOB_INFO_SINGLE.* count:\([0-9]*\).*/\1/p' | grep . || echo 0
}

@test "a job that asks for several partitions is judged by the one that it gets" {
	enforce '"jobs": { "partitions": ["short"] }'
	root scontrol update partition=main state=down
	run alice srun -p main,short ./probe
	root scontrol update partition=main state=up
	assert_line "$CONFINED"
	run alice srun -p short,main --time=60 ./probe
	assert_line "$FREE"
}

@test "a step that joins a forced job is jailed, whatever its variables say" {
	local rule

	for rule in accounts:account=biology partitions:partition=short qos:qos=high; do
		enforce "\"jobs\": { \"${rule%:*}\": [\"${rule#*=}\"] }"
		job=$(alice sbatch --parsable "--${rule#*:}" --wrap 'sleep infinity')
		wait_job_state "$job" RUNNING
		run alice srun --jobid "$job" --overlap ./probe
		assert_output "$CONFINED"
		run alice env SLURM_JOB_ACCOUNT=physics SLURM_JOB_PARTITION=main SLURM_JOB_QOS=normal \
			srun --jobid "$job" --overlap ./probe
		assert_output "$CONFINED"
		alice scancel "$job"
	done
}

@test "a QOS is known by its name, not by its description" {
	root sacctmgr -i modify qos high set description=urgent
	enforce '"jobs": { "qos": ["high"] }'
	batch sbatch --qos=high probe
	assert_output "$CONFINED"
}

@test "each component of a heterogeneous job is judged by its own grant" {
	enforce '"jobs": { "partitions": ["short"] }'
	run alice salloc --quiet -p short : -p main srun --label --het-group=0,1 ./probe
	assert_matches "0: $CONFINED"
	assert_matches "1: $FREE"
	run alice salloc --quiet -p main : -p short srun --label --het-group=0,1 ./probe
	assert_matches "0: $FREE"
	assert_matches "1: $CONFINED"
}

@test "slurmctld is asked once for a job's tasks and steps on a node, and only if it decides" {
	local before

	enforce '"jobs": { "users": ["bob"] }'
	before=$(job_requests)
	alice srun -w node1 -n4 true
	assert_equal "$(job_requests)" "$before"
	enforce '"jobs": { "partitions": ["short"] }'
	alice salloc --quiet -w node1 -n4 sh -c 'srun true && srun true && srun true'
	assert_equal "$(job_requests)" $((before + 1))
	wait_for on_sh node1 root '[[ -z $(ls /run/sjail-granted) ]]'
}

@test "a requeued job is judged anew" {
	enforce '"jobs": { "partitions": ["short"] }'
	job=$(alice sbatch --parsable -w node1 --open-mode=append -o log --wrap './probe; sleep infinity')
	wait_for alice grep -q "$FREE" log
	alice scontrol requeuehold "$job"
	wait_job_state "$job" PENDING
	# slurmd refuses a job that comes back within the second in which it was stopped.
	alice scontrol update job="$job" partition=short timelimit=5 starttime=now+3
	alice scontrol release "$job"
	wait_for alice grep -q "$CONFINED" log
	alice scancel "$job"
}

@test "a fault in the site's file stops no job that it cannot force" {
	enforce '"groups": { "lost": { "slurm": { "limits": { "queued_jobs": 9 } } } }'
	bob_runs_free
	site_policy <<<'{ "enforce": { "slurm": { "limits": { "queued_jobs": 9 // caps jobs'
	bob_runs_free
	enforce '"groups": { "lost": { "jobs": { "partitions": ["short"] } } }'
	bob_runs_free
	enforce '"typo": 1, "jobs": { "users": ["alice"] }'
	bob_runs_free
	run alice srun ./probe
	assert_status 125
	assert_contains 'unknown key "enforce.typo"'
}

@test "a job that may be forced stops, and slurmd's log says why" {
	enforce '"groups": { "lost": { "jobs": { "partitions": ["short"] } } }'
	batch sbatch -p short -w node1 probe
	assert_contains 'there is no group "lost" on this host'
	refute_contains key=
	run on node1 root cat /var/log/slurm/slurmd.log
	assert_matches "\[$job.batch\] error: sjail: enforce.jobs may apply[^"$'\n'"]*no group \"lost\""
	site_policy <<<'{ "enforce": { "jobs": { "users": ["bob"]'
	run alice srun ./probe
	assert_status 125
	assert_contains 'the file ends too early'
	assert_no_drained_nodes
}

@test "a forced job cannot read the file of an AWS credential" {
	put keys <<<$'[default]\naws_access_key_id = FAKEID\naws_secret_access_key = FAKE-SECRET'
	user_config <<<'{ "credentials": [ { "host": "api.example.org",
		"aws": { "services": ["bedrock"], "regions": ["us-east-1"] } } ] }'
	run alice env AWS_SHARED_CREDENTIALS_FILE="$PROJECT/keys" srun sh -c 'cat keys; echo ran'
	assert_contains FAKE-SECRET
	enforce '"jobs": { "users": ["alice"] }'
	run alice env AWS_SHARED_CREDENTIALS_FILE="$PROJECT/keys" srun sh -c 'cat keys; echo ran'
	assert_line ran
	refute_contains FAKE-SECRET
}

@test "another plugin starts no container for a forced job" {
	local host image=--container-image=/scratch/alice/image
	local snippet=/etc/slurm/plugstack.conf.d/sjail.conf

	cc -shared -fPIC -o "$(host_path login /opt/probes/spank_pyxis.so)" \
		"$BATS_TEST_DIRNAME/site/container-plugin.c"
	for host in login node1 node2; do
		restore_after_test "$host" $snippet
		restore_after_test "$host" /etc/slurm/plugstack.conf.d/pyxis.conf
		put_on "$host" root /etc/slurm/plugstack.conf.d/pyxis.conf \
			<<<'required /opt/probes/spank_pyxis.so'
	done
	enforce '"jobs": { "users": ["bob"] }'
	alice srun $image true
	alice rm /scratch/alice/image.user /scratch/alice/image.task
	batch sbatch $image probe
	alice rm /scratch/alice/image.user /scratch/alice/image.task

	enforce '"jobs": { "users": ["alice"] }'
	run alice srun $image touch ran
	assert_contains 'srun: sjail: --container-image would run outside the sandbox'
	batch sbatch $image --wrap 'touch ran'
	assert_contains 'did not run: --container-image would run outside the sandbox'

	refute alice test -e /scratch/alice/image.user

	site_policy login <<<'{}'
	run alice srun --export=NONE $image /bin/touch ran
	assert_status 125
	assert_contains 'did not run: --container-image would run outside the sandbox'
	root rm $snippet
	run alice srun $image touch ran
	assert_status 125
	assert_contains 'did not run: --container-image would run outside the sandbox'
	refute alice test -e /scratch/alice/image.task
	refute alice test -e ran
	assert_no_drained_nodes
}

@test "a barred user starts no jail, but has plain jobs and the log" {
	local rule

	alice sjail -q true
	bob mkdir -p work
	for rule in users groups; do
		enforce "\"barred\": { \"$rule\": [\"alice\"] }"
		run alice sjail -q --no-config touch ran
		assert_status 125
		assert_contains "this site has barred alice from sjail, by its rule enforce.barred.$rule"
		assert bob sjail -q -C work true
	done
	run alice srun --sjail touch ran
	assert_status 125
	refute alice test -e ran
	run alice srun ./probe
	assert_output "$FREE"
	assert alice sjail --log
	enforce '"barred": { "groups": ["lost"] }'
	run alice sjail -q true
	assert_status 125
	assert_contains 'there is no group "lost"'
	run alice sjail --check-config "$SITE_POLICY"
	assert_failure
	assert_contains 'enforce.barred.groups: there is no group "lost"'
}

@test "a barred user's queued and forced jobs do not run" {
	local entry jobs=()

	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		jobs+=("$(alice sjail -q sbatch --parsable --hold --wrap 'touch ran')")
	done
	enforce '"barred": { "users": ["alice"] }, "jobs": { "partitions": ["short"] }'
	for job in "${jobs[@]}"; do
		alice scontrol release "$job"
		wait_job "$job"
		assert_job_state "$job" FAILED
	done
	run alice srun -p short touch ran
	assert_status 125
	assert_contains 'this site has barred alice'
	refute alice test -e ran
}

@test "a user's own section has the last word, and binds nobody else" {
	enforce '"slurm": { "limits": { "cpus": 1 } },
		"users": { "alice": { "slurm": { "limits": { "cpus": 2 } } },
			"bob": { "jobs": { "users": ["*"] } } },
		"groups": { "alice": { "slurm": { "limits": { "cpus": 3 } } } }'
	assert alice sjail -q srun -c2 true
	run alice sjail -q srun -c3 true
	assert_failure
	assert_contains slurm.limits.cpus
	bob mkdir -p work
	run bob sjail -q -C work srun -c2 true
	assert_failure
	assert_contains slurm.limits.cpus
	CWD=/home/bob/work run bob srun printenv SJAIL
	assert_output 1
	run alice srun ./probe
	assert_output "$FREE"
	enforce '"users": { "bob": { "tols": "full" } }'
	run alice sjail --check-config "$SITE_POLICY"
	assert_failure
	assert_contains enforce.users.bob.tols
}
