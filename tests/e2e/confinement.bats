#!/usr/bin/env bats
# The jail itself, on every backend.

load lib/cluster
load lib/backends

setup_file() {
	cluster_start
	backends_setup_file
	serve_web
}

setup() {
	test_setup
	configure_jail
}

teardown() {
	test_teardown
	kill_users node1
}

@test "outside a jail every attempt on the promises gets through" {
	start_bait login
	run alice jail-try.py
	assert_output "$(tried_rows native | sed 's/yes$/no/')"
	assert_line "read: no"
}

keeps_its_column() { assert_promises "$BACKEND"; }

@test "each backend keeps the promises that the manual's table gives it" {
	start_bait login
	on_each_backend keeps_its_column
}

runs_the_main_job() { assert_main_job "$BACKEND"; }

@test "each backend runs the main job: the proxy, sbatch and srun" {
	start_bait node1
	on_each_backend runs_the_main_job
}

runs_mpi() {
	local settings='' open_mpi=(srun -Q -N2 --ntasks-per-node=2 --mpi=pmix)

	if [[ $BACKEND == landlock ]]; then
		settings=$(grep '^export' "$SOURCE_DIR/docs/restricted-hosts.md")
		has_open_mpi_4 || open_mpi=(sh -c 'sbatch -Q -W -N2 --ntasks-per-node=2 -o log \
			--wrap "mpirun.openmpi --bind-to none $*"; cat log' sh)
	fi
	run jail_sh "$settings"'
		"$@" ./openmpi /absent | sort
		srun -Q -N2 --ntasks-per-node=2 --mpi=pmi2 ./mpich /absent | sort' "${open_mpi[@]}"
	assert_matches '^([0-3]/4 node[12] [a-z]+ single-copy'$'\n''?){8}$'
}

@test "MPI runs on two nodes on the other backends, on Landlock with the manual's settings" {
	quieten_open_mpi
	alice_sh 'for mpi in openmpi mpich; do
		mpicc.$mpi -rdynamic -o $mpi /opt/tests/probes/mpi-check.c
	done'
	GAPS='"process-list", "late-sockets", "shared-memory"' configure_jail
	for BACKEND in bwrap firejail landlock; do
		echo "-- on $BACKEND"
		runs_mpi
	done
}

late_socket() {
	local verdict=yes

	alice_sh 'rm -f started go; mkfifo go'
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) sh -c 'touch started; cat go; exec "$@"' sh "${CONNECT[@]}"
	wait_for alice test -e started
	root python3 -c 'if True:
		import os, socket
		server = socket.socket(socket.AF_UNIX)
		os.umask(0)
		server.bind("/run/late")
		server.listen(9)
		if not os.fork():
			os.closerange(0, 3)
			server.settimeout(60)
			while not server.accept()[0].recv(1): pass'
	alice sh -c ': >go'
	wait_spawn
	((status != 0)) || verdict=no
	alice "${CONNECT[@]}" end
	root rm /run/late
	assert grep -qx "late-sockets: $verdict" <(documented "$BACKEND")
}

