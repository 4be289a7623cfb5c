# shellcheck shell=bash disable=SC2154 # $build is set by ./dev
# Installing what tests/deps lists: AREA.apt on the machine, AREA.conda and AREA.npm in a cache.

TOOL_CACHE=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/sjail-dev
# PACKAGE, or PACKAGE:UNIT
SERVICES=(mariadb-server:mariadb munge openssh-server:ssh slurmctld slurmd slurmdbd squid)

# Prints the areas that have a list of one of the kinds given.
areas() {
	local kind list

	for kind; do
		for list in tests/deps/*."$kind"; do
			[[ ! -e $list ]] || basename "$list" ".$kind"
		done
	done | sort -u
}

# Prints the packages in those of the lists given that exist.
read_lists() {
	local list

	for list; do
		[[ ! -e $list ]] || sed -e 's/#.*//' -e 's/[[:space:]]//g' -e '/^$/d' "$list"
	done | sort -u
}

installed_packages() {
	dpkg-query --show --showformat '${db:Status-Abbrev}${Package},${Provides}\n' |
		sed -n 's/^[ih]i //p' | tr , '\n' | awk 'NF { print $1 }' | sort -u
}

# Debian starts a daemon when it installs it. The test cluster runs its own.
disable_new_services() {
	local package

	[[ -d /run/systemd/system ]] || return 0
	for package in "${SERVICES[@]}"; do
		[[ " $* " == *" ${package%:*} "* ]] || continue
		say "disabling the new service ${package#*:}, which the tests do not use"
		as_root systemctl disable --quiet --now "${package#*:}"
	done
}

install_packages() {
	local lists=("${@/#/tests/deps/}") missing suite
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=900)

	command -v apt-get >/dev/null ||
		die "./dev installs packages with apt, which is not here" \
			"use Debian or Ubuntu; elsewhere, build with autoreconf -i, ./configure and make"
	suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	lists+=("${@/#/tests/deps/$suite/}")
	mapfile -t missing < <(comm -23 <(read_lists "${lists[@]/%/.apt}") <(installed_packages))
	((${#missing[@]})) || return 0
	say "will install with apt, as root: ${missing[*]}"
	mkdir -p "$build"
	as_root true
	# One unreachable source should not stop us if the others have the packages.
	as_root "${apt[@]}" update &>"$build/apt.log" || say "apt-get update failed; going on"
	quietly "$build/apt.log" as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
	disable_new_services "${missing[@]}"
}

# The cluster shows the machine's /usr but not /usr/local or a home, so only this Node counts.
has_node() {
	[[ $(/usr/bin/node --version 2>/dev/null) =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 20)) &&
		[[ -x /usr/bin/npm ]]
}

# tool_packages AREA conda|npm. The area "node" stands in for a missing Node.js.
tool_packages() {
	if [[ $1.$2 == node.conda ]]; then echo nodejs=20; else read_lists "tests/deps/$1.$2"; fi
}

# A set's directory is named after its contents, so checkouts can share the cache.
tool_directory() {
	local sum

	sum=$({ tool_packages "$1" conda && echo && tool_packages "$1" npm; } | cksum)
	echo "$TOOL_CACHE/$1-${sum%% *}"
}

install_tool_set() {
	local area=$1 dir=$2 conda npm

	mapfile -t conda < <(tool_packages "$area" conda)
	mapfile -t npm < <(tool_packages "$area" npm)
	rm -rf "$dir"
	if ((${#conda[@]})); then
		command -v micromamba >/dev/null ||
			die "micromamba is needed to install ${conda[*]}" \
				"put micromamba (one static program, from the Mamba project) on PATH"
		quietly "$dir.log" micromamba create --yes --override-channels --channel conda-forge \
			--prefix "$dir" --relocate-prefix "/opt/tools/$area" "${conda[@]}"
	fi
	if ((${#npm[@]})); then
		PATH=$build/tools/node/bin:/usr/bin:$PATH quietly "$dir.log" \
			npm install --global --no-audit --no-fund --prefix "$dir" "${npm[@]}"
	fi
	touch "$dir/.complete"
}

# Links each installed set from the build directory, where the cluster looks for them.
link_tools() {
	local area dir

	mkdir -p "$build/tools"
	for area in node $(areas conda npm); do
		dir=$(tool_directory "$area")
		if [[ -e $dir/.complete ]]; then
			ln -sfn "$dir" "$build/tools/$area"
		else
			rm -f "$build/tools/$area"
		fi
	done
}

install_tools() {
	local area dir wanted=("$@")

	(($# == 0)) || has_node || [[ $1 == node ]] || wanted=(node "$@")
	for area in "${wanted[@]}"; do
		dir=$(tool_directory "$area")
		[[ -e $dir/.complete ]] || say "will install in $dir:" \
			"$({ tool_packages "$area" conda && tool_packages "$area" npm; } | xargs)"
	done
	for area in "${wanted[@]}"; do
		dir=$(tool_directory "$area")
		mkdir -p "$TOOL_CACHE"
		[[ -e $dir/.complete ]] || (
			umask 022
			flock 9
			[[ -e $dir/.complete ]] || install_tool_set "$area" "$dir"
		) 9>"$dir.lock"
		link_tools
	done
}

# Prints the tool sets that the files given name as /opt/tools/AREA, or are named after.
tools_used_by() {
	local area

	for area in $(areas conda npm); do
		if [[ $* == */"$area"* ]] || grep -qs "/opt/tools/$area" "$@" </dev/null; then
			echo "$area"
		fi
	done
}

dev_deps() {
	local area wanted=("$@") tools=()

	(($#)) || mapfile -t wanted < <(areas apt conda npm)
	for area in "${wanted[@]}"; do
		compgen -G "tests/deps/$area.*" >/dev/null || die "tests/deps has no list for '$area'"
		[[ ! -e tests/deps/$area.conda && ! -e tests/deps/$area.npm ]] || tools+=("$area")
	done
	install_packages "${wanted[@]}"
	install_tools "${tools[@]}"
}
