#!/usr/bin/env bats
# Slurm inside the jail against plain Slurm, at a site with cgroups, prologs and its own plugin.

load lib/cluster
load differential/report

setup_file() {
	local host inside=/opt/tests/e2e/differential memory=100

	# Under AddressSanitizer, sjail's own processes take more than that.
	[[ $SJAIL_BUILD != */sanitize ]] || memory=600
	cluster_for_cases --proctrack cgroup --conf DefMemPerCPU=$memory \
		--conf TaskPlugin=task/cgroup,task/affinity --conf LaunchParameters=use_interactive_step \
		--conf TaskProlog=$inside/site-task-prolog --conf SrunProlog=$inside/site-srun-script \
		--conf SrunEpilog=$inside/site-srun-script
	cc -shared -fPIC -o "$BATS_FILE_TMPDIR/site.so" "$CASES/site-plugin.c"
	for host in login node1 node2; do
		put_on $host root /usr/local/lib/site.so <"$BATS_FILE_TMPDIR/site.so"
		put_on $host root /etc/slurm/plugstack.conf.d/site.conf \
			<<<"required /usr/local/lib/site.so"
	done
	site_policy <<<'{ "slurm": { "options": ["flavour=", "fast"] } }'
	run_cases signals site-intended site
}

@test "signals, terminals and requeues are alike" { assert_cases_agree signals; }
@test "GPUs, binding, scratch, prologs and the site's options are alike" { assert_cases_agree site; }
@test "the intended differences are as stated" { assert_cases_agree site-intended; }
@test "no node was drained" { assert_no_drained_nodes; }
