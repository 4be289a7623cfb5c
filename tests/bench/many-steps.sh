#!/bin/bash
# $STEPS steps of one job run at once, each with `srun -o`, under a limit of 1,024 open files. It
# fails unless every log is whole.
set -euo pipefail

tests=$(cd "${0%/*}/.." && pwd)
name=bench-many-steps-$$
STEPS=${STEPS:-500}

cluster() { "$tests/cluster/cluster" --name "$name" "$@"; }
alice() { cluster run login alice bash -c "mkdir -p project && cd project || exit; $1"; }

trap 'cluster down' EXIT
# With linuxproc, each slurmstepd would read all of /proc again and again.
cluster up --owner $$ --proctrack cgroup
alice 'cat >job.sh' <<'END'
#!/bin/bash
ulimit -n 1024
exec 9>gate
flock 9
for n in $(seq "$1"); do
	srun --overlap -o "out-$n" sh -c 'echo up; flock --shared gate seq 1000' 9>&- &
	until [[ -s out-$n ]]; do
		kill -0 $! || exit
		sleep 0.05
	done
done
echo "$(jobs -r | wc -l) steps run at once"
flock --unlock 9
wait
whole=0
for n in $(seq "$1"); do
	cmp "out-$n" <(echo up; seq 1000) && ((++whole))
done
echo "$whole of $1 logs are whole"
((whole == $1))
END
alice "sjail -q sbatch --quiet --wait -w node1 --mem=0 -o log job.sh $STEPS; status=\$?; cat log; exit \$status"
