#!/usr/bin/env bats
# A site whose nodes cannot write homes, and which later refuses jobs that start there.
# shellcheck disable=SC2016,SC2154 # the config expands $USER; run sets $stderr

load lib/cluster
load lib/state

setup_file() { cluster_start --node-homes ro --spank none; }

@test "with read-only homes, each task of an array gets the cause, and the advice works" {
	job=$(jail sbatch --parsable --array=1-5 -J fit -o '%x-%a.log' --wrap true)
	wait_job "$job"
	run jail sacct -n -o jobid -j "$job"
	assert_contains '2 more jobs ended so early'
	assert_equal "$(alice_sh 'grep -l "could not write" fit-[1-5].log | wc -l')" 5
	run jail srun true
	assert_status 125
	assert_contains 'Read-only file system'
	follow_advice
	assert_jobs_work
}

@test "--check-config and a start both refuse state in a writable tree, with advice that works" {
	site_policy <<<'{ "state_dir": "/scratch/$USER/.sjail", "filesystem": { "rw": ["/scratch/$USER"] } }'
	run root sjail --check-config "$SITE_POLICY"
	assert_status 1
	for words in "--check-config $SITE_POLICY" true; do
		# shellcheck disable=SC2086 # two words
		run jail $words
		assert_failure
		assert_contains "the jail could change sjail's state ($MOVED)"
		assert_contains 'such as /scratch/alice/work'
	done
	site_policy <<<'{ "filesystem": { "rw": ["/scratch/$USER"] } }'
	for config in "{ \"state_dir\": \"$MOVED\" }" \
		"{ \"projects\": { \"$PROJECT\": { \"state_dir\": \"$MOVED\" } } }"; do
		user_config <<<"$config"
		run -1 jail --check-config "$USER_CONFIG"
		assert_contains "could change sjail's state"
		run -125 jail true
	done
	site_policy <<<'{ "filesystem": { "rw": ["/scratch/$USER/work"] } }'
	alice mkdir /scratch/alice/work
	jail --check-config "$USER_CONFIG"
	assert_jobs_work
	jail srun touch /scratch/alice/work/made
}

@test "state that an earlier jail could have planted is refused until the user vouches" {
	jail --rw /scratch/alice mkdir -m 700 "$MOVED"
	user_config <<<"{ \"state_dir\": \"$MOVED\" }"
	run -1 jail --check-config "$USER_CONFIG"
	assert_contains 'which an earlier jail could write'
	run -125 jail true
	assert_contains "remove $MOVED if it exists, and run \`sjail --trust /scratch/alice\`"
	alice rmdir "$MOVED"
	alice sjail --trust /scratch/alice
	assert_jobs_work
}

@test "nor can it be planted from other state, or reached by another project's jail" {
	user_config <<<'{ "state_dir": "/home/alice/other-state" }'
	jail --rw /scratch/alice true
	user_config <<<"{ \"state_dir\": \"$MOVED\" }"
	run -125 jail true
	assert_contains 'which an earlier jail could write'
	alice sjail --trust /scratch/alice
	jail true
	run -125 jail --no-config --rw /scratch/alice true
	assert_contains "could change sjail's state ($MOVED)"
	alice rm -r "$MOVED"
	jail --no-config --rw /scratch/alice true
}

# Last: it changes the cluster.
@test "a site that refuses jobs from /home: each client and --doctor name the line" {
	put_on login root /etc/slurm/job_submit.lua <<-'END'
		function slurm_job_submit(job)
			if job.name == "bad" or job.work_dir:match("^/home/") then
				slurm.log_user("not here")
				return slurm.ERROR
			end
			return slurm.SUCCESS
		end
		function slurm_job_modify() return slurm.SUCCESS end
	END
	cluster conf JobSubmitPlugins=lua
	alice srun true
	run -1 alice sjail --doctor
	assert_matches "job directory +this site refuses.*\"state_dir\": \"$MOVED\""
	for client in 'salloc true' 'srun true' 'sbatch --wrap true'; do
		run -1 jail sh -c "$client"
		assert_contains 'not here'
		assert_contains "${client%% *}: sjail: this site refuses jobs that start in /home/alice"
	done
	queue_is_empty
	follow_advice
	assert_jobs_work
	run -1 jail sbatch -J bad --wrap true
	refute_contains state_dir
}
