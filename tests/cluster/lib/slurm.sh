# shellcheck shell=bash disable=SC2154 # the options are set by parse_options
# Slurm's configuration and daemons. The host "login" also runs the controller and the database.

MUNGE_RUN=/var/run/munge
PLUGIN=/opt/sjail/lib/slurm/spank_sjail.so

# set_conf FILE KEY=VALUE...: each line replaces that of the same key, unless the key may repeat.
set_conf() {
	local file=$1 line key
	shift
	for line; do
		[[ $line =~ ^[A-Za-z]+= ]] || die "'$line' is not a KEY=VALUE line for slurm.conf"
		key=${line%%=*}
		[[ ${key,,} =~ ^(nodename|partitionname|nodeset)$ ]] || sed -i "/^$key=/Id" "$file"
		echo "$line" >>"$file"
	done
}

slurm_write_config() {
	local dir=$CLUSTER_DIR/etc/slurm socket node

	mkdir "$dir/plugstack.conf.d"
	sed -i "s/ CPUs=4 / CPUs=$cpus /; s/node\[1-2]/node[1-$nodes]/" "$dir/slurm.conf"
	for node in "${NODES[@]:2}"; do
		echo "10.77.0.$(host_number "$node") $node" >>"$dir/../hosts"
	done
	if [[ $proctrack == cgroup ]]; then
		set_conf "$dir/slurm.conf" ProctrackType=proctrack/cgroup TaskPlugin=task/cgroup
		(($(cgroup_version) == 1)) ||
			set_conf "$dir/cgroup.conf" CgroupPlugin=cgroup/v2 IgnoreSystemd=yes
	fi
	if [[ $munge_prefix ]]; then
		socket=$munge_prefix$MUNGE_RUN/munge.socket.2
		set_conf "$dir/slurm.conf" "AuthInfo=socket=$socket" "AccountingStoragePass=$socket"
		grep ^AuthInfo= "$dir/slurm.conf" >>"$dir/slurmdbd.conf"
	fi
	[[ ! $configless ]] || set_conf "$dir/slurm.conf" SlurmctldParameters=enable_configless
	set_conf "$dir/slurm.conf" "${conf[@]}"
	chown slurm: "$dir/slurmdbd.conf"
	chmod 600 "$dir/slurmdbd.conf"
}

# Prints a path by which we reach file $2 of host $1.
host_file() {
	echo "/proc/$(<"$CLUSTER_DIR/$1/pid")/root$2"
}

check_spank_hosts() {
	[[ $1 =~ ^(all|none|((login|node[0-9]+)(,|$))+)$ ]] ||
		die "'$1' is not all, none, or a list of login and nodes"
}

# Clients and slurmstepd read the plugin stack each time they start, so no restart is needed.
slurm_set_spank() {
	local host dir

	check_spank_hosts "${1-}"
	for host in login "${NODES[@]}"; do
		[[ -e $CLUSTER_DIR/$host/pid ]] || continue
		dir=$(host_file "$host" /etc/slurm/plugstack.conf.d)
		if [[ -d $dir && ($1 == all || ,$1, == *,$host,*) ]]; then
			echo "optional $PLUGIN" >"$dir/sjail.conf"
		else
			rm -f "$dir/sjail.conf"
		fi
	done
}

listens_on() {
	local port

	printf -v port %04X "$2"
	grep -Eq "^ *[0-9]+: [0-9A-F]+:$port [0-9A-F:]+ 0A " "/proc/$(<"$CLUSTER_DIR/$1/pid")/net/tcp"
}

daemon_is_gone() {
	! enter "$2" root pgrep --exact "$1" >/dev/null
}

# daemon_is_ready DAEMON HOST PORT: every few seconds, also checks that it is worth waiting.
daemon_is_ready() {
	! listens_on "$2" "$3" || return 0
	if ((SECONDS >= ${next_check:=$((SECONDS + 5))})); then
		next_check=''
		! daemon_is_gone "$1" "$2" || die "$1 has ended on $2" "see its log in /var/log/slurm"
	fi
	return 1
}

await_daemon() {
	local next_check=''

	await "$1 on $2" daemon_is_ready "$@"
}

