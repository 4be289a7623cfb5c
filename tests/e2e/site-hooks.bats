#!/usr/bin/env bats
# What a site's submit hooks, Epilog, accounting and staff see of a jailed job.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/cluster

SECRET=FAKE-VALUE-OF-A-VARIABLE

# The site runs the shipped example, and then rules that a job's name turns on.
setup_file() {
	local site=$BATS_FILE_TMPDIR/site/etc/slurm

	mkdir -p "$site"
	cat >"$site/job_submit.lua" <<-'END'
		dofile("/opt/sjail/share/sjail/examples/hooks.example.lua")
		local example = slurm_job_submit
		function slurm_job_submit(job, partitions, uid)
			if job.name == "central" then job.std_out = "/scratch/alice/logs/%j.log" end
			if job.name == "beside" then job.std_out = "site-%j.log" end
			if job.comment == "named" then job.std_out = "/scratch/alice/logs/%x.log" end
			if job.name == "edited" then job.script = job.script:gsub("version%-1", "version-2") end
			if job.name == "opened" then job.script = job.script:gsub("\nexec .-\nexit 125", "", 1) end
			return example(job, partitions, uid)
		end
	END
	cat >"$site/cli_filter.lua" <<-'END'
		dofile("/opt/sjail/share/sjail/examples/hooks.example.lua")
		local example = slurm_cli_pre_submit
		function slurm_cli_pre_submit(options, offset)
			if options["job-name"] == "unfiltered" then return slurm.SUCCESS end
			if options["job-name"] == "banner" then
				io.stdout:write("Cluster3\n1\n")
				io.stdout:flush()
				os.execute("sleep 0.5")
			end
			if options["job-name"] == "bare" then options["export"] = "NONE" end
			return example(options, offset)
		end
	END
	cat >"$site/epilog" <<-'END'
		#!/bin/bash
		job=$(/usr/bin/scontrol show job "$SLURM_JOB_ID")
		[[ $job != *JobName=reported* ]] || printf 'usage of %b\n' "${SPANK_SJAIL_WORK_DIR//%/\\x}" \
			>>"$(sed -n 's/^ *StdOut=//p' <<<"$job")"
	END
	chmod -R a+rX "$BATS_FILE_TMPDIR/site"
	chmod 755 "$site/epilog"
	cluster_start --files "$BATS_FILE_TMPDIR/site" --conf JobSubmitPlugins=lua \
		--conf CliFilterPlugins=lua --conf Licenses=matlab:4 --conf Epilog=/etc/slurm/epilog \
		--conf AccountingStoreFlags=job_comment,job_script
}

jail() { alice sjail -q "$@"; }
launcher() { user_config <<<'{ "slurm": { "entry": "launcher" } }'; }

# refused_alike TEXT COMMAND...: outside the jail and inside.
refused_alike() {
	run alice "${@:2}"
	assert_failure
	assert_contains "$1"
	run jail "${@:2}"
	assert_failure
	assert_contains "$1"
}

accounted() {
	output=$(root sacct --noheader --parsable2 "${@:2}")
	assert_contains "$1"
}

@test "rules on a script's text refuse a jailed job, and give it a licence" {
	put mine.sh <<<$'#!/bin/sh\n./xmrig --fast'
	refused_alike 'cli_filter: xmrig may not run here' sbatch mine.sh
	refused_alike 'job_submit: xmrig may not run here' sbatch -J unfiltered mine.sh
	refused_alike 'job_submit: xmrig may not run here' sbatch -J unfiltered --wrap xmrig
	job=$(jail sbatch --parsable --hold --wrap 'matlab -batch run')
	assert_equal "$(job_field "$job" Licenses)" matlab:1
	job=$(jail sbatch --parsable --hold --wrap true)
	assert_equal "$(job_field "$job" Licenses)" '(null)'
}

