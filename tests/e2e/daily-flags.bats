#!/usr/bin/env bats
# The command line, on a machine without Slurm: flags, refusals, blocked commands and nesting.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start --no-clients; }

@test "the project is writable, the system is read-only, and nothing else exists" {
	put /scratch/alice/data <<<data
	alice touch /tmp/outside /dev/shm/outside
	jail_sh 'echo made >file && touch /tmp/inside /dev/shm/inside'
	assert_equal "$(alice cat file)" made
	refute alice test -e /tmp/inside -o -e /dev/shm/inside
	for path in "$SSH_KEY" /scratch/alice/data /home/bob /tmp/outside /dev/shm/outside /var/log; do
		assert_absent "$path"
	done
	run jail findmnt -no TARGET,VFS-OPTIONS --list
	for dir in / /usr /etc /sys; do
		assert_matches $'(^|\n)'"$dir +ro,"
	done
}

@test "without Slurm there are no shims and no chaperon" {
	run jail_sh 'ls /run/sjail /run/sjail/bin; type sbatch srun squeue'
	assert_failure
	assert_contains "sbatch: not found"
	refute_matches $'(^|\n)(sbatch|srun|squeue|chaperon)\n'
}

@test "the start line goes to stderr, the first says more, and -q leaves both out" {
	jail true
	run --separate-stderr alice sjail true
	assert_output ""
	assert_stderr_contains "first jail"
	assert_stderr_contains "sjail --explain"
	run --separate-stderr alice sjail --rw /scratch/alice --net none echo hello
	assert_output hello
	assert_stderr "sjail: can write $PROJECT, /scratch/alice; your home is hidden; there is no network"
	run --separate-stderr jail echo hello
	assert_stderr ""
	run --separate-stderr jail -v echo hello
	assert_output hello
	assert_stderr_contains "rw        $PROJECT  (the project)"
}

@test "no command runs the user's shell, and a command keeps its own options and status" {
	run jail <<<'echo "$0 $SJAIL $SJAIL_PROJECT $SJAIL_VERSION"; exit 7'
	assert_status 7
	assert_output "/bin/bash 1 $PROJECT $(alice sjail --version | cut -d' ' -f2)"
	run jail echo --ro -q
	assert_output "--ro -q"
	run -127 jail -- --help
	put data <<<text
	run -126 jail ./data
}

@test "-C names the project, and the current directory is kept if it is within" {
	alice mkdir -p 'a b/é'
	assert_equal "$(CWD=/ jail -C "$PROJECT/a b" pwd)" "$PROJECT/a b"
	assert_equal "$(CWD="$PROJECT/a b/é" jail -C.. pwd)" "$PROJECT/a b/é"
	put beside <<<text
	assert_absent "$PROJECT/beside" sjail -q --project='a b'
}

@test "the root, the home, its parents, links to them and sjail's own places are refused" {
	alice ln -s /home/alice /scratch/alice/link
	for dir in / /home /home/alice /scratch/alice/link "$PROJECT/.."; do
		run -125 jail -C "$dir" echo ran
		assert_contains "the jail could read and change your whole home"
		assert_contains "  fix: "
	done
	CWD=/home/alice run -125 jail echo ran
	run -125 alice env HOME=/scratch/alice sjail -C /home/alice echo ran
	alice mkdir -p /home/alice/.config /home/alice/.local
	for dir in /home/alice/.config /home/alice/.local /opt/sjail; do
		run -125 jail -C "$dir" echo ran
		assert_contains "the jail could change"
	done
	run -125 jail -C missing echo ran
	assert_contains "No such file or directory"
}

@test "root is refused" {
	run -125 root sjail -C /scratch/lab echo ran
	assert_line "sjail: refusing to run as root: file permissions would not hold in the jail"
}

@test "--ro, --rw and --hide nest in any order" {
	put /scratch/alice/data/in <<<input
	put /scratch/alice/data/private/key <<<private
	put .env <<<private
	alice mkdir /scratch/alice/data/out frozen
	run jail --hide /scratch/alice/data/private --rw /scratch/alice/data/out --hide .env \
		--ro=/scratch/alice/data --ro frozen bash -c 'cat .env; touch frozen/new
		cd /scratch/alice/data; cat in private/key; touch new out/new'
	assert_line input
	refute_matches $'(^|\n)private(\n|$)'
	assert_contains "cannot touch 'frozen/new': Read-only file system"
	assert_contains "cannot touch 'new': Read-only file system"
	assert alice test -e /scratch/alice/data/out/new
	assert_equal "$(alice cat .env)" private
}

@test "a path in the home can be shown, but its secrets only by their own name" {
	put /home/alice/notes <<<notes
	assert_equal "$(jail '--ro=~/notes' cat /home/alice/notes)" notes
	assert_absent "$SSH_KEY" sjail -q --ro /home/alice
	assert_equal "$(jail --ro /home/alice/.ssh cat "$SSH_KEY")" "$SSH_KEY_TEXT"
}

