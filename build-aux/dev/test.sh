# shellcheck shell=bash disable=SC2154 # $build is set by ./dev
# Running the unit and end-to-end tests, and counting the results.

# Runs `make check`, and adds cmocka's own counts to $passed and $failed.
run_unit_tests() {
	local log=$build/check.log result status=0 ok=0 bad=0 count

	mkdir -p "$build/tests/unit"
	find "$build/tests" -name '*.trs' -delete
	ASAN_OPTIONS=detect_leaks=1:handle_segv=1 make_in "$build" check &>"$log" || status=$?
	while read -r result; do
		count=$(grep -ac '^\[ *OK \]' "${result%.trs}.log") || true
		if grep -qx ':global-test-result: PASS' "$result"; then
			ok=$((ok + (count ? count : 1)))
		else
			ok=$((ok + count)) bad=$((bad + 1))
			grep -avE '^\[ *(RUN|OK) *\]' "${result%.trs}.log" | tail -n 40
		fi
	done < <(find "$build/tests" -name '*.trs')
	if ((bad == 0 && (status != 0 || ok == 0))); then
		tail -n 40 "$log"
		bad=1
	fi
	echo "unit tests: $ok passed, $bad failed"
	passed=$((passed + ok)) failed=$((failed + bad))
}

run_e2e_tests() {
	local logs ok bad

	mkdir -p "$build/test-logs"
	logs=$(mktemp -d "$build/test-logs/run.XXXXXX")
	with_cluster build-aux/dev/run-bats.sh "$logs" "$jobs" "$filter" "$@" || failed=$((failed + 1))
	while read -r ok bad; do
		passed=$((passed + ok)) failed=$((failed + bad))
	done < <(cat "$logs"/*.count)
	mv -f "$logs"/*.tap "$build/test-logs"
	rm -rf "$logs"
}

# Our libraries are loaded by other programs, which lack the sanitizers' runtime, so they come from
# the plain build.
stage_sanitized() {
	local plain=$build
	local flags="-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"

	stage_build
	build=$build/sanitize
	mkdir -p "$build"
	gcc -c -fPIC -o "$build/sanitizer-options.o" build-aux/dev/sanitizer-options.c
	stage_build CFLAGS="$flags" LDFLAGS="-Wl,$build/sanitizer-options.o"
	(cd "$plain" && find stage -name '*.so' -exec cp --remove-destination {} "$build"/{} \;)
}

has_tools_for() {
	local area

	for area in $(tools_used_by "$1"); do
		[[ -e $(tool_directory "$area")/.complete ]] || return
	done
}

# Debian has no micromamba. CI never gets here without one: `./dev deps` has failed before.
leave_out_conda_tests() {
	local file kept=()

	for file in "${files[@]}"; do
		if has_tools_for "$file"; then kept+=("$file"); else left_out+=("$file"); fi
	done
	files=("${kept[@]}")
}

dev_test() {
	local filter='' jobs=$((2 * $(nproc))) sanitize='' unit='' files=() left_out=()

	while (($#)); do
		case $1 in
		-f | --filter) filter=${2:?$1 needs a value} && shift ;;
		-j | --jobs) jobs=${2:?$1 needs a value} && shift ;;
		--sanitize) sanitize=1 ;;
		unit) unit=1 ;;
		-*) die "unknown option '$1'" "see ./dev --help" ;;
		*)
			if [[ -f $1 ]]; then files+=("$1"); else files+=("tests/e2e/${1%.bats}.bats"); fi
			[[ -f ${files[-1]} ]] || die "no test file '$1'" "name a file in tests/e2e, or 'unit'"
			;;
		esac
		shift
	done
	[[ $jobs =~ ^[1-9][0-9]*$ ]] || die "--jobs takes a number"

	# shellcheck disable=SC2046 # names of areas
	install_packages $(areas apt | grep -vxE 'bench|debian|fuzz|lint|vm')
	if [[ ! $unit ]] && ((${#files[@]} == 0)); then
		files=(tests/e2e/*.bats)
		[[ $filter ]] || unit=1
		command -v micromamba >/dev/null || leave_out_conda_tests
	fi
	# shellcheck disable=SC2046
	install_tools $(tools_used_by "${files[@]}")
	if [[ $sanitize ]]; then stage_sanitized; else stage_build; fi

	[[ ! $unit ]] || run_unit_tests
	((${#files[@]} == 0)) || run_e2e_tests "${files[@]}"
	((${#left_out[@]} == 0)) ||
		say "not run, as they need programs from conda-forge and micromamba is not on PATH:" \
			"${left_out[*]}"
	summary
}
