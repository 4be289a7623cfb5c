#!/usr/bin/env bats
# What sjail says of a failed job whose log is missing.

load lib/daily

setup_file() { cluster_start; }

@test "a script that exits 125 and moves its log is not said to have failed to start" {
	run -125 jail sbatch --wait -o log --wrap 'echo ran; mv log kept; exit 125'
	refute_contains sjail:
	run -0 jail sh -c 'squeue; sacct'
	refute_contains sjail:
	refute alice test -e log
	assert_equal "$(alice cat kept)" ran
	run -0 alice sjail --log --event end
	refute_contains "did not run"
}
