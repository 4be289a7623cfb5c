# shellcheck shell=bash disable=SC2154 # $top and $build are set by ./dev
# Fuzzing. tests/fuzz/NAME.c is a target; NAME.dict and corpus/NAME/ beside it are optional.

# run_fuzzer DIR NAME SECONDS. The corpus grows in DIR, where a failing input is left too.
run_fuzzer() {
	local dir=$1 name=$2 source=$top/tests/fuzz args

	mkdir -p "$dir/corpus/$name"
	args=(-max_total_time="$3" -timeout=60 -artifact_prefix="$dir/$name-" "$dir/corpus/$name")
	[[ ! -e $source/$name.dict ]] || args+=(-dict="$source/$name.dict")
	[[ ! -d $source/corpus/$name ]] || args+=("$source/corpus/$name")
	env -i -C "$dir" PATH=/usr/bin:/bin "fuzzers/$name" "${args[@]}" &>"$dir/$name.log" && return
	tail -n 60 "$dir/$name.log"
	return 1
}

dev_fuzz() {
	local seconds=${1:-10} names=("${@:2}") dir=$build/fuzz name status
	local flags="-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"

	[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "'$seconds' is not a number of seconds"
	if ((${#names[@]} == 0)); then
		names=(tests/fuzz/*.c)
		names=("${names[@]##*/}")
		names=("${names[@]%.c}")
	fi
	for name in "${names[@]}"; do
		[[ -f tests/fuzz/$name.c ]] || die "no fuzzer tests/fuzz/$name.c"
	done
	install_packages build fuzz
	configure_in "$dir" CC="$(cached clang)" CFLAGS="$flags" CPPFLAGS=-D_FORTIFY_SOURCE=0
	make_in "$dir" Makefile config.h
	make_in "$dir" -f Makefile -f "$top/build-aux/dev/dev.mk" "${names[@]/#/fuzzers/}"
	for name in "${names[@]}"; do
		status=0
		run_fuzzer "$dir" "$name" "$seconds" || status=$?
		tally "$name ($(grep -ao '^Done [0-9]* runs' "$dir/$name.log" | cut -c6-))" $status
	done
	summary
}
