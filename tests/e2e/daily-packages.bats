#!/usr/bin/env bats
# New packages go to the private home, and the user's own stay in sight and untouched.
# shellcheck disable=SC2016,SC2088

load lib/daily

setup_file() { cluster_start; }

LOCAL_PATH=PATH=/home/alice/.local/bin:/opt/sjail/bin:/usr/bin
PIP="python3 -m pip -q install --user --no-index --break-system-packages"

outside() { alice env $LOCAL_PATH bash -ec "$1"; }
# inside TEXT [FLAG]...
inside() { alice env $LOCAL_PATH sjail -q "${@:2}" bash -ec "$1"; }
real_home() { alice_sh 'cd; find .local/{bin,lib,include,share} R ! -type d -exec cksum {} + 2>&1 | sort'; }

# wheel NAME VERSION [REQUIREMENT]: a module and a command that print the name and the version.
wheel() {
	alice python3 - "$@" <<-'END'
		import sys, zipfile
		name, version, *needs = sys.argv[1:]
		info = f"{name}-{version}.dist-info"
		files = {
		    f"{name}/__init__.py": f"def main(): print('{name} {version}')",
		    f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
		    + "".join(f"Requires-Dist: {need}\n" for need in needs),
		    f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		    f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
		    f"{info}/RECORD": "",
		}
		with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
		    for path, text in files.items():
		        wheel.writestr(path, text)
	END
}

# r_package NAME VERSION
r_package() {
	printf 'Package: %s\nVersion: %s\nTitle: T\nDescription: D.\nLicense: MIT\nAuthor: A\nMaintainer: A <a@example.org>\n' \
		"$1" "$2" | put "$1$2/DESCRIPTION"
	put "$1$2/NAMESPACE" <<<'export(say)'
	put "$1$2/R/say.R" <<<"say <- function() writeLines('$1 $2')"
}

# c_package NAME VERSION: a program, and a library that it finds by its absolute path.
c_package() {
	put "$1$2/lib.c" <<<"const char *word(void) { return \"$1 $2\"; }"
	put "$1$2/main.c" <<<'int puts(const char *); char *word(void); int main() { puts(word()); }'
	put "$1$2/Makefile" <<-END
		P = \$(HOME)/.local
		install: ; cc -shared -fPIC -o lib$1.so lib.c && cc -o $1 main.c -L. -l$1 -Wl,-rpath,\$P/lib && \\
		install -Dt \$P/bin $1 && install -Dt \$P/lib lib$1.so && install -D lib.c \$P/include/$1.h && \\
		install -D lib.c \$P/lib/pkgconfig/$1.pc && install -D lib.c \$P/share/man/man1/$1.1
	END
}

@test "pip install --user adds and upgrades packages, for later jails and jobs too" {
	wheel old 1
	wheel old 2
	wheel new 1 old
	outside "$PIP old-1-*.whl"
	before=$(real_home)
	assert_equal "$(inside "$PIP new-*.whl; old; new")" $'old 1\nnew 1'
	assert_equal "$(inside "$PIP old-2-*.whl; old")" "old 2"
	assert_equal "$(inside 'srun -Q bash -c "old; new"')" $'old 2\nnew 1'
	# Without ~/.local/bin on PATH, only Python's own directory is mapped.
	assert_equal "$(jail python3 -c 'import new; new.main()')" "new 1"
	assert_equal "$(real_home)" "$before"
	new_project other
	assert_equal "$(inside 'old; type new || true' 2>/dev/null)" "old 1"
	assert_equal "$(jail python3 -c 'import old; old.main()')" "old 1"
}

@test "R's install.packages() adds and upgrades packages" {
	local install='Rscript -e "install.packages(commandArgs(TRUE), repos = NULL, quiet = TRUE)"'

	r_package old 1.0
	r_package old 2.0
	r_package new 1.0
	outside "Rscript -e 'dir.create(Sys.getenv(\"R_LIBS_USER\"), recursive = TRUE)'; $install old1.0"
	before=$(real_home)
	run inside "$install new1.0; Rscript -e 'old::say(); new::say()'; $install old2.0"
	assert_output $'old 1.0\nnew 1.0'
	assert_equal "$(inside "srun -Q Rscript -e 'old::say(); new::say()'")" $'old 2.0\nnew 1.0'
	assert_equal "$(real_home)" "$before"
}