# daemon_start DAEMON [HOST]: returns once the daemon accepts connections.
daemon_start() {
	local host=${2:-login}

	case ${1-} in
	munged)
		enter "$host" root install -d -o munge -g munge "$munge_prefix$MUNGE_RUN" \
			/var/{lib,log}/munge
		enter "$host" munge /usr/sbin/munged --key-file "$munge_prefix/etc/munge/munge.key" \
			--socket "$munge_prefix$MUNGE_RUN/munge.socket.2" \
			--pid-file "$munge_prefix$MUNGE_RUN/munged.pid"
		;;
	mariadbd)
		enter login root setsid --fork mariadbd --defaults-file=/etc/mariadb.cnf &>/dev/null
		await_daemon mariadbd login 3306
		;;
	slurmdbd)
		enter login root slurmdbd
		await_daemon slurmdbd login 6819
		;;
	slurmctld)
		enter login root install -d -o slurm -g slurm /var/spool/slurmctld
		enter login root slurmctld
		await_daemon slurmctld login 6817
		;;
	slurmd)
		[[ $host == node* ]] || die "slurmd runs on the nodes" "name one of them"
		enter "$host" root mkdir -p /var/spool/slurmd
		# Until it has fetched slurm.conf, slurmd knows only the socket built into libmunge.
		[[ ! $munge_prefix ]] || enter "$host" root ln -sfT "$munge_prefix$MUNGE_RUN" /run/munge
		enter "$host" root slurmd ${configless:+--conf-server login}
		await_daemon slurmd "$host" 6818
		[[ ! $munge_prefix ]] || enter "$host" root rm /run/munge
		;;
	*) die "unknown daemon '${1-}'" "see ./dev cluster --help" ;;
	esac </dev/null
}

# daemon_stop DAEMON [HOST]. pkill sees only the processes of that host.
daemon_stop() {
	local host=${2:-login}

	[[ ${1-} =~ ^(munged|mariadbd|slurmdbd|slurmctld|slurmd)$ ]] ||
		die "unknown daemon '${1-}'" "see ./dev cluster --help"
	enter "$host" root pkill --exact "$1" || true
	await "$1 to stop" daemon_is_gone "$1" "$host"
}

nodes_are_up() {
	local list

	list="node[1-${#NODES[@]}]"
	[[ $(enter login root sinfo -hN -n "$list" -o %t 2>&1) =~ ^((idle|mix|alloc)[[:space:]]*)+$ ]]
}

slurm_start_scheduler() {
	local node

	daemon_start slurmctld
	for node in "${NODES[@]}"; do
		daemon_start slurmd "$node"
	done
	await "the nodes to register" nodes_are_up
}

slurm_reconfigure() {
	local host file

	for host in login "${NODES[@]}"; do
		file=$(host_file "$host" /etc/slurm/slurm.conf)
		[[ ! -e $file ]] || set_conf "$file" "$@"
	done
	for host in "${NODES[@]}"; do
		daemon_stop slurmd "$host"
	done
	daemon_stop slurmctld
	slurm_start_scheduler
}

slurm_start() {
	local host

	cp -a "$seed" "$(host_file login /run/mysql)"
	chown -R mysql: "$(host_file login /run/mysql)"
	for host in login "${NODES[@]}"; do
		daemon_start munged "$host"
	done
	daemon_start mariadbd
	daemon_start slurmdbd
	slurm_start_scheduler
}

# Fills a new database, in a cluster of one host, and leaves it at $seed.
database_build() {
	CLUSTER_DIR=$CLUSTERS/seed-$$
	parse_options --no-slurm --owner $$
	start_hosts
	enter login root mariadb-install-db --defaults-file=/etc/mariadb.cnf --skip-test-db \
		>>"$CLUSTER_DIR/log" 2>&1
	# slurmdbd would create this itself after a failed connection, but libmariadb 11.8 can return
	# no columns on a handle whose first connection failed.
	enter login mysql mkdir /run/mysql/slurm_acct_db
	daemon_start munged
	daemon_start mariadbd
	daemon_start slurmdbd
	enter login root sh -e /etc/slurm/accounts.sh >>"$CLUSTER_DIR/log" 2>&1
	daemon_stop slurmdbd
	daemon_stop mariadbd
	rm -rf "$seed.new"
	cp -a "$(host_file login /run/mysql)" "$seed.new"
	mv "$seed.new" "$seed"
	trap - EXIT
	cluster_down
}

# Sets $seed to a database with Slurm's tables and our accounts. Building one takes longer than
# all the rest of a start, so it is kept until Slurm, MariaDB or the accounts change.
database_seed() {
	local key

	key=$({
		stat -c '%s %Y' /usr/sbin/{slurmdbd,mariadbd}
		id mysql
		cat "$here"/etc/{mariadb.cnf,slurm/accounts.sh}
	} | cksum) || die "Slurm or MariaDB is not installed" "run ./dev deps"
	seed=${CLUSTERS%/*}/database-${key%% *}
	[[ ! -d $seed ]] || return 0
	mkdir -p "$CLUSTERS"
	(
		flock 6
		[[ -d $seed ]] || database_build
	) 6<"${CLUSTERS%/*}"
}
