# shellcheck shell=bash
# For the tests of where state lives. Projects are in /scratch/alice.

export PROJECTS=/scratch/alice
MOVED=/scratch/alice/.sjail

jail() { alice sjail -q "$@"; }

# Each test begins with no state at all.
setup() {
	root rm -rf /home/alice/.local/state/sjail "$MOVED"
	test_setup
}

# Writes the line of config that the latest `run` advised.
# shellcheck disable=SC2154 # run sets it
follow_advice() {
	assert_matches 'put ("state_dir": "[^"]*") in /home/alice/.config/sjail/config.json'
	user_config <<<"{ ${BASH_REMATCH[1]} }"
}

# A batch job and its step run, and see neither the state nor the key.
# shellcheck disable=SC2016 # the job expands it
assert_jobs_work() {
	alice test -e "$SSH_KEY"
	jail "$@" sbatch -Q --wait -o works.out \
		--wrap "srun sh -c 'echo jailed \$SJAIL; ls $MOVED/projects $SSH_KEY 2>/dev/null; true'"
	assert_equal "$(alice cat works.out)" 'jailed 1'
	alice test -d "$MOVED/projects"
}
