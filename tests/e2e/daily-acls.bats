#!/usr/bin/env bats
# In a project that is shared through ACLs, files end up as they would outside.
# shellcheck disable=SC2016

load lib/daily

setup_file() { cluster_start; }

share() { alice setfacl -m g:lab:rwx,d:g:lab:rwx,d:u:bob:r-x "${1-.}"; }

write_work() {
	put work 755 <<-'END'
		#!/bin/bash -e
		mkdir "$1"; cd "$1"
		mkdir tree; echo a >tree/plain; echo a >tree/own; echo a >tree/bare
		setfacl -m g:lab:r--,u:4242:rw- tree/own
		setfacl -x g:lab tree/bare
		chmod 640 tree/plain
		cp -a tree copy
		cp -p tree/own kept
		sed -i s/a/b/ kept copy/plain
		cp -a tree ~/away$$; mv ~/away$$ moved
		echo a >/tmp/new$$; mv /tmp/new$$ new
		python3 -c 'import shutil; shutil.copytree("tree", "python")'
		tar --acls --numeric-owner -cf /tmp/tar$$ tree; mkdir untarred; tar --acls -xf /tmp/tar$$ -C untarred
	END
}

acls() { alice_sh 'cd "$1"; find . | sort | xargs getfacl -n' "$1"; }

@test "cp, sed, mv, tar and setfacl give the ACLs that they give outside, in jobs too" {
	share
	write_work
	alice ./work outside
	expected=$(acls outside)
	assert grep -q '^user:4242:rw-' <<<"$expected"
	for way in "--backend=native" "--backend=bwrap" "--net=cluster" "srun -Q"; do
		# shellcheck disable=SC2086
		run -0 jail $way ./work inside
		assert_output ""
		assert_equal "$(acls inside)" "$expected"
		alice rm -r inside
	done
	run -0 jail sbatch --wait -o log --wrap './work inside'
	assert_equal "$(acls inside)" "$expected"
	assert_equal "$(alice cat log)" ""
}

@test "the first start says what does not work, and that fails" {
	run alice sjail true
	refute_contains ACL
	share
	run alice sjail true
	assert_contains "$PROJECT has ACLs for others"
	assert_contains "chgrp fails here"
	run alice sjail true
	refute_contains ACL
	alice touch file
	run -1 jail chgrp lab file
	alice chgrp lab file
	run -1 jail cp -p file /tmp
	assert_contains "sjail: the jail's /tmp cannot hold an ACL"
	jail cp -r file /tmp
}

@test "no ACL is set on what is read-only, protected, or the host's own descriptor" {
	share
	put /scratch/alice/data/file <<<data
	put .sjail.json <<<'{}'
	share /scratch/alice/data
	for path in /scratch/alice/data/file .sjail.json; do
		run -1 jail --ro /scratch/alice/data setfacl -m u:4242:rw- $path
		assert_contains "Read-only file system"
	done
	run -1 alice_sh 'sjail -q setfacl -m u:4242:rw- /proc/self/fd/1 >>"$1"' /scratch/alice/data/file
	run alice getfacl -n /scratch/alice/data/file .sjail.json
	refute_contains 4242
	jail --rw /scratch/alice/data setfacl -m u:4242:rw- /scratch/alice/data/file
}

@test "the supervisor takes only ACLs, and no file of the host's" {
	put ask.py <<-'END'
		import base64, os, socket, struct, sys
		def field(data): return struct.pack("=q", len(data)) + data
		entries = (1, 6, 0), (2, 6, 4242), (4, 0, 0), (16, 6, 0), (32, 0, 0)
		acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
		words = b"set-acl", sys.argv[1].encode(), base64.b64encode(acl)
		body = struct.pack("=q", len(words)) + b"".join(map(field, words))
		channel = socket.socket(socket.AF_UNIX)
		channel.connect(os.environ.get("SJAIL_RUNTIME", "/run/sjail") + "/channel")
		socket.send_fds(channel, [struct.pack("=HHI", 1, 1, len(body)) + body], [os.open(sys.argv[2], os.O_PATH)])
		print(channel.recv(4096)[16:].decode())
	END
	alice touch file
	assert_equal "$(jail python3 ask.py system.posix_acl_access file)" '{"result":{"errno":0}}'
	run jail python3 ask.py user.note file
	assert_contains "not an ACL"
	user_config <<<'{ "seccomp": { "deny": ["setxattr", "lsetxattr", "fsetxattr"] } }'
	run jail python3 ask.py system.posix_acl_access file
	assert_contains "seccomp.deny refuses setxattr"
	user_config <<<'{ "accept_gaps": ["process-list", "late-sockets"] }'
	run jail --backend landlock python3 ask.py system.posix_acl_access "$SSH_KEY"
	assert_contains "not opened within a jail's mounts"
	run alice getfacl -n "$SSH_KEY"
	refute_contains 4242
}