@test "hooks learn the real directory and log" {
	alice mkdir archive
	refused_alike "cli_filter: jobs may not run in the archive: $PROJECT/archive" \
		sbatch -D "$PROJECT/archive" --wrap true
	refused_alike "job_submit: jobs may not run in the archive: $PROJECT/archive" \
		sbatch -J unfiltered -D "$PROJECT/archive" --wrap true
	refused_alike "job_submit: logs may not go to the archive: $PROJECT/archive/%j" \
		sbatch -J unfiltered -o "$PROJECT/archive/%j" --wrap true
	refused_alike "job_submit: jobs may not run in the archive: $PROJECT/archive" \
		srun -J unfiltered -D "$PROJECT/archive" true
	refused_alike "cli_filter: jobs may not run in the archive: $PROJECT/archive" \
		salloc -D "$PROJECT/archive" true
	refused_alike "job_submit: jobs may not run in the archive: $PROJECT/archive" \
		env -C archive salloc -J unfiltered true
	run jail salloc -Q srun env
	assert_success
	refute_contains _SJAIL_
	run jail env SLURM_SJAIL_WORK_DIR=/elsewhere sbatch -D archive --wrap true
	assert_contains "may not run in the archive: $PROJECT/archive"
}

@test "the readable script is inert, and reaches the job byte for byte" {
	launcher
	put job.sh <<-'END'
		#!/bin/sh
		cp "$0" copy
		touch /home/alice/escaped
		exit
		#SBATCH --comment=late
		#PBS -o pbs.log
		#DW stage_in source=/home/alice/.ssh
		# #BSUB -J again
		-----END SJAIL TICKET-----
		SJAIL_
	END
	job=$(jail sbatch --parsable job.sh)
	wait_job "$job"
	alice cmp job.sh copy
	run root scontrol write batch_script "$job" -
	assert_line 'touch /home/alice/escaped'
	refute_matches $'\n#(SBATCH|PBS|DW|BSUB)'
	# This hook takes away the lines that end sjail's own script.
	job=$(jail sbatch --parsable -J opened job.sh)
	wait_job "$job"
	refute alice test -e /home/alice/escaped
	alice sbatch --wait job.sh
	alice rm /home/alice/escaped
}

@test "a hook may edit the script, or export nothing" {
	jail sbatch --wait -J edited -o edited --wrap 'echo version-1'
	assert_equal "$(alice cat edited)" version-2
	launcher
	jail sbatch --wait -J bare -o bare --wrap 'echo "$SJAIL"; env | grep -c _SJAIL_; true'
	assert_equal "$(alice cat bare)" $'1\n0'
}

@test "a hook's --export=NONE runs the job, without the secrets of the login shell" {
	local entry show='echo "$SJAIL|$PROFILE_TOKEN|$SLURM_JWT|$PROFILE_PLAIN|${SLURM_JOB_ID:+id}"'

	put /home/alice/.bash_profile <<<"export PROFILE_TOKEN=$SECRET SLURM_JWT=$SECRET PROFILE_PLAIN=a"
	alice sbatch --wait -J bare -o outside --wrap "$show"
	for entry in spank launcher; do
		user_config <<<"{ \"slurm\": { \"entry\": \"$entry\" } }"
		jail sbatch --wait -J bare -o $entry --wrap "$show"
		assert_equal "$(jail srun -J bare /usr/bin/printenv SJAIL)" 1
	done
	alice rm /home/alice/.bash_profile
	assert_equal "$(alice cat outside)" "|$SECRET|$SECRET|a|id"
	assert_equal "$(alice cat spank launcher)" $'1|||a|id\n1|||a|id'
}

@test "a job's name cannot lead a hook's %x out of its directory" {
	local name

	alice mkdir -p /scratch/alice/logs/a
	alice sbatch --wait --comment=named -J ../victim --wrap 'echo outside'
	for name in ../victim a/../../victim '.\./victim' /scratch/alice/victim; do
		run jail sbatch --wait --comment=named -J "$name" --wrap true
		assert_failure
		assert_contains "the job's name is refused"
	done
	put job.sh <<<$'#!/bin/sh\n#SBATCH --comment=named -J ../victim'
	run jail sbatch --wait job.sh
	assert_contains "the job's name is refused"
	assert_equal "$(alice cat /scratch/alice/victim.log)" outside
	jail --rw /scratch/alice/logs sbatch --wait --comment=named -J a/b..c --wrap 'echo inside'
	assert_equal "$(alice cat /scratch/alice/logs/a/b..c.log)" inside
}

