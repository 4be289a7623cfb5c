# shellcheck shell=bash
# Running tests and benchmarks on one of Debian's kernels, in a virtual machine.

# The files that run in the guest alone: they need its file server, or set its sysctls.
VM_TESTS=(tests/vm/*.bats)

# in_guest COMMAND...: for the kernel and options of dev_vm.
in_guest() {
	local area

	for area in $(tools_used_by "${files[@]}"); do
		install_tools "$area"
		options+=(--tool "$area")
	done
	stage_build
	with_cluster tests/vm/vm "${options[@]}" "$kernel" "$@"
}

vm_test() {
	local filter='' file path

	[[ ${1-} != @(-f|--filter) ]] || { filter=${2:?$1 needs a value} && shift 2; }
	for file; do
		for path in "$file" tests/{vm,e2e}/"${file%.bats}.bats"; do
			[[ ! -f $path ]] || break
		done
		[[ -f $path ]] || die "no test file '$file'" "name one in tests/vm or tests/e2e"
		files+=("$path")
	done
	(($#)) || files=("${VM_TESTS[@]}")
	in_guest tests/vm/run-tests "$filter" "${files[@]}"
}

dev_vm() {
	local options=() files=() kernel

	while [[ ${1-} == --* ]]; do
		options+=("$1" "${2:?$1 needs a value}")
		shift 2
	done
	kernel=${1-}
	[[ $kernel ]] || die "vm takes a kernel" "for example: ./dev vm 6.1"
	install_packages build base vm
	case ${2:-test} in
	test) vm_test "${@:3}" ;;
	run) in_guest "${@:3}" ;;
	*) die "unknown command '$2'" "see ./dev --help" ;;
	esac
}