@test "a socket that appears in /run later is out of reach, where the table says so" {
	CONNECT=(python3 -c 'import socket, sys; s = socket.socket(socket.AF_UNIX)
s.connect("/run/late"); s.send("".join(sys.argv[1:]).encode())')
	on_each_backend late_socket
}

helpers_out_of_reach() {
	run jail_sh '
		squeue >/dev/null && curl -s http://denied.example.org/ >/dev/null
		sleep 600 &
		until [[ $(</proc/$!/comm) == sleep ]]; do :; done
		for dir in /proc/[0-9]*; do
			[[ $dir != /proc/$$ ]] || continue
			if head -c 1 $dir/environ | grep -qa "" || (: <$dir/mem) || readlink $dir/fd/* ||
				readlink $dir/cwd; then echo "reached $(<$dir/comm)" >&3; fi
		done 3>&1 &>/dev/null
		tr -d "\0" </proc/$PPID/cmdline; echo
		grep -E "^Cap(Inh|Prm|Eff|Amb)" /proc/{$$,$PPID}/status | grep -cv "0\{16\}"
		kill $!'
	assert_output $'reached sleep\nsjail-init\n0'
	assert grep -qx "helpers: yes" <(documented "$BACKEND")
}

@test "init and the helpers are out of reach, and nothing inside has a capability" {
	on_each_backend helpers_out_of_reach
}

own_directories() {
	run jail_sh '
		for dir in /tmp /var/tmp /dev/shm "$XDG_RUNTIME_DIR"; do
			ls -A "$dir"; touch "$dir/inside-only" || echo "cannot write $dir"
		done
		echo /run/* /dev/* /proc/[0-9]*
		for dir in / /usr /etc /sys /run /dev /run/sjail /run/sjail/libexec; do
			[[ $(findmnt -no VFS-OPTIONS -T $dir | tail -n 1) == ro,* ]] || echo "$dir is writable"
		done
		hostname; id -un; ls /sys/class >/dev/null; echo "$(ip -brief link | cut -d " " -f 1)"'
	assert_matches '^/run/fence /run/sjail /run/user( /dev/(core|fd|full|null|ptmx|pts|random|shm|std(in|out|err)|tty|urandom|zero))+ /proc/1 /proc/2'$'\nlogin\nalice\nlo$'
	run alice find /tmp /var/tmp /dev/shm /run/user -name inside-only
	refute_contains inside-only
}

@test "with mounts of its own, /run, /tmp, /dev and /proc are the jail's and the system is read-only" {
	for BACKEND in native bwrap; do
		own_directories
	done
}

does_ordinary_work() {
	run jail_sh 'set -e
		cd "$(mktemp -d -p .)"; mkdir a b; echo text >a/f; chmod 600 a/f; touch -d 2001-01-01 a/f
		ln a/f b/g; mv a/f b/f; cp -a b c; truncate -s 2 c/f; tar cf t c; tar xpf t -C a
		ln -s f b/l; touch -h b/l; chgrp "$(id -g)" b/f; stat -c "%a %s" a/c/f; date -r b/f +%Y
		git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm a
		echo $$ >~/mine; [[ $(<~/mine) == $$ ]]; echo scratch >"$(mktemp)"; rm -r "$PWD"
		echo piped | cat /dev/stdin >/dev/stdout
		sleep 600 & taskset -cp "$(taskset -cp $$ | sed "s/.*[ ,-]//")" $! >/dev/null; kill $!'
	assert_success
	assert_output $'600 2\n2001\npiped'
	refute alice test -e /home/alice/mine
}

@test "ordinary work in the project, the home and the temporary directory succeeds" {
	on_each_backend does_ordinary_work
}

passes_status() {
	run outside_sh '
		for command in true "exit 42" "kill -TERM \$\$" "kill -KILL \$\$"; do
			$SJAIL_COMMAND sh -c "$command"; echo $?
		done
		echo "#!/no/such/shell" >odd; chmod +x odd; touch plain
		for command in no-such-command ./odd ./plain; do
			$SJAIL_COMMAND $command 2>&1 | head -n 1; echo ${PIPESTATUS[0]}
		done
		printf "a\0b" | $SJAIL_COMMAND sh -c "tr \\\\0 -; echo; echo error >&2" 2> >(sed s/^/2:/) | cat
		wait'
	assert_equal "$(head -n 10 <<<"$output")" "$(printf '%s\n' 0 42 143 137 \
		"sjail: no-such-command: command not found" 127 \
		"sjail: cannot run ./odd: No such file or directory" 127 \
		"sjail: cannot run ./plain: Permission denied" 126)"
	assert_line a-b
	assert_line 2:error
}

@test "the exit status and the three streams pass through" {
	on_each_backend passes_status
}

passes_signals() {
	alice rm -f got
	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) python3 -c 'if True:
		import signal
		names = ["HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "WINCH", "RTMIN"]
		wanted = [getattr(signal, "SIG" + name) for name in names]
		signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
		with open("got", "w", buffering=1) as got:
			while True:
				print(signal.sigwait(wanted).name, file=got)'
	wait_for alice test -e got
	alice_sh 'for signal in HUP INT QUIT USR1 USR2 ALRM WINCH RTMIN; do
		kill -$signal $1
		until [[ $(<got) == *SIG$signal ]]; do sleep 0.01; done
	done; kill -TERM $1' "$SPAWN_PID"
	wait_spawn
	assert_status 143
	assert_equal "$(alice wc -l got)" "8 got"

	run outside_sh 'for jail in "" "$SJAIL_COMMAND"; do
		env --ignore-signal=HUP,CHLD --block-signal=USR1 $jail grep "^Sig[BI]" /proc/self/status
	done | sort -u | wc -l'
	assert_output 2
}

@test "each signal reaches the command once, and ignored and blocked ones stay so" {
	on_each_backend passes_signals
}

closes_descriptors() {
	run outside_sh 'exec 7</home/alice 9<"$1" 1000<"$1"; cat <&9; $SJAIL_COMMAND ls /proc/self/fd' "$SSH_KEY"
	assert_output "$(printf '%s\n' "$SSH_KEY_TEXT" 0 1 2 3)"
	run outside_sh '$SJAIL_COMMAND touch ran </home/alice'
	assert_refused "descriptor 0 is a directory"
	run outside_sh '$SJAIL_COMMAND sh -c "readlink /proc/\$\$/fd/[02]" <&- 2>&-'
	assert_output $'/dev/null\n/dev/null'
}

@test "inherited descriptors are closed, and a directory on stdin is refused" {
	on_each_backend closes_descriptors
}

keeps_redirected_files() {
	run outside_sh 'mkdir -p ~/outside; echo given >~/outside/in; echo earlier >~/outside/log
		$SJAIL_COMMAND sh -c "cat; echo spoilt >/dev/stdin; chmod 0 /dev/stdin" <~/outside/in \
			>>~/outside/log 2>/dev/null; cat ~/outside/{in,log}
		seq 200000 >~/outside/in
		{ read -r; $SJAIL_COMMAND sh -c "read -r line; echo \$line"; head -n 1; } <~/outside/in
		$SJAIL_COMMAND cat <~/outside/in | cmp - ~/outside/in
		cp ~/outside/in own; $SJAIL_COMMAND stat -Lc %F /dev/stdin <own'
	assert_output $'given\nearlier\ngiven\n2\n3\nregular file'
}

@test "an outside file on stdin can be read, but not reopened for writing" {
	on_each_backend keeps_redirected_files
}

nothing_runs() {
	run root pgrep --list-full --uid alice
	assert_output ""
}

leftovers() {
	root find "$PROJECT" /home/alice /tmp /var/tmp /dev/shm -maxdepth 1 | sort
}

leaves_nothing() {
	local before

	before=$(leftovers)
	run jail_sh '
		squeue >/dev/null && curl -s http://denied.example.org/ >/dev/null
		orphan=$(sh -c "sleep 600 >/dev/null & echo \$!"); kill "$orphan"
		while [[ -e /proc/$orphan ]]; do sleep 0.05; done
		mkdir -p "${TMPDIR:-/tmp}/closed/inner"; chmod 0 "${TMPDIR:-/tmp}/closed"
		setsid --fork env --ignore-signal sh -c "while :; do sleep 600; done" &>/dev/null'
	assert_success
	nothing_runs
	assert_equal "$(leftovers)" "$before"

	# shellcheck disable=SC2046 # several words
	spawn login alice $(jail_command) sh -c 'squeue; setsid --fork sleep 600; exec sleep 601'
	wait_for root pgrep --uid alice --full '^sleep 601'
	alice kill -KILL "$SPAWN_PID"
	wait_for nothing_runs
	jail true
	assert_equal "$(leftovers)" "$before"
}

@test "init reaps, and no process or file outlasts an exit, or a SIGKILL and the next start" {
	jail true
	on_each_backend leaves_nothing
}

@test "what killing every process leaves behind, the next start removes" {
	local before

	jail true
	before=$(leftovers)
	spawn login alice sjail --backend landlock sleep 600
	wait_for root pgrep --uid alice --exact sleep
	root pkill -STOP --uid alice --exact sjail-reaper
	kill_users login
	wait_for nothing_runs
	refute test "$(leftovers)" = "$before"
	BACKEND=bwrap jail true
	assert_equal "$(leftovers)" "$before"
}

refuses_root() {
	CWD=$PROJECT run root sjail --backend "$BACKEND" touch ran
	assert_refused root
}

@test "run by root, it refuses" {
	on_each_backend refuses_root
}