@test "what a cli_filter prints is not taken for the job's id" {
	alice sbatch -H --wrap true
	run jail sbatch -H --parsable -J banner --wrap true
	assert_success
	job=${lines[2]}
	assert_output $'Cluster3\n1\n'"$job"
	run alice_sh 'sjail --log --json | grep -o "\"job\": *\"[0-9]*\"" | tr -dc "0-9\n" | sort -u'
	assert_output "$job"
}

@test "the stored script holds no variable, and may be as large as outside" {
	job=$(jail -e TOKEN=$SECRET sbatch --parsable --wrap 'echo "$TOKEN"')
	wait_job "$job"
	assert_equal "$(alice cat "slurm-$job.out")" $SECRET
	wait_for accounted 'echo "$TOKEN"' --batch-script --jobs="$job"
	run root sacct --batch-script --jobs="$job"
	refute_contains $SECRET
	assert_equal "$(sed -n '/BEGIN SJAIL/,/END SJAIL/{/---/!p}' <<<"$output" | base64 -d)" \
		'{"version":2}'
	alice_sh '{ printf "#!/bin/sh\nwc -c <\$0\nexit\n"; yes "# data" | head -c 4000000; } >big.sh'
	jail sbatch --wait -o big.out big.sh
	assert_equal "$(alice cat big.out)" "$(alice stat -c %s big.sh)"
}

@test "an Epilog's report reaches the log once, and no other file" {
	jail sbatch --wait -J reported -o log --wrap 'echo work'
	wait_for queue_is_empty
	jail squeue
	jail squeue
	assert_equal "$(alice cat log)" $'work\n'"usage of $PROJECT"
	job=$(jail sbatch --parsable -J reported -o swapped --begin=now+1hour --wrap \
		'touch other; mv swapped old; ln -s other swapped')
	root scontrol update job "$job" StartTime=now
	wait_job "$job"
	jail squeue
	assert_equal "$(alice cat other)" ''
	run alice sjail --log
	assert_contains "usage of $PROJECT"
}

@test "a log that job_submit chooses is used, if the jail may write it" {
	alice mkdir -p /scratch/alice/logs
	job=$(jail --rw /scratch/alice/logs sbatch --parsable -J central --wrap 'echo a; echo b >&2')
	wait_job "$job"
	assert_equal "$(alice cat "/scratch/alice/logs/$job.log")" $'a\nb'
	refute alice test -e "slurm-$job.out"
	run alice sjail --show-job "$job"
	assert_matches "stdout: /scratch/alice/logs/(%j|$job).log"
	job=$(jail sbatch --parsable -J beside --wrap 'echo a')
	wait_job "$job"
	assert_equal "$(alice cat "site-$job.log")" a
	job=$(jail sbatch --parsable -J central --wrap 'touch ran')
	wait_job "$job"
	assert_job_state "$job" FAILED
	refute alice test -e ran
	run alice cat "/scratch/alice/logs/$job.log"
	assert_contains 'fix: ask your administrator to add its directory to filesystem.rw'
}

@test "accounting marks a jailed job, in one true line" {
	local batch step allocation plain

	batch=$(jail sbatch --parsable -J mine --comment=own --wrap true)
	step=$(jail srun printenv SLURM_JOB_ID)
	allocation=$(jail salloc -Q printenv SLURM_JOB_ID)
	plain=$(alice srun printenv SLURM_JOB_ID)
	wait_for accounted 'mine|own|sjail|sbatch --chdir=/sjail-job ' -X --jobs="$batch" \
		--format=JobName,Comment,AdminComment,SubmitLine
	wait_for accounted 'salloc --chdir=/sjail-job ' -X --jobs="$allocation" --format=SubmitLine
	wait_for accounted 'srun --chdir=/sjail-job ' -X --jobs="$step" --format=SubmitLine
	run root sacct --noheader --parsable2 -X --jobs="$step" --format=SubmitLine
	refute_matches $'\n|[|]|did not run'
	wait_for accounted '|srun printenv' -X --jobs="$plain" --format=AdminComment,SubmitLine
}

