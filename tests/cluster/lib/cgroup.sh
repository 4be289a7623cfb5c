# shellcheck shell=bash disable=SC2154 # the options are set by parse_options
# A cgroup subtree for each node, which is all of /sys/fs/cgroup that the node has,
# so Slurm sees, and can change, nothing else.

V1_CONTROLLERS=(freezer devices memory cpuset cpuacct)

cgroup_version() {
	if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then echo 2; else echo 1; fi
}

# Makes cgroup $1 for node $2, and records it first, so that even a killed run can be cleared away.
make_cgroup() {
	local file

	echo "$1" >>"$CLUSTER_DIR/$2/cgroups"
	mkdir "$1"
	for file in cpuset.cpus cpuset.mems; do
		[[ ! -e $1/tasks || ! -e $1/$file ]] || cat "$1/../$file" >"$1/$file"
	done
}

cgroups_create() {
	local node name controller own

	for node in "${NODES[@]}"; do
		mkdir -p "$CLUSTER_DIR/$node"
		name=sjail-cluster-${CLUSTER_DIR##*/}-$node
		if (($(cgroup_version) == 2)); then
			# Our own cgroup holds processes, so it cannot pass controllers on.
			make_cgroup "/sys/fs/cgroup/$name" "$node"
			continue
		fi
		for controller in "${V1_CONTROLLERS[@]}"; do
			own=$(sed -En "s/^[0-9]+:(.*,)?$controller(,[^:]*)?://p" /proc/self/cgroup)
			make_cgroup "/sys/fs/cgroup/$controller${own%/}/$name" "$node"
		done
	done
}

# Mounts node $1's subtrees in the root directory that is being built.
cgroups_mount() {
	local list=$CLUSTER_DIR/$1/cgroups group controller

	[[ -e $list ]] || return 0
	if (($(cgroup_version) == 2)); then
		read -r group <"$list"
		mkdir "$group"/{init.scope,system.slice}
		mount --bind "$group" sys/fs/cgroup
		# A finished slurmstepd moves to the root cgroup, which only the real root allows.
		mount --bind "$group/init.scope/cgroup.procs" sys/fs/cgroup/cgroup.procs
		return
	fi
	mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
	while read -r group; do
		controller=${group#/sys/fs/cgroup/}
		mount --bind --mkdir "$group" "sys/fs/cgroup/${controller%%/*}"
	done <"$list"
}

# With cgroup v2, only leaves may hold processes: lays out each node's subtree as systemd would.
cgroups_delegate() {
	local list group pids pid controller

	(($(cgroup_version) == 2)) || return 0
	for list in "$CLUSTER_DIR"/*/cgroups; do
		[[ -e $list ]] || continue
		group=$(<"$list")
		echo "$group/init.scope" >"$list"
		mapfile -t pids <"$group/cgroup.procs"
		for pid in "${pids[@]}"; do
			echo "$pid" >"$group/init.scope/cgroup.procs"
		done
		for controller in $(<"$group/cgroup.controllers"); do
			echo "+$controller" >"$group/cgroup.subtree_control"
			echo "+$controller" >"$group/system.slice/cgroup.subtree_control"
		done
	done
}

remove_cgroup_tree() {
	local state

	[[ -d $1 ]] || return 0
	# A frozen process does not die, even of SIGKILL.
	find "$1" -name freezer.state | while read -r state; do echo THAWED >"$state"; done
	find "$1" -depth -type d -delete 2>/dev/null
}

cgroups_remove() {
	local list group

	for list in "$1"/*/cgroups; do
		[[ -e $list ]] || continue
		while read -r group; do
			await "$group to empty" remove_cgroup_tree "${group%/init.scope}"
		done <"$list"
	done
}
