#!/bin/bash
# every-query.sh ID...: asks about all jobs, and about these, in every way that Slurm's clients have.
# Each answer follows a line "== COMMAND", in which IDS stands for the ids.
ids=$(IFS=,; echo "$*")

ask() {
	echo "== $1"
	eval "${1//IDS/$ids}" 2>&1
}

while read -r command; do
	ask "$command" </dev/null
done <<'END'
squeue
squeue -l -t all
squeue -h -r -o '%i %j'
squeue -o %all
squeue -o $'\n%i\n%j|%Z\n'
squeue -O jobid:.9,name:3,workdir:0,stdout:0
squeue --start
squeue -v
squeue -s
squeue -s -o '%i %j'
squeue --json
squeue --me
squeue -u alice,bob
squeue -A physics,biology -p main -P -S -i
squeue -n mine,hidden-bob,hidden-plain,hidden-other
squeue -w node1,node2
squeue -M all
squeue -M testcluster --federation
squeue -j IDS
squeue -s -j IDS
SQUEUE_USERS=bob,alice SQUEUE_FORMAT='%i %j' squeue
SQUEUE_FORMAT2=jobid,name squeue
scontrol show job
scontrol -o -d -a show jobs
scontrol show step
sprio -l
sprio -u alice,bob
sprio -o $'%Y\n%i: %u'
SPRIO_FORMAT='%u %i' sprio -h
tr , ' ' <<<IDS | xargs -n1 sprio -j
sacct -a
sacct -a -P -o ALL
sacct -a -D -X -S 2020-01-01 -M all
sacct -u alice,bob --state=RUNNING
sacct -a --name=mine,hidden-bob,hidden-plain,hidden-other
sacct -j IDS
sacct -a --json
END