@test "--show-job tells the owner and root what runs, and no variable's value" {
	put job.sh <<<$'#!/bin/sh\n#SBATCH -o out-%j\n\techo \e[2J'
	job=$(jail -e TOKEN=$SECRET --allow data.example.org \
		sbatch --parsable --hold --export=ALL,MORE=$SECRET job.sh $'two\nlines' 'a b')
	for user in alice root; do
		run on login $user sjail --show-job "$job"
		assert_success
		assert_line 'user: alice'
		assert_line "command: job.sh 'two\\x0alines' 'a b'"
		assert_line "directory: $PROJECT"
		assert_line "stdout: $PROJECT/out-%j"
		assert_line '  env.set: TOKEN'
		assert_matches 'network.allow:.* data.example.org'
		assert_line '  | #SBATCH -o out-%j'
		assert_line $'  | \techo \\x1b[2J'
		refute_contains $SECRET
	done
	run root sjail --show-job "$job" --json
	refute_contains $SECRET
	assert_equal "$(jq -r .script <<<"$output")" "$(alice cat job.sh)"
	assert_equal "$(jq -c .command <<<"$output")" '["job.sh","two\nlines","a b"]'
	assert_equal "$(jq -r .policy.project <<<"$output")" "$PROJECT"
	job=$(jail srun sh -c 'echo $SLURM_JOB_ID')
	run root sjail --show-job "$job"
	assert_line "command: sh -c 'echo \$SLURM_JOB_ID'"
	assert_line '  network.mode: proxy'
	job=$(jail sbatch --parsable --hold --array=1-3 --wrap 'echo task')
	run alice sjail --show-job "${job}_2"
	assert_line '  | echo task'
}

@test "--show-job finds a job that only accounting has" {
	job=$(jail sbatch --parsable --wrap 'echo long ago')
	wait_for accounted 'COMPLETED|/' -X --jobs="$job" --format=State,WorkDir
	put_on login root /usr/local/forgetful/squeue 755 <<<$'#!/bin/sh\nexit 1'
	root_sh 'cd /usr/local/forgetful && cp squeue scontrol && ln -s /usr/bin/{sbatch,sacct} .'
	site_policy login <<<'{ "slurm": { "bindir": "/usr/local/forgetful" } }'
	run root sjail --show-job "$job"
	assert_line 'state: COMPLETED'
	assert_matches '  [|] echo long ago$'
}

@test "--show-job refuses strangers, plain jobs, and a user's links and pipes" {
	job=$(alice sbatch --parsable --hold --wrap true)
	run alice sjail --show-job "$job"
	assert_status 125
	assert_contains 'was not submitted from a jail'
	run alice sjail --show-job '1 --all'
	assert_contains "give one job's id"
	run alice sjail --show-job 999999
	assert_contains 'Slurm shows you no job 999999'
	job=$(jail sbatch --parsable --hold --wrap true)
	run bob sjail --show-job "$job"
	assert_status 125
	assert_contains "the job is another user's"
	entry=$(job_field "$job" WorkDir)
	alice_sh 'cd "$1" && mv summary.json real && ln -s real summary.json' "$entry"
	run root sjail --show-job "$job"
	assert_status 125
	assert_contains 'symbolic links'
	alice_sh 'cd "$1" && rm summary.json && mkfifo summary.json' "$entry"
	run root sjail --show-job "$job"
	assert_contains 'is not a regular file'
	root_sh 'cd "$1" && rm summary.json && install -m 600 real summary.json' "$entry"
	run root sjail --show-job "$job"
	assert_contains 'Permission denied'
}