@test "make install to ~/.local adds and upgrades programs, in each home and backend that mounts" {
	c_package old 1
	c_package old 2
	c_package new 1
	outside 'make -sC old1 install'
	before=$(real_home)
	for flag in --home=tmpfs --backend=bwrap --backend=native; do
		run inside 'make -sC new1 install; old; new; cd ~/.local; ls include/* lib/pkgconfig/* share/man/*/* | xargs
			make -sC "$SJAIL_PROJECT/old2" install; old' $flag
		assert_output "old 1
new 1
include/new.h include/old.h lib/pkgconfig/new.pc lib/pkgconfig/old.pc share/man/man1/new.1 share/man/man1/old.1
old 2"
		[[ $flag == *tmpfs ]] || alice sjail --remove-home "$PROJECT"
	done
	user_config <<<'{ "accept_gaps": ["process-list", "late-sockets"] }'
	assert_equal "$(inside old --backend=landlock)" "old 1"
	assert_equal "$(real_home)" "$before"
}

@test "the jail follows what is installed and removed outside, and cannot write through to it" {
	put /home/alice/.local/bin/one 755 <<<$'#!/bin/sh\necho one'
	assert_equal "$(inside 'ls ~/.local/bin')" one
	outside 'mv ~/.local/bin/{one,two}'
	assert_equal "$(inside 'ls ~/.local/bin; two')" $'two\none'
	run -1 inside 'echo changed >~/.local/bin/two'
	assert_contains "Read-only file system"
	assert_equal "$(outside two)" one
}

@test "a site's wrapper far down a long PATH still leads to Slurm" {
	root mkdir -p /apps/{1..20}/bin
	put_on login root /apps/20/bin/sinfo 755 <<<$'#!/bin/sh\nexec /usr/bin/sinfo "$@"'
	path=$(echo /apps/{1..20}/bin | tr ' ' :):/opt/sjail/bin:/usr/bin
	run -0 alice env PATH="$path" sjail -q bash -c 'cmp /apps/20/bin/sinfo /usr/bin/sinfo && sinfo -hp main -o %R'
	assert_output main
}

@test "what is hidden among the packages stays hidden" {
	put /home/alice/.local/bin/secret <<<private
	assert_equal "$(inside 'cat ~/.local/bin/secret')" private
	run inside 'grep -R private ~/.local; ls ~/.local/bin' --hide /home/alice/.local/bin/secret
	refute_contains private
}

@test "links that a jail leaves in the private home lead sjail nowhere" {
	put /home/alice/.local/bin/tool <<<tool
	put /home/alice/.local/lib/python3.11/site-packages/mine.py <<<''
	alice mkdir /scratch/alice/target
	inside 'rm -r ~/.local/{bin,lib/python3.11/site-packages}
		ln -s /scratch/alice/target ~/.local/bin
		ln -s /scratch/alice/target ~/.local/lib/python3.11/site-packages'
	assert_equal "$(inside 'cat ~/.local/bin/tool')" tool
	assert_equal "$(alice ls -A /scratch/alice/target)" ""
}

@test "a directory that a variable names within a Python package is at its own path" {
	local libs=/home/alice/.local/lib/python3.11/site-packages/gpu/lib

	put $libs/libgpu.so <<<library
	put /home/alice/.local/bin/tool <<<tool
	run alice env $LOCAL_PATH LD_LIBRARY_PATH=/home/alice/.local/lib:$libs sjail -q cat $libs/libgpu.so
	assert_output library
}

@test "packages stay in sight and writable whichever of their directories a start's variables name" {
	local lib=/home/alice/.local/lib r=/home/alice/R/any-library/4.2 variables
	local look="cat $lib/pkgconfig/mine.pc $r/mine/DESCRIPTION; touch $lib/pkgconfig/new.pc $r/new"

	put $lib/pkgconfig/mine.pc <<<one
	put $r/mine/DESCRIPTION <<<two
	for variables in LD_LIBRARY_PATH=$lib "PKG_CONFIG_PATH=$lib/pkgconfig R_LIBS_USER=$r" \
		"PKG_CONFIG_PATH=$lib/pkgconfig LD_LIBRARY_PATH=$lib"; do
		# shellcheck disable=SC2086 # several words
		run alice env $variables sjail -q sh -c "$look"
		assert_output $'one\ntwo'
	done
}