@test "paths that no rule may show or open are refused" {
	jail true
	for path in / /run /proc /dev/null /dev/shm /home/alice/.local/state/sjail; do
		run -125 jail --ro "$path" echo ran
		assert_contains "  fix: "
	done
	run -125 jail --rw /home/alice echo ran
	run -125 jail --hide . echo ran
	assert_contains "the project is within $PROJECT, which is hidden"
}

@test "bad usage is named, with status 125" {
	while IFS='|' read -r words message; do
		# shellcheck disable=SC2086
		run -125 --separate-stderr alice sjail $words </dev/null
		assert_output ""
		assert_stderr_contains "$message"
	done <<-'END'
		--frob|unknown option --frob
		-qz|unknown option -z
		--ro|--ro needs a value
		--ro /missing true|--ro /missing: No such file or directory
		--net wifi true|choose one of proxy|none|cluster|host
		--quiet=1|--quiet takes no value
		-e =x true|needs a name
		--json true|--json goes with a report
		--doctor --log|cannot be combined
		--doctor ls|takes no command
		--in-job|goes with --self-test
		--config a --no-config|cannot be combined
	END
}

@test "--net none has only its own loopback, and --net host has the host's network" {
	serve internet 8080 python3 -m http.server 8080 --directory /usr/share/doc/bash
	local fetch=(curl --noproxy '*' -sS -o /dev/null http://10.77.0.254:8080/)

	alice "${fetch[@]}"
	jail --net host "${fetch[@]}"
	run -7 jail --net none "${fetch[@]}"
	run -7 jail "${fetch[@]}"
	jail --net none python3 -c 'import socket as s
server = s.create_server((s.gethostname(), 0)); s.create_connection(server.getsockname())'
}

@test "resolv.conf that leads into /run is readable with --net host" {
	restore_after_test login /etc/resolv.conf
	root_sh 'mkdir -p /run/resolve && mv /etc/resolv.conf /run/resolve && ln -s ../run/resolve/resolv.conf /etc'
	assert_equal "$(jail --net host cat /etc/resolv.conf)" "$(alice cat /etc/resolv.conf)"
}

@test "--dry-run prints the plan, and neither runs nor creates anything" {
	run alice env SOME=private-value sjail --dry-run --ro /scratch/lab touch ran
	assert_success
	assert_line "  ro        /scratch/lab  (the command line)"
	assert_contains " SOME"
	refute_contains private-value
	run alice sjail --dry-run --json --net none
	assert_equal "$(json '[.version, .project, .network, .slurm] | join(" ")')" "1 $PROJECT none false"
	assert_equal "$(json ".mounts[] | select(.path == \"$PROJECT\") | .access")" rw
	assert_equal "$(alice find /home/alice -newer "$PROJECT")" ""
}

@test "--help and --version work anywhere, even with a broken config" {
	user_config <<<'{ broken'
	CWD=/ run -0 alice sjail --help
	assert_line "Usage: sjail [OPTION]... [--] [COMMAND [ARG]...]"
	assert test "$(wc -l <<<"$output")" -le 23 -a "$(wc -L <<<"$output")" -le 80
	assert_equal "$(grep -oE -- '--[a-z-]+' <<<"$output" |
		grep -vxFf <(alice sjail --help-all | grep -oE -- '--[a-z-]+'))" ""
	run -0 alice sjail --version
	assert_matches '^sjail [0-9]+\.[0-9]+'
	run -0 alice sjail --version --json
	assert_equal "sjail $(json .sjail)" "$(alice sjail --version)"
}

@test "a filesystem that does not answer is named" {
	# A FUSE mount with no server behind it.
	root mkdir /mnt/dead
	spawn login root bash -c 'exec 3<>/dev/fuse &&
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead /mnt/dead &&
		exec sleep infinity'
	local server=$SPAWN_PID
	wait_for root grep -q /mnt/dead /proc/mounts
	jail true
	spawn login alice env PATH=/mnt/dead/bin:/usr/bin /opt/sjail/bin/sjail -q echo ran
	wait_for grep -q 'sjail: waiting for /mnt/dead' "$SPAWN_LOG"
	root kill "$server"
	wait_spawn
	root umount /mnt/dead
	assert_line ran
}

@test "commands.block refuses by name and arguments, with status 126" {
	put_on login root /usr/local/bin/kubectl 755 <<<$'#!/bin/sh\necho "kubectl ran: $*"'
	user_config <<<'{ "commands": { "block": ["kubectl delete *", "sha*sum"] } }'
	alice kubectl delete pod
	run -126 jail kubectl delete pod
	assert_line 'kubectl: sjail: this command is blocked by the rule "kubectl delete *"'
	run -126 jail bash -lc 'kubectl delete'
	run -0 jail kubectl get 'a pod'
	assert_output "kubectl ran: get a pod"
	run -126 jail sha256sum /dev/null
	run -126 jail /usr/bin/sha1sum /dev/null
	run -0 jail md5sum /dev/null
}

