#!/usr/bin/env bats
# A site that puts wrappers of its own before Slurm's clients.
# shellcheck disable=SC2016 # the wrappers' and the jail's shells expand these

load lib/cluster

setup_file() { cluster_start; }

teardown() {
	local host

	for host in login node1 node2; do
		on_sh "$host" root 'rm -f /usr/local/bin/s* /tmp/wrapped'
	done
	test_teardown
}

# wrap HOST BODY CLIENT...: in BODY, $real is the client. Each call is noted in /tmp/wrapped.
wrap() {
	local host=$1 body=$2 client

	for client in "${@:3}"; do
		put_on "$host" root "/usr/local/bin/$client" 755 <<-EOF
			#!/bin/bash
			real=/usr/bin/$client
			echo $client >>/tmp/wrapped
			$body
		EOF
	done
}

CARELESS=('exec $real $@' 'exec $real $*' 'eval "$real $*"' 'sh -c "$real $*"')
BANNER='echo Cluster3; echo 1; $real "$@"; status=$?; echo "2 days to maintenance"; exit $status'

@test "a job's name does not become an option or a command, however the wrapper quotes" {
	local body name

	put x 755 <<<"#!/bin/sh"$'\n'"touch $PROJECT/ran"
	for body in "${CARELESS[@]}"; do
		wrap login "$body" srun
		alice srun -J "a --prolog=$PROJECT/x" true
		alice rm ran
		for name in "a --prolog=$PROJECT/x" "a;$PROJECT/x;\$($PROJECT/x) '/*' _sjx20_ é"; do
			run alice sjail -q srun -J "$name" printenv SLURM_JOB_NAME
			assert_success
			assert_output "$name"
			alice test ! -e ran
		done
	done
}

@test "a variable that the wrapper reads without quotes is inert too" {
	wrap login 'eval "echo $SBATCH_JOB_NAME" >/dev/null; exec $real "$@"' sbatch
	alice env SBATCH_JOB_NAME="a;touch $PROJECT/ran" sbatch -H --wrap true
	alice rm ran
	job=$(alice sjail -q env SBATCH_JOB_NAME="a;touch $PROJECT/ran" sbatch -H --parsable --wrap true)
	alice test ! -e ran
	run alice squeue -h -j "$job" -o %j
	assert_output "a;touch $PROJECT/ran"
}

@test "text that resembles an escape reaches the wrapper and Slurm as it was written" {
	site_policy <<<'{"slurm": {"pass_env": ["SITE_ARCH"]}}'
	wrap login 'echo "$*" >/tmp/wrapped; exec $real --comment=cpu_x86_64 "$@"' sbatch
	job=$(alice env 'SITE_ARCH=a_x86_64 _sjx41_' sjail -q sbatch --parsable -J gpu_x86_64 --wrap true)
	alice grep -e --job-name=gpu_x86_64 /tmp/wrapped
	wait_job "$job"
	run alice squeue -h -t all -j "$job" -o '%j %k'
	assert_output 'gpu_x86_64 cpu_x86_64'
	run task_log "$job" prolog
	assert_line 'SITE_ARCH=a_x86_64 _sjx41_'
}

@test "a wrapper's cray_shasta leaves srun able to start its prolog" {
	put x 755 <<<"#!/bin/sh"$'\n'"touch $PROJECT/ran"
	wrap login 'exec $real --mpi=cray_shasta "$@"' srun
	alice sjail -q srun --prolog=./x true
	alice test -e ran
}

@test "ordinary work succeeds behind careless wrappers" {
	local body

	for body in "${CARELESS[@]}"; do
		wrap login "$body" sbatch squeue scontrol scancel salloc
		job=$(alice sjail -q sbatch -H --parsable -J "my job" --comment "it's *" --wrap true)
		run alice sjail -q squeue -h -j "$job" -o "%i %j|%k"
		assert_output "$job my job|it's *"
		alice sjail -q scontrol update "job=$job" "comment=a b"
		run alice /usr/bin/squeue -h -j "$job" -o %k
		assert_output "a b"
		alice sjail -q scancel -n "my job"
		wait_job "$job"
		run alice sjail -q salloc -Q -J "my shell" sh -c 'echo "$SLURM_JOB_NAME$LD_PRELOAD"'
		assert_output "my shell"
	done
	run alice sort -u /tmp/wrapped
	assert_output "$(printf '%s\n' salloc sbatch scancel scontrol squeue)"
}

