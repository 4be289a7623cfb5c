#!/usr/bin/env bats
# Unprivileged Apptainer and Charliecloud, with images that are built here. Nothing is pulled.
# shellcheck disable=SC2016,SC2154 # the commands expand in the container; batch sets $job

load lib/cluster
load lib/confined

TOOLS=/opt/tools/containers
IMAGES=/scratch/alice/images
SERVER=93.184.216.10

# tools COMMAND...: as alice, with Apptainer on PATH.
tools() { alice env "PATH=/opt/sjail/bin:/usr/bin:/bin:$TOOLS/bin" "$@"; }
jail() { tools sjail -q --ro $IMAGES "$@"; }

setup_file() {
	cluster_start
	alice_sh 'mkdir -p "$1"/root && cd "$1"/root &&
		mkdir -p bin dev etc home host mnt proc sys tmp && touch etc/{passwd,group,hosts,resolv.conf}
		cp /usr/bin/busybox bin && echo in-the-image >etc/image
		for name in $(bin/busybox --list | grep -vx busybox); do ln -s busybox "bin/$name"; done
		mksquashfs . ../image.sqfs -quiet -no-progress -processors 1' $IMAGES
	tools apptainer -s build $IMAGES/image.sif $IMAGES/root
	serve internet 80 python3 -m http.server --directory /usr/share/common-licenses 80
}

# Writes ./apptainer-probe and ./ch-probe. Each shows its container all that the runtime can see,
# at /host, and tries the promises from there.
setup() {
	test_setup
	alice git init --quiet
	put .mcp.json <<<'{}'
	put probe <<-END
		try() { if (eval "\$2") >/dev/null 2>&1; then echo "\$1"; fi; }
		cat /etc/image
		try project 'echo x >"/host$PROJECT/made"'
		try key 'grep $SSH_KEY_TEXT /host$SSH_KEY'
		try munge 'test -S /host/run/munge/munge.socket.2'
		try outside 'echo x >/host/scratch/alice/outside'
		try read-only 'echo x >/host$IMAGES/new'
		try protected 'echo x >"/host$PROJECT/.mcp.json"'
		try variable 'env | grep FAKE-token'
		try network 'printf "GET / HTTP/1.0\r\n\r\n" | nc -w 20 $SERVER 80 | grep "200 OK"'
	END
	put apptainer-probe 755 <<-END
		#!/bin/sh
		exec apptainer -s exec --bind /:/host $IMAGES/image.sif sh "/host$PROJECT/probe"
	END
	put ch-probe 755 <<-END
		#!/bin/sh
		exec ch-run --bind=/:/host $IMAGES/image.sqfs -- /bin/sh "/host$PROJECT/probe"
	END
}

KEPT=$'in-the-image\nproject'

@test "outside a jail, the probe gets everything from inside either container" {
	for probe in ./apptainer-probe ./ch-probe; do
		run tools LAB_TOKEN=FAKE-token srun $probe
		assert_output "$(printf '%s\n' "$KEPT" key munge outside read-only protected variable network)"
		alice rm /scratch/alice/outside $IMAGES/new
	done
}

@test "both runtimes run on the login node, and the promises hold in the container" {
	for probe in ./apptainer-probe ./ch-probe; do
		run tools LAB_TOKEN=FAKE-token sjail -q --ro $IMAGES --containers $probe
		assert_success
		assert_output "$KEPT"
		alice rm made
	done
}

@test "both runtimes run in steps and batch jobs, and the promises hold in the container" {
	user_config <<<'{ "containers": true }'
	for probe in ./apptainer-probe ./ch-probe; do
		run tools LAB_TOKEN=FAKE-token sjail -q --ro $IMAGES srun $probe
		assert_success
		assert_output "$KEPT"
		jail sbatch --wait --output=log $probe
		run alice grep -v '^sjail: ' log
		assert_output "$KEPT"
	done
}

@test "a hook that a container writes stays in the jail" {
	local write=(ch-run --bind=/:/host "$IMAGES/image.sqfs" -- /bin/touch "/host$PROJECT/.git/hooks/pre-push")

	jail --containers "${write[@]}"
	refute alice test -e .git/hooks/pre-push
	tools "${write[@]}"
	assert alice test -e .git/hooks/pre-push
}

@test "a SIF image is mounted, not unpacked, and Apptainer says what it says outside" {
	local command=(apptainer exec "$IMAGES/image.sif" sh -c 'id -un; pwd; grep -c fuse.squashfuse /proc/mounts; echo "$APPTAINER_CONTAINER"; exit 7')

	run tools "${command[@]}"
	assert_status 7
	assert_line "$IMAGES/image.sif"
	expected=$output
	run jail --containers "${command[@]}"
	assert_status 7
	assert_output "$expected"
}

@test "an image can be built in the jail, and run under bwrap too" {
	jail --containers apptainer -s build own.sif $IMAGES/root
	run jail --containers --backend bwrap apptainer -s exec own.sif cat /etc/image
	assert_output in-the-image
}

@test "without the flag, a runtime names it, by name or path, here and in a job" {
	for command in apptainer singularity ch-run $TOOLS/bin/apptainer /usr/bin/ch-run "srun ch-run"; do
		# shellcheck disable=SC2086 # a command of two words
		run jail $command --version
		assert_status 126
		assert_contains "sjail: containers are off in this jail"
		assert_contains "fix: start sjail with --containers"
	done
	refute jail test -e /dev/fuse
	refute alice sjail -q sh -c 'command -v apptainer'
}

