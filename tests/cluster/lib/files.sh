# shellcheck shell=bash disable=SC2154 # $here is set by the main script
# The files that all hosts share: /home, /scratch, /opt and the common part of /etc.

ALICE=4201 BOB=4202 LAB=4200

# Copies the build, so that it is root's, a test may damage it, and a rebuild does not disturb it.
copy_build() {
	local build=${SJAIL_BUILD:-$here/../../build} opt=$CLUSTER_DIR/shared/opt

	mkdir -p "$opt/sjail/bin" "$opt/probes/bin"
	[[ ! -d $build/stage/opt/sjail ]] ||
		cp -R --remove-destination "$build/stage/opt/sjail/." "$opt/sjail"
	[[ ! -d $build/probes ]] || cp -R --remove-destination "$build/probes/." "$opt/probes/bin"
	chmod -R go+rX "$opt/sjail" "$opt/probes"
}

# Writes passwd, group and shadow to directory $1: the machine's system accounts, and our own.
write_accounts() {
	local system='($3 < 1000 || $3 >= 60000) && $1 !~ /^(alice|bob|lab)$/'

	awk -F: "$system" /etc/passwd >"$1/passwd"
	awk -F: -v OFS=: "$system"' { $4 = ""; print }' /etc/group >"$1/group"
	cat >>"$1/passwd" <<-END
		alice:x:$ALICE:$ALICE:Alice:/home/alice:/bin/bash
		bob:x:$BOB:$BOB:Bob:/home/bob:/bin/bash
	END
	cat >>"$1/group" <<-END
		lab:x:$LAB:alice,bob
		alice:x:$ALICE:
		bob:x:$BOB:
	END
	awk -F: '{ print $1 ":*:19000::::::" }' "$1/passwd" >"$1/shadow"
	chmod 600 "$1/shadow"
}

write_shared_files() {
	local shared=$CLUSTER_DIR/shared etc=$CLUSTER_DIR/etc list

	mkdir -p "$shared"/{home,scratch,task-log,opt/tests,opt/tools} "$etc"/{munge,profile.d}
	install -d -m 750 -o $ALICE -g $ALICE "$shared"/{home,scratch}/alice
	install -d -m 750 -o $BOB -g $BOB "$shared"/{home,scratch}/bob
	install -d -m 2770 -g $LAB "$shared/scratch/lab"
	chmod 1777 "$shared/task-log"
	if [[ $nfs ]]; then
		chmod 700 "$shared"/home/*
		install -d -m 1777 "$shared"/sw/{a,b,c}
	fi
	copy_build

	# `./dev` links each installed set of tools from the build directory.
	for list in "${SJAIL_BUILD:-$here/../../build}"/tools/*; do
		[[ ! -d $list ]] || readlink -f "$list" >"$CLUSTER_DIR/tool.${list##*/}"
	done

	cp -R "$here/etc/." "$etc"
	chmod -R go+rX "$etc"
	write_accounts "$etc"
	echo "export PATH=$CLUSTER_PATH" >"$etc/profile.d/00-path.sh"
	(umask 077 && head -c 128 /dev/urandom >"$etc/munge/munge.key")
	chown -R munge: "$etc/munge"
	chmod 700 "$etc/munge"
}