@test "PMI2 works behind a wrapper, and its spawn starts nothing, whoever chose it" {
	local body ask=(salloc -N1 -n2 srun -n1 --overlap pmi-spawn.py "$PROJECT/x")

	put x 755 <<<"#!/bin/sh"$'\n'"touch $PROJECT/ran"
	wrap login '$real $@' srun
	run alice sjail -q srun --mpi=pmi2 -n2 sh -c 'echo "$PMI_SIZE"'
	assert_output $'2\n2'
	for body in '$real --mpi=pmi2 $@' 'SLURM_MPI_TYPE=pmi2 exec $real "$@"'; do
		wrap login "$body" srun
		wait_for spawns_outside "${ask[@]}"
		wait_for alice rm ran
		run alice sjail -q "${ask[@]}"
		assert_contains "failed to exec srun: Operation not permitted"
		alice test ! -e ran
	done
}

@test "a wrapper that drops sjail's library fails a call that it would have changed" {
	wrap login 'exec env -u LD_PRELOAD $real $@' sbatch srun squeue
	alice sjail -q squeue
	run alice sjail -q sbatch -H -J "my job" --wrap true
	assert_failure
	assert_contains "wrapper-to-keep-its-environment"
	run alice sjail -q srun true
	assert_failure
	assert_contains "wrapper-to-keep-its-environment"
}

@test "one wrapped client leaves the others their shims, here and in a job" {
	wrap login 'exec $real --comment=site "$@"' sbatch
	job=$(alice sjail -q sbatch --parsable --wrap 'srun echo step; /usr/bin/sinfo -h -p short -o %R')
	wait_job "$job"
	run alice cat "slurm-$job.out"
	assert_output $'step\nshort'
	run alice sjail -q squeue -h -t all -j "$job" -o %k
	assert_output site
}

@test "a node's own wrappers apply there, and the login node's are not missed" {
	wrap login 'exec $real "$@"' sbatch srun squeue
	wrap node2 'exec $real --job-name=site $@' srun
	job=$(alice sjail -q sbatch --parsable -w node1 --wrap 'srun echo step')
	other=$(alice sjail -q sbatch --parsable -w node2 --wrap 'srun echo step')
	wait_job "$job"
	wait_job "$other"
	run alice cat "slurm-$job.out" "slurm-$other.out"
	assert_output $'step\nstep'
	on node2 alice grep -x srun /tmp/wrapped
}

@test "a banner is shown, and is not taken for the job's id" {
	alice sbatch -H --wrap true
	wrap login "echo Cluster3; echo 1; sleep 0.5; exec \$real \"\$@\"" sbatch
	run alice sjail -q sbatch -H --parsable --wrap true
	assert_success
	job=${lines[2]}
	assert_output $'Cluster3\n1\n'"$job"
	assert_job_state "$job" PENDING
	run alice_sh 'sjail --log --json | grep -o "\"job\": *\"[0-9]*\"" | tr -dc "0-9\n" | sort -u'
	assert_output "$job"
}

@test "banners pass the filters of queries, and change neither rows nor scope" {
	hidden=$(alice sbatch -H --parsable --wrap true)
	job=$(alice sjail -q sbatch --parsable --wrap true)
	wait_job "$job"
	held=$(alice sjail -q sbatch -H --parsable --wrap true)
	wrap login "$BANNER" squeue sacct sshare sprio sacctmgr
	run alice sjail -q squeue -h -o "%i %Z"
	assert_output $'Cluster3\n1\n'"$held $PROJECT"$'\n2 days to maintenance'
	wait_for alice_sh '/usr/bin/sacct -Xj "$1" -o workdir%200 | grep -q sjail' "$job"
	run alice sjail -q sacct -nXP -j "$job,$hidden" -o jobid,workdir
	assert_output $'Cluster3\n1\n'"$job|$PROJECT"$'\n2 days to maintenance'
	run alice sjail -q sshare -nP -U -o account,user
	assert_contains "physics|alice"
}

@test "a wrapper that filters a client's output still does, and so does the scope" {
	alice sbatch -H -J outside --wrap true
	alice sjail -q sbatch -H -J first --wrap true
	wrap login '$real "$@" | sed s/first/FIRST/' squeue
	run alice sjail -q squeue -h -o "%j %Z"
	assert_output "FIRST $PROJECT"
	wrap login 'exec $real "$@" -o %j' squeue
	run alice sjail -q squeue -h
	assert_output first
}

@test "a signal reaches an srun that its wrapper waits for" {
	wrap login '$real "$@"; exit' srun
	spawn login alice sjail -q srun sh -c 'echo $SLURM_JOB_ID >id; exec sleep 600'
	wait_for alice test -s id
	alice kill -TERM "$SPAWN_PID"
	wait_spawn
	wait_job "$(alice cat id)"
}