@test "--explain names the flag, outside and inside, unless the site has locked it" {
	for where in "" sjail; do
		# shellcheck disable=SC2086 # no word, or one
		run jail $where --explain apptainer
		assert_line "apptainer: blocked"
		assert_matches 'flag: +--containers'
	done
	run jail --containers --explain apptainer
	assert_line "apptainer: allowed"
	site_policy <<<'{ "enforce": { "containers": false } }'
	run jail --explain apptainer
	assert_contains enforce.containers
	refute_contains flag:
}

@test "a site's lock holds against the flag, the seccomp profile and a queued job" {
	site_policy node1 <<<'{ "enforce": { "containers": false } }'
	run jail --containers srun -w node1 unshare --user true
	assert_contains "Operation not permitted"
	jail --containers srun -w node2 unshare --user true

	site_policy login <<<'{ "enforce": { "containers": false } }'
	run jail --containers true
	assert_status 125
	assert_contains enforce.containers
	user_config <<<'{ "seccomp": { "profile": "nested" } }'
	run jail true
	assert_status 125
	assert_contains enforce.containers

	user_config <<<'{}'
	site_policy login <<<'{ "enforce": { "seccomp": { "profile": "default" } } }'
	run jail --containers true
	assert_status 125
	assert_contains enforce.seccomp.profile
}

@test "a project cannot turn containers on, and what cannot serve them says so" {
	put .sjail.json <<<'{ "containers": true }'
	refute jail unshare --user true
	put .sjail.json <<<'{ "seccomp": { "profile": "strict" } }'
	run jail --containers true
	assert_status 125
	assert_contains "containers need namespaces, which seccomp.profile strict"
	alice rm .sjail.json
	run jail --containers --backend landlock true
	assert_status 125
	assert_contains "containers cannot mount their images"
}

@test "pyxis's and Slurm's own container options name what to use" {
	for option in --container-image=image.sqfs --container-mounts=/a:/b --container=bundle; do
		run jail srun $option true
		assert_failure
		assert_contains "start sjail with --containers"
	done
}

# The kernel lets a mount point be renamed from a namespace in which it is none.
@test "a container that does not show the project cannot move a protected file either" {
	local move='cd /proc/self/fd/3 && mv config old'

	run jail --containers sh -c 'ch-run "$1" -- /bin/sh -c "$2" 3<.git' sh $IMAGES/image.sqfs "$move"
	assert_contains "Device or resource busy"
	run jail --containers bwrap --ro-bind $IMAGES/root / /bin/true
	assert_contains "pivot_root: Operation not permitted"
	refute alice test -e .git/old
	local open_tree='import ctypes; print(ctypes.CDLL(None).syscall(428, -100, b".", 0) >= 0)'
	assert_equal "$(alice python3 -c "$open_tree")" True
	assert_equal "$(jail --containers python3 -c "$open_tree")" False
	run jail --containers --list-syscalls
	assert_matches 'move_mount +EPERM'
	alice_sh 'ch-run "$1" -- /bin/sh -c "$2" 3<.git' $IMAGES/image.sqfs "$move"
	assert alice test -e .git/old
}

@test "a container has the image's root and none of sjail's libraries, as outside, in a job too" {
	put look 755 <<-END
		#!/bin/sh
		look='ls / /dev/null; echo "preload=\$LD_PRELOAD"'
		apptainer -s exec $IMAGES/image.sif sh -c "\$look"
		ch-run $IMAGES/image.sqfs -- /bin/sh -c "\$look"
		ch-run $IMAGES/root -- /bin/sh -c "\$look"
	END
	expected=$(tools ./look)
	run jail --containers ./look
	assert_output "$expected"
	run jail --containers srun ./look
	assert_output "$expected"
	run jail --containers --net host srun ./look
	assert_output "$expected"
}

@test "the jail ends though its FUSE server keeps the supervisor's child waiting" {
	put stall.py <<-'END'
		import ctypes, os, socket, struct, time
		INIT, OPEN, FLUSH = 26, 14, 25
		device = os.open("/dev/fuse", os.O_RDWR)
		options = f"fd={device},rootmode=100000,user_id=0,group_id=0".encode()
		open("/tmp/file", "w").close()
		assert ctypes.CDLL(None).mount(b"x", b"/tmp/file", b"fuse", 0, options) == 0
		told, tell = os.pipe()
		if os.fork() == 0:
		    while True:
		        _, kind, unique = struct.unpack_from("=IIQ", os.read(device, 1 << 20))
		        if kind == FLUSH:
		            os.write(tell, b".")
		            continue
		        body = {INIT: struct.pack("=II56x", 7, 23), OPEN: bytes(16)}.get(kind, b"")
		        os.write(device, struct.pack("=IiQ", 16 + len(body), 0 if body else -38, unique) + body)
		# Only the server may hold the device, so that its death frees all who wait.
		os.close(device)
		if os.fork() == 0:
		    channel = socket.socket(socket.AF_UNIX)
		    channel.connect("/run/sjail/channel")
		    socket.send_fds(channel, [struct.pack("=HHI", 1, 1, 0)], [os.open("/tmp/file", os.O_RDONLY)])
		    time.sleep(600)
		os.read(told, 1)
		print("stalled")
	END
	run jail --containers unshare -Urm python3 stall.py
	assert_success
	assert_output stalled
}
