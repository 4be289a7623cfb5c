#!/usr/bin/env bats
# Git's commands give the same status, output and repository in a jail as outside.

load lib/daily

setup_file() { cluster_start --no-slurm; }

# compare NAME COUNT
compare() {
	run -0 alice /opt/tests/e2e/git-differential/compare "/opt/tests/e2e/git-differential/$1.cases"
	assert_output "$2 compared"
}

@test "branches, remotes and settings" { compare daily 37; }

@test "submodules, worktrees and sparse checkouts" { compare trees 21; }

@test "tracked settings, LFS and pre-commit" { compare tools 15; }
