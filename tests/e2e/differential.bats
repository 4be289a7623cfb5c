#!/usr/bin/env bats
# Slurm inside the jail against plain Slurm, under proctrack/linuxproc.

load lib/cluster
load differential/report

setup_file() {
	cluster_for_cases --conf DefMemPerCPU=10
	run_cases timers signals intended clients directives files options queries salloc sbatch srun
}

@test "command lines and variables parse alike" { assert_cases_agree options; }
@test "scripts and their directives parse alike" { assert_cases_agree directives; }
@test "batch jobs run alike" { assert_cases_agree sbatch; }
@test "batch jobs' files are alike" { assert_cases_agree files; }
@test "srun behaves alike" { assert_cases_agree srun; }
@test "salloc and steps behave alike" { assert_cases_agree salloc; }
@test "signals, terminals and requeues are alike" { assert_cases_agree signals; }
@test "time limits and their warnings are alike" { assert_cases_agree timers; }
@test "queries and control commands answer alike" { assert_cases_agree queries; }
@test "real clients' command lines work alike" { assert_cases_agree clients; }
@test "the intended differences are as stated" { assert_cases_agree intended; }
@test "no node was drained" { assert_no_drained_nodes; }

@test "the manual lists exactly the intended differences" {
	assert_equal "$(sed -n 's/^### //p' "$SOURCE_DIR/docs/slurm-differences.md" | sort)" \
		"$(sed -n 's/^== //p' "$CASES"/*intended.cases | sort)"
}

@test "a test reports on each file of cases" {
	local file

	for file in "$CASES"/*.cases; do
		file=${file##*/}
		assert grep -q "assert_cases_agree ${file%.cases};" "$BATS_TEST_DIRNAME"/differential*.bats
	done
}
