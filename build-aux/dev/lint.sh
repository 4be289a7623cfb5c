# shellcheck shell=bash disable=SC2154 # $top and $build are set by ./dev
# The linters. Each is given its files on stdin.

project_files() {
	[[ -e .git ]] || die "lint needs a git checkout to find the files" "name the files to lint"
	git -c safe.directory="$top" ls-files --cached --others --exclude-standard
}

# Prints the language of file $1, judged by its name or its first line.
language_of() {
	local first=''

	case $1 in
	tests/fuzz/corpus/* | tests/formats/v[0-9]*/*) ;;
	*.[ch]) echo c ;;
	*.sh | *.bash | *.bats) echo shell ;;
	*.py) echo python ;;
	*)
		read -r -n 80 first <"$1" || true
		case $first in
		'#!'*python*) echo python ;;
		'#!'*sh | '#!'*'sh '*) echo shell ;;
		esac
		;;
	esac
}

lint_clang-format() {
	xargs -r -d '\n' clang-format --dry-run --Werror
}

# Headers are checked through the files that include them. The MPI probes need mpicc's flags.
lint_clang-tidy() {
	local flags

	configure_default
	make_in "$build" config.h
	flags=$(make_in "$build" -f Makefile -f "$top/build-aux/dev/dev.mk" print-compile-flags)
	sed -e '/\.c$/!d' -e '/\/mpi-[^/]*$/d' | xargs -r -d '\n' -n 1 -P "$(nproc)" sh -c "
		case \$0 in tests/probes/*) set -- -D_GNU_SOURCE= ;; *) set -- $flags ;; esac
		said=\$(clang-tidy --quiet \"\$0\" -- -std=gnu11 \"\$@\" 2>&1) ||
			{ printf '%s\n' \"\$said\"; exit 1; }"
}

lint_shellcheck() {
	xargs -r -d '\n' -n 4 -P "$(nproc)" shellcheck --format=gcc
}

lint_flake8() {
	xargs -r -d '\n' flake8
}

dev_lint() {
	local file files=("$@") linter status
	local -A by_language=()

	install_packages build base lint
	(($#)) || mapfile -t files < <(project_files)
	for file in "${files[@]}"; do
		if [[ -f $file ]]; then
			by_language[.$(language_of "$file")]+=$file$'\n'
		elif (($#)); then
			die "no file '$file'" "name files from the top of the source tree"
		fi
	done
	for linter in clang-format.c shellcheck.shell flake8.python clang-tidy.c; do
		[[ ${by_language[.${linter#*.}]-} ]] || continue
		status=0
		printf %s "${by_language[.${linter#*.}]}" | "lint_${linter%.*}" || status=$?
		tally "${linter%.*}" $status
	done
	if (($# == 0)); then
		status=0
		build-aux/dev/reading-order.py --check || status=$?
		tally "the auditor's reading order" $status
		status=0
		build-aux/dev/check-links.py || status=$?
		tally "the manual's links" $status
	fi
	summary
}
