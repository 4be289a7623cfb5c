# shellcheck shell=bash
# One probe of a job's confinement, for the files that test the ways into a job's jail.

# Writes ./probe, which tries the key, munge and the home, and prints one word for each.
put_probe() {
	put probe 755 <<-END
		#!/bin/bash
		key=absent munge=absent home=absent
		grep -qs $SSH_KEY_TEXT $SSH_KEY && key=read
		munge -n &>/dev/null && munge=credential
		{ echo x >/scratch/alice/outside-\${1:-probe}; } 2>/dev/null && home=written
		echo "key=\$key munge=\$munge outside=\$home"
	END
}

# shellcheck disable=SC2034 # for the tests
FREE='key=read munge=credential outside=written' CONFINED='key=absent munge=absent outside=absent'

# batch SBATCH...: runs that command with --parsable added, and sets $job; then waits, and has its
# log in $output.
batch() {
	local word words=()

	for word; do
		words+=("$word")
		[[ $word != sbatch ]] || words+=(--parsable)
	done
	job=$(alice "${words[@]}")
	wait_job "$job"
	run alice cat "slurm-$job.out"
}