@test "--doctor names wrappers, missing clients, and a wrapper that it passes over" {
	wrap login 'exec $real "$@"' sbatch sinfo
	root chown bob /usr/local/bin/sinfo
	run alice sjail --doctor
	assert_contains "/usr/local/bin/sbatch is a wrapper"
	assert_contains "your shell runs /usr/local/bin/sinfo, but a jail gets /usr/bin/sinfo"
	refute_contains "srun is a wrapper"
	run root_sh 'unshare -m sh -c "mount --bind /dev/null /usr/bin/sprio &&
		runuser -u alice -- /opt/sjail/bin/sjail -C $1 --doctor"' "$PROJECT"
	assert_failure
	assert_matches "sprio.*not found"
}

@test "slurm.pass_env hands on outside values, but no secret and no path that the jail writes" {
	local outside=(PROJECT_CODE=p1 SITE_DIR=/scratch/alice KRB5CCNAME=FILE:/tmp/krb5cc_1
		"SITE_CACHE=FILE:$PROJECT/absent" SITE_TOKEN=FAKE-1 SITE_OTHER=x SBATCH_QOS=high)

	site_policy <<<'{"slurm": {"pass_env": ["PROJECT_CODE", "SITE_[DCTN]*", "KRB5CCNAME", "SBATCH_*"]}}'
	wrap login 'env | grep "^PROJECT_C\|^SITE_\|^KRB\|^SBATCH_" | sort >/tmp/wrapped; exec $real "$@"' sbatch
	job=$(alice env "${outside[@]}" sjail -q env -u SBATCH_QOS PROJECT_CODE=forged SITE_NEW=forged \
		sbatch --parsable --wrap 'echo $PROJECT_CODE')
	run alice cat /tmp/wrapped
	assert_output $'KRB5CCNAME=FILE:/tmp/krb5cc_1\nPROJECT_CODE=p1\nSITE_DIR=/scratch/alice'
	wait_job "$job"
	run alice cat "slurm-$job.out"
	assert_output forged
	run alice env "${outside[@]}" sjail --doctor
	assert_contains "SITE_TOKEN is not handed on: it seems to be a secret"
	assert_contains "SITE_CACHE is not handed on: it points to a place"
}

@test "PMIx's settings reach Slurm, but not its directory" {
	run alice sjail -q env SLURM_PMIX_TIMEOUT=77 "SLURM_PMIX_TMPDIR=$PROJECT" \
		srun --mpi=pmix sh -c 'echo $SLURM_JOB_ID >id'
	assert_success
	assert_contains "SLURM_PMIX_TMPDIR is not handed to Slurm"
	run task_log "$(alice cat id)" prolog
	assert_contains SLURM_PMIX_TIMEOUT=77
	refute_contains "SLURM_PMIX_TMPDIR=$PROJECT"
}

@test "the jail's process limit does not count against the real srun and salloc" {
	user_config <<<'{"limits": {"processes": 100}}'
	spawn login alice python3 -c 'import threading, time
for _ in range(150): threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
open("busy", "w").close(); time.sleep(600)'
	wait_for alice test -e busy
	run alice sjail -q bash -c 'ulimit -u; srun bash -c "ulimit -u" && salloc -Q echo held'
	alice kill "$SPAWN_PID"
	assert_output $'100\n100\nheld'
}

@test "a job's helpers use its node's configuration, not the login node's" {
	root_sh 'mkdir -p /usr/local/etc && cp -r /etc/slurm /usr/local/etc/login-only'
	job=$(alice env SLURM_CONF=/usr/local/etc/login-only/slurm.conf sjail -q sbatch --parsable \
		--wrap 'srun echo step; squeue -h -j $SLURM_JOB_ID -o %T')
	wait_job "$job"
	run alice cat "slurm-$job.out"
	assert_output $'step\nRUNNING'
}

@test "swait and SLUIDs are refused by name" {
	wrap login 'echo real' swait
	run alice sjail -q swait
	assert_failure
	assert_contains "swait is refused: it waits for"
	for call in "squeue -j" "sacct -j" scancel "scontrol hold"; do
		run alice_sh "sjail -q $call s4SNKN57XZTE00"
		assert_failure
		assert_contains "s4SNKN57XZTE00 is refused"
	done
}

@test "a banner does not reach sjail's own questions where only the wrapper can be asked" {
	job=$(alice sjail -q sbatch --parsable --wrap true)
	wait_for alice_sh 'sjail -q sacct -nXP -o jobid,state | grep -qx "$1|COMPLETED"' "$job"
	wrap login "$BANNER" sbatch squeue sacct sshare
	site_policy login <<<'{"slurm": {"bindir": "/usr/local/bin"}}'
	run alice sjail -q sacct -nXP -o jobid
	assert_output $'Cluster3\n1\n'"$job"$'\n2 days to maintenance'
	run alice sjail -q sshare -nP -U -o account,user
	assert_contains "physics|alice"
	run alice grep -cx sshare /tmp/wrapped
	assert_output 2
}
