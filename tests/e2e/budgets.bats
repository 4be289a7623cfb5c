#!/usr/bin/env bats
# slurm.limits. Each test has its own project, and so its own budget.

load lib/cluster

setup_file() { cluster_start; }

jail() { alice sjail -q "$@"; }
jail_sh() { jail bash -c "$1" bash "${@:2}"; }

limits() {
	user_config <<<"{ \"slurm\": { \"entry\": \"${ENTRY:-auto}\", \"limits\": { $1 } } }"
}

# Runs each line of stdin, "COMMAND => WORDS", in one jail. A command must print the words. It must
# fail, with a remedy, if they follow "refused: ", and succeed if not.
assert_verdicts() {
	local table line words answer

	table=$(cat)
	run jail_sh 'held() { sbatch --parsable --hold "$@" --wrap true; }
		show() { squeue -h -j "$job" -o "$1"; }
		while read -r line; do
			echo "== $line"; eval "${line% =>*}" </dev/null 2>&1; echo "status $?"
		done' "$@" <<<"$table"
	while read -r line; do
		output=${output#*"== $line"$'\n'}
		answer=${output%%$'\n== '*}
		words=${line##*=>}
		words=${words# }
		if [[ $words == "refused: "* ]]; then
			[[ $answer == *": sjail: "*"${words#refused: }"*$'\n  fix: '*$'\nstatus 1' ]]
		else
			[[ $answer == *"$words"*"status 0" ]]
		fi || fail "$line" "$answer"
	done <<<"$table"
}

queued() { root squeue --noheader --array | wc -l; }

state_dir() {
	dirname "$(grep -l "\"$PROJECT\"" "$(host_path login /home/alice)"/.local/state/sjail/projects/*/project.json)"
}

@test "partitions, accounts and QOS: from any source, by default, and by update" {
	limits '"partitions": ["short"], "accounts": ["biology"], "qos": ["high", "normal"]'
	assert_verdicts <<-'EOF'
		job=$(held); show '%P %a %q' => short biology normal
		held -p main => refused: "main" is refused: slurm.limits.partitions allows only short
		held -p short,main => refused: "main" is refused
		held -p '' => refused: slurm.limits.partitions
		held -A physics => refused: slurm.limits.accounts allows only biology
		held -q other => refused: slurm.limits.qos allows only high, normal
		SBATCH_PARTITION=main held => refused: "main" is refused
		printf '#!/bin/sh\n#SBATCH -A physics\n' | sbatch => refused: "physics" is refused
		printf '#!/bin/sh\n#PBS -q main\n' | sbatch => refused: "main" is refused
		held : -p main => refused: "main" is refused
		srun -p main true => refused: "main" is refused
		salloc -A physics true => refused: "physics" is refused
		srun -A BIOLOGY -q high printenv SLURM_JOB_PARTITION => short
		scontrol update JobId=$job Partition=main => refused: "main" is refused
		scontrol update JobId=$job acc=physics => refused: "physics" is refused
		scontrol update JobId=$job Account= => refused: slurm.limits.accounts
		scontrol update JobId=$job QOS=high; show %q => high
		job=$(held : -n1); squeue -h -j $job -o %P | xargs => short short
	EOF
	limits '"partitions": ["short", "main"], "accounts": ["biology", "physics"]'
	assert_verdicts <<<"job=\$(held); show '%P %a' => main physics"
}

@test "time and array size" {
	limits '"time_minutes": 60, "array_size": 4'
	assert_verdicts <<-'EOF'
		job=$(held -p short); show %l => 30:00
		job=$(held); show %l => 1:00:00
		held -t 1:00:00 =>
		held -t 60:01 => refused: it could run for 61 minutes, and slurm.limits.time_minutes allows 60
		held -t 1-0 => refused: for 1440 minutes
		held -t 0 => refused: it could run for ever
		SLURM_TIMELIMIT=unlimited srun true => refused: it could run for ever
		held -t 1x => refused: --time=1x is refused
		held -t 5 : -t 61 => refused: for 61 minutes
		printf '#!/bin/sh\n#SBATCH -t5\n#SBATCH hetjob\n#SBATCH -t61\n' | sbatch => refused: for 61
		printf '#!/bin/sh\n#SBATCH -t5\n#SBATCH hetjob\n#SBATCH -t7\n' >two; job=$(sbatch -H --parsable two); show %l | sort | xargs => 5:00 7:00
		held -a 0-9:3%1 =>
		held -a 1-3,7,8 => refused: its array has 5 tasks, and slurm.limits.array_size allows 4
		held -a 1%1,2-99 => refused: --array=1%1,2-99 is refused: it cannot be counted
		SBATCH_ARRAY_INX=0-99 held => refused: its array has 100 tasks
		job=$(held); scontrol update JobId=$job TimeLimit=61 => refused: for 61 minutes
		scontrol update JobId=$job TimeLimit+=1 => refused: for 61 minutes
		scontrol update JobId=$job TimeLimit=UNLIMITED => refused: for ever
		scontrol update JobId=$job EndTime=now+1day => refused: updating EndTime is refused
		scontrol update JobId=$job TimeLimit-=15; show %l => 45:00
		for i in 1 2 3 4 5 6 7 8; do scontrol update JobId=$job TimeLimit+=10 & done; wait; show '<%l>' => <55:00>
	EOF
}

@test "nodes, CPUs, GPUs and memory" {
	limits '"nodes": 1, "cpus": 2, "gpus": 1, "memory_mb": 2048'
	assert_verdicts <<-'EOF'
		held -c2 -G1 --mem=2G =>
		srun -N1 -n2 echo ran => ran
		held -N2 => refused: it could be given 2 nodes, and slurm.limits.nodes allows 1
		held -n2 => refused: 2 nodes
		held -N1-2 => refused: 2 nodes
		held -n4 --ntasks-per-node=4 --gres=gpu:1 --spread-job => refused: 2 nodes
		SBATCH_SPREAD_JOB=1 held -n2 --ntasks-per-node=2 => refused: 2 nodes
		held -N1 -n2 --spread-job =>
		held -n2 --ntasks-per-node=2 =>
		held : -n1 => refused: 2 nodes
		held -c3 => refused: 3 CPUs, and slurm.limits.cpus allows 2
		salloc -N1 -n3 true => refused: 3 CPUs
		held --gres=gpu:2 => refused: 2 GPUs, and slurm.limits.gpus allows 1
		held --exclusive => refused: 2 GPUs
		held --mem=2049 => refused: 2049 MiB of memory, and slurm.limits.memory_mb allows 2048
		held --mem=0 => refused: 8000 MiB
		held -c2 --mem-per-cpu=2G => refused: 4096 MiB
		held -c ' 4' => refused: cannot be counted
		held -p nowhere => refused: no node in partition nowhere
		job=$(held); scontrol update JobId=$job NumCPUs=4 => refused: updating NumCPUs is refused
		scontrol update JobId=$job Gres=gpu:2 => refused: updating Gres is refused
		scontrol update JobId=$job Comment=fine =>
	EOF
	limits '"cpus": 2'
	assert_verdicts <<<'srun -m arbitrary -w node1,node1,node1 true => refused: 3 CPUs'
}

@test "no job is given more than sjail counts for it" {
	root scontrol create PartitionName=whole Nodes=node1 OverSubscribe=EXCLUSIVE
	root scontrol create PartitionName=lean Nodes=node1 MaxMemPerCPU=500 JobDefaults=DefCpuPerGPU=2
	# Each line is what Slurm gives: nodes, CPUs, GPUs and MiB. With limits of 0, sjail says its count.
	put compare.sh 755 <<-'EOF'
		#!/bin/bash
		while read -r options; do
			if [[ $1 == slurm ]]; then
				job=$(salloc --no-shell --immediate=15 $options 2>&1 </dev/null | sed -n 's/.*Granted job allocation //p')
				[[ $job ]] || { echo "$options: 0 0 0 0"; continue; }
				tres=,$(squeue -h -j "$job" -O tres-alloc:0),
				scancel "$job"
				for name in node cpu gres/gpu mem; do
					sed -En "s|.*,$name=([0-9]+)M?,.*|\1|p; s|.*,$name=([0-9]+)G,.*|\1*1024|p" <<<"$tres" | grep . || echo 0
				done | xargs echo "$options:"
			else
				sbatch -H $options --wrap true 2>&1 | sed -En 's/.*could be given ([0-9]+).*/\1/p' | grep . || echo 0
			fi
		done
	EOF
	cases=$(printf '%s\n' -n5 '-n4 --ntasks-per-node=2' '-N2 -c3' '-w node[1-2]' --mincpus=3 -G3 \
		'-N2 --gpus-per-node=2 --cpus-per-gpu=2' '-n3 --gpus-per-task=1 --mem-per-gpu=2000' \
		'--gres=gpu:2 --ntasks-per-gpu=2' '-n4 --ntasks-per-gpu=2' --exclusive '-p whole' \
		'-p lean --mem=1500' '-p lean --mem-per-cpu=1000' '-p lean -G2' '-N2 --mem=0' \
		'-N1 --ntasks-per-socket=1 -n2' '-C [fast*2]' '--prefer=[fast*2]' \
		'-n4 --ntasks-per-node=4 '{--spread-job,-G4,'-G2 --gpus-per-node=1'} \
		{--ntasks-per-node=2,'--gres=gpu:2 --ntasks-per-gpu=2'}' --spread-job' \
		'-n1 -G2 --gpus-per-node=1' '-B 4:1:1 -c2' '-w node1 --sockets-per-node=4 -c2' \
		'-n1 --gres=gpu:2 --gres-flags=enforce-binding')
	mapfile -t given < <(alice ./compare.sh slurm <<<"$cases")
	assert_equal "${#given[@]}" "$(wc -l <<<"$cases")"
	# Slurm 24.11 grants a few of them nothing.
	assert test "$(printf '%s\n' "${given[@]}" | grep -c ': 0 ')" -le 4
	column=0
	for key in nodes cpus gpus memory_mb; do
		limits "\"$key\": 0"
		mapfile -t counted < <(jail ./compare.sh sjail <<<"$cases")
		for i in "${!given[@]}"; do
			read -ra real <<<"${given[i]##*:}"
			((counted[i] >= real[column])) || fail "${given[i]}: sjail counts ${counted[i]} $key"
		done
		column=$((column + 1))
	done
}

@test "queued jobs: arrays, components, requeues and other jails count; other projects do not" {
	alice sbatch --quiet --hold --wrap true
	CWD=/ alice mkdir "$PROJECT-other"
	CWD=$PROJECT-other jail sbatch --quiet --hold --wrap true
	ended=$(jail sbatch --parsable --wrap true)
	wait_job "$ended"
	jail sbatch --quiet --hold --wrap true
	limits '"queued_jobs": 4'
	assert_verdicts "$ended" <<-'EOF'
		held -a 1-4 => refused: it would add 4 to the queue, and 3 of 4 places are left
		held -A nowhere 2>&1 | grep -c Invalid => 1
		srun -A nowhere true 2>&1 | grep -c Invalid => 1
		srun echo ran => ran
		job=$(held -a 1-2) =>
		held : -n1 => refused: it would add 2 to the queue, and 1 of 4
		held =>
		srun true => refused: 0 of 4 places are left
		scontrol requeue $1 => refused: 0 of 4 places are left
		scancel ${job}_1; scontrol requeuehold $1 =>
		held => refused: 0 of 4 places are left
	EOF
}

@test "concurrent submissions, from two jails and from jobs in both entry modes, share the places" {
	flood='until [[ -e go ]]; do sleep 0.1; done
		for i in {1..6}; do sbatch -QH -J flood --wrap true 2>>refusals & done; wait; touch "done.$0"'
	for entry in spank launcher; do
		ENTRY=$entry limits '"queued_jobs": 9'
		put "$entry.sh" <<<"#!/bin/bash
			touch ready.$entry; bash -c '$flood' $entry; sleep 3000"
		jail sbatch --quiet "$entry.sh"
		spawn login alice sjail -q bash -c "$flood" "login-$entry"
	done
	wait_for alice test -e ready.spank -a -e ready.launcher
	alice touch go
	wait_for alice_sh 'ls done.{,login-}{spank,launcher}'
	assert_equal "$(queued)" 9
	assert_equal "$(alice grep -c '0 of 9 places are left' refusals)" 17
}

# Leaves the last minutes of a UTC day, in which a budget would start again under the test.
within_one_day() {
	(($(date +%s) % 86400 < 86400 - 55)) || wait_for eval '(($(date +%s) % 86400 < 3600))'
}

@test "CPU-hours and GPU-hours: what is queued counts in full, and what is not used comes back" {
	within_one_day
	limits '"cpu_hours_per_day": 4, "gpu_hours_per_day": 1'
	assert_verdicts <<-'EOF'
		held => refused: it has no time limit, and slurm.limits counts its hours
		held -c4 -t61 => refused: it could use 4.07 CPU-hours, and 4.00 of today's 4 are left
		job=$(held -p short -a 1-3 -c2) =>
		held -t61 => refused: 1.02 CPU-hours, and 1.00 of today's 4 are left
		scontrol update JobId=$job TimeLimit=41 => refused: 1.10 CPU-hours, and 1.00 of
		scontrol update JobId=$job TimeLimit=10 =>
		held -t181 => refused: 3.00 of today's 4
		scancel $job; held -t241 => refused: 4.00 of today's 4
		held -t240 -A nowhere 2>&1 | grep -c Invalid => 1
		srun -t240 -A nowhere true 2>&1 | grep -c Invalid => 1
		srun -t240 echo ran => ran
		job=$(held -t20 --gres=gpu:2) =>
		held -t21 -G1 => refused: 0.35 GPU-hours, and 0.33 of today's 1 are left
		held -t11 --exclusive => refused: 0.37 GPU-hours
		held -t60 =>
	EOF
}

@test "a requeue is a new run, for which there must be hours" {
	within_one_day
	limits '"cpu_hours_per_day": 3'
	job=$(jail sbatch --parsable -t 100 --wrap true)
	wait_job "$job"
	assert_verdicts "$job" <<-'EOF'
		job=$(held -t90) =>
		scontrol requeue $1 => refused: it could use 1.67 CPU-hours, and 1.
		scancel $job; scontrol requeuehold $1 =>
		held -t90 => refused: it could use 1.50 CPU-hours
	EOF
	jail scancel "$job"
	limits '"time_minutes": 10'
	assert_verdicts "$job" <<<'scontrol requeue $1 => refused: it could run for 100 minutes'
}

@test "requests: the project's jails share a rate, which loops and lists of ids count against" {
	limits '"requests_per_minute": 0'
	assert_verdicts <<<'squeue => refused: 0 of this minute'
	limits '"requests_per_minute": 6'
	assert_verdicts <<-'EOF'
		scancel {901..910} => refused: it counts as 9, and 5 of this minute's 6 requests are left
		for i in {1..8}; do sinfo -h -o served 2>&1 & done | grep -c served => 5
	EOF
	run jail squeue
	assert_status 1
	assert_contains "0 of this minute's 6 requests are left (slurm.limits.requests_per_minute)"
	assert_matches 'fix: try again in [0-9]+ seconds'

	new_project loop
	limits '"requests_per_minute": 2'
	run jail sinfo -h -i 1 -p main -o served
	assert_status 1
	assert_equal "$(grep -c served <<<"$output")" 2
}

@test "a site's limits cap the user's" {
	site_policy <<<'{ "enforce": { "slurm": { "limits": { "cpus": 2, "partitions": ["short"] } } } }'
	assert_verdicts <<-'EOF'
		held -c3 => refused: slurm.limits.cpus allows 2
		held -p main => refused: allows only short
	EOF
	limits '"cpus": 1'
	assert_verdicts <<<'held -c2 => refused: slurm.limits.cpus allows 1'
	for wish in '"cpus": 4' '"partitions": ["main"]'; do
		limits "$wish"
		run jail sbatch --hold -c3 -p main --wrap true
		assert_failure
		assert_contains slurm.limits
	done
}

@test "a damaged book stops submissions and says how to go on" {
	limits '"queued_jobs": 1'
	jail sbatch --quiet --hold --wrap true
	book=$(state_dir)/budget/book.json
	truncate --size=30 "$book"
	assert_verdicts <<<'held => refused: book.json: the JSON text is cut short'
	rm "$book"
	assert_verdicts <<<'held => refused: 0 of 1 places are left'
}

# Last: it changes the cluster.
@test "once Slurm has forgotten a job, accounting says what it used; without that it counts in full" {
	within_one_day
	limits '"cpu_hours_per_day": 1'
	job=$(jail sbatch --parsable -t 50 --wrap true)
	# A short job's directory reaches the database some seconds after its end.
	wait_for root_sh 'sacct -aXP -o jobid,state,workdir | grep "^$1|COMPLETED|/"' "$job"
	# Slurm itself would forget it only after a minute.
	cluster stop slurmctld
	root_sh 'rm /var/spool/slurmctld/job_state*'
	cluster conf MinJobAge=2
	wait_for eval "(($(date +%s) + 1 < \$(date +%s)))"
	run jail sbatch --hold -t 61 --wrap true
	assert_matches '(1\.00|0\.9[0-9]) of today'
	cluster stop slurmdbd
	assert_verdicts <<<"held -t11 => refused: 0.16 of today's 1 are left"
}