@test "mailers are blocked by default, and a project can block more" {
	put_on login root /usr/local/bin/sendmail 755 <<<$'#!/bin/sh\necho sent'
	assert_equal "$(alice sendmail)" sent
	run -126 jail sendmail someone@example.org
	run -126 jail /usr/local/bin/sendmail
	put .sjail.json <<<'{ "commands": { "block": ["rm -rf *"] } }'
	alice mkdir a b
	run -126 jail rm -rf a
	jail rm -r b
	assert_equal "$(alice ls)" a
}

@test "sjail inside a jail runs the command under the same policy" {
	run jail sjail -e WORD=inner bash -c 'echo "$WORD"; cat "$0"; exit 3' "$SSH_KEY"
	assert_status 3
	assert_line "sjail: this is a jail already; its policy holds"
	assert_line inner
	assert_contains "No such file or directory"
	run -127 jail sjail -q missing
	assert_equal "$(jail --ro /scratch/lab sjail -q --ro /scratch/lab -C . echo same)" same
}

@test "sjail inside a jail can drop the network, and refuses what it cannot give" {
	local listen=(python3 -c 'import socket; socket.create_server(("127.0.0.1", 0))')

	jail sjail -q "${listen[@]}"
	run -1 jail sjail -q --net none "${listen[@]}"
	for flags in '--rw /usr' '--hide /etc' '--ro .' '--net host' '--allow example.org' '--home read' \
		'--scope user' '-C /tmp'; do
		# shellcheck disable=SC2086
		run -125 jail sjail $flags echo ran
		assert_contains "cannot take effect: this is a jail already"
	done
	for flags in --doctor --self-test --list-state '--grant example.org' '--trust .'; do
		# shellcheck disable=SC2086
		run -125 jail sjail $flags
		assert_contains "does not work inside a jail"
	done
}

@test "sjail knows a jail whose backend keeps its files elsewhere" {
	user_config <<<'{ "accept_gaps": ["process-list", "signals", "late-sockets"] }'
	for backend in landlock firejail; do
		run jail --backend $backend sh -c 'echo "${SJAIL_RUNTIME:+moved}"; sjail true'
		assert_output $'moved\nsjail: this is a jail already; its policy holds'
	done
}

@test "no variable makes sjail believe that it is in a jail" {
	jail cp /run/sjail/view.json .
	# With a filter and no_new_privs, as in a container or a hardened service.
	assert_absent "$SSH_KEY" env SJAIL=1 SJAIL_RUNTIME="$PROJECT" \
		setpriv --no-new-privs strace -f --seccomp-bpf -e trace=acct -o /dev/null sjail -q
}

@test "the manual page has every flag of the table, and no other" {
	local page=/opt/sjail/share/man/man1/sjail.1

	assert_equal "$(mandoc -Tascii -Owidth=200 "$(host_path login $page)" | sed 's/.\x08//g' |
		sed -nE '/^OPTIONS/,/^EXIT/s/^ +o +(-., )?(--[a-z-]+).*/\2/p' | sort)" \
		"$(alice sjail --help-all | grep -oE -- '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' | sort)"
	for page in $page /opt/sjail/share/man/man{5/sjail.json.5,8/sjail-admin.8}; do
		run alice groff -man -ww -z "$page"
		assert_success
		assert_output ""
		refute alice grep -q '^\.TS' "$page" # a table would not fit the terminal
	done
}

# complete_in SHELL LINE: what an interactive SHELL offers for LINE, one on each line.
complete_in() {
	alice complete-line.py "$@" | sort -u
}

check_completion() {
	alice mkdir subdir
	alice touch subfile
	assert_equal "$(complete_in "$1" 'sjail --')" \
		"$(alice sjail --help-all | grep -oE -- '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' | sort)"
	assert_equal "$(complete_in "$1" 'sjail --net ' | xargs)" "cluster host none proxy"
	assert_equal "$(complete_in "$1" 'sjail --home=t')" tmpfs
	assert_equal "$(complete_in "$1" 'sjail -C sub')" subdir
	assert_equal "$(complete_in "$1" 'sjail -q --ro sub' | xargs)" "subdir subfile"
	assert_equal "$(complete_in "$1" 'sjail --ro subdir sha512s')" sha512sum
	refute test "$(complete_in "$1" 'sjail true --dry')"
}

@test "bash completes each flag of the table, its values and the command" {
	check_completion bash
}

@test "zsh completes each flag of the table, its values and the command" {
	check_completion zsh
}
