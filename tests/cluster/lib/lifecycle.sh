# shellcheck shell=bash disable=SC2154 # the options are set by parse_options
# Bringing a cluster up and down. A cluster is running for as long as its directory is locked.

# Given a name, flock would create a file in place of a directory that has just gone.
is_running() {
	[[ -d $1 ]] && { ! flock --shared --nonblock 7; } 2>/dev/null 7<"$1"
}

remove_cluster() {
	cgroups_remove "$1"
	rm -rf --one-file-system "$1"
}

# Removes what clusters left whose keepers were killed. The caller holds the lock on $CLUSTERS.
sweep() {
	local dir

	for dir in "$CLUSTERS"/*; do
		[[ ! -d $dir ]] || is_running "$dir" || remove_cluster "$dir"
	done
}

cluster_list() {
	local dir

	for dir in "$CLUSTERS"/*; do
		! is_running "$dir" || echo "${dir##*/}"
	done
}

parse_options() {
	local name

	conf=() nodes=2
	slurm=1 clients=1 writable_usr='' spank=all proctrack=linuxproc cpus=4 owner=''
	munge_prefix='' configless='' node_homes=rw files='' nfs='' sssd='' database=''
	while (($#)); do
		case $1 in
		--no-slurm) slurm='' ;;
		--no-clients) slurm='' clients='' writable_usr=1 ;;
		--writable-usr) writable_usr=1 ;;
		--munge-prefix) munge_prefix=/usr/local ;;
		--configless) configless=1 ;;
		--sssd) sssd=1 ;;
		--spank | --proctrack | --nodes | --cpus | --owner | --conf | --node-homes | --files | \
			--nfs | --database)
			(($# > 1)) || die "$1 needs a value"
			name=${1#--}
			if [[ $name == conf ]]; then conf+=("$2"); else printf -v "${name/-/_}" %s "$2"; fi
			shift
			;;
		*) die "unknown option '$1'" "see ./dev cluster --help" ;;
		esac
		shift
	done
	[[ $proctrack =~ ^(linuxproc|cgroup)$ ]] || die "--proctrack takes linuxproc or cgroup"
	[[ $cpus =~ ^[1-9][0-9]*$ ]] || die "--cpus takes a number"
	[[ $owner =~ ^[0-9]*$ ]] || die "--owner takes a process id"
	[[ $node_homes =~ ^(rw|ro|absent)$ ]] || die "--node-homes takes ro or absent"
	[[ ! $files ]] || files=$(realpath -e "$files") || die "--files takes a directory"
	check_spank_hosts "$spank"
	[[ $nodes =~ ^[0-9]+$ && $nodes -ge 2 && $nodes -le 64 ]] || die "--nodes takes 2 to 64"
	mapfile -t NODES < <(seq -f node%g "$nodes")
	hosts=(login internet)
	[[ ! $slurm ]] || hosts+=("${NODES[@]}")
	[[ ! $nfs ]] || hosts+=(files)
}

# Creates the cluster's directory and leaves its lock on descriptor 8.
claim_directory() {
	mkdir -p "$CLUSTERS"
	chmod 700 "$CLUSTERS"
	{
		flock 9
		sweep
		mkdir "$CLUSTER_DIR" 2>/dev/null ||
			die "cluster '${CLUSTER_DIR##*/}' is already up" "run ./dev cluster down"
		exec 8<"$CLUSTER_DIR"
		flock 8
	} 9<"$CLUSTERS"
}

host_is_up() {
	[[ ! -e $CLUSTER_DIR/failed && -d $CLUSTER_DIR ]] || die "host $1 did not start"
	[[ -s $CLUSTER_DIR/$1/ready ]]
}

abandon_start() {
	tail -n 15 "$CLUSTER_DIR/log" "$CLUSTER_DIR"/*/root/var/log/slurm/*.log >&2 2>/dev/null || true
	exec 8<&-
	cluster_down
}

# Starts the hosts, without any daemon.
start_hosts() {
	local host

	claim_directory
	trap abandon_start EXIT
	declare -p NODES hosts clients writable_usr munge_prefix configless node_homes files nfs sssd \
		>"$CLUSTER_DIR/options"
	write_shared_files
	slurm_write_config
	[[ $proctrack != cgroup ]] || cgroups_create
	setsid --fork "$here/cluster" --name "${CLUSTER_DIR##*/}" _keeper "$owner" \
		</dev/null &>"$CLUSTER_DIR/log"
	exec 8<&-
	for host in "${hosts[@]}"; do
		await "host $host" host_is_up "$host"
	done
	cgroups_delegate
}

cluster_up() {
	local defaults=()

	[[ ! -e $VM_OPTIONS ]] || read -ra defaults <"$VM_OPTIONS"
	parse_options "${defaults[@]}" "$@"
	seed=$database
	[[ ! $slurm || $seed ]] || database_seed
	start_hosts
	[[ ! $nfs ]] || fileserver_start
	# Slurm complains on stderr of a plugin that is listed but was not built.
	[[ ! -e $CLUSTER_DIR/shared$PLUGIN ]] || slurm_set_spank "$spank"
	[[ ! $slurm ]] || slurm_start
	trap - EXIT
}

cluster_down() {
	[[ -d $CLUSTERS ]] || return 0
	if is_running "$CLUSTER_DIR"; then
		fileserver_stop
		kill "$(<"$CLUSTER_DIR/keeper")" 2>/dev/null || true
		await "the cluster to stop" eval '! is_running "$CLUSTER_DIR"'
	fi
	{
		flock 9
		sweep
	} 9<"$CLUSTERS"
}

# Runs the switch until we are told to stop or process $1 ends, then removes the cluster.
keeper_main() {
	local owner=$1 fd stop='' switch watcher

	# Keep only the lock: a caller may be waiting for the end of a pipe that we inherited.
	for fd in /proc/self/fd/*; do
		fd=${fd##*/}
		((fd <= 2 || fd == 8 || fd == 255)) || exec {fd}>&-
	done
	cd /
	trap 'stop=1' TERM INT HUP
	echo $$ >"$CLUSTER_DIR/keeper"
	# If we are killed, the parent-death signal takes the whole cluster with us.
	setpriv --pdeathsig KILL env -i PATH="$PATH" unshare --pid --net --kill-child \
		"$here/cluster" --name "${CLUSTER_DIR##*/}" _switch &
	switch=$!
	setpriv --pdeathsig KILL tail --pid "${owner:-$switch}" -f /dev/null 8<&- &
	watcher=$!
	[[ $stop ]] || wait -n || true
	trap '' TERM INT HUP
	kill "$watcher" 2>/dev/null || true
	# unshare returns only once its child's PID namespace is empty.
	pkill -KILL --parent "$switch" || kill -KILL "$switch" 2>/dev/null || true
	wait
	remove_cluster "$CLUSTER_DIR"
}
