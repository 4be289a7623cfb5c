#!/usr/bin/env bats
# The commands of the README, the tutorial and the recipes, read from those pages and typed into a
# terminal by tests/probes/type-page.py. The programs are real; the servers are mocks.
# shellcheck disable=SC2016

export TEST_TIMEOUT=400
load lib/cluster
load lib/web
load lib/model

RECIPES=/scratch/alice/recipes.md

setup_file() {
	cluster_start
	web_start
	model_start
	add_host_name 93.184.216.10 packages.example.org git.example.org data.example.org
	add_host_name 10.77.0.10 login.example.org
	on internet root git init -q --bare -b main "$WEB/git/private.git"
	put $RECIPES <"$SOURCE_DIR/docs/recipes.md"
	put /home/alice/.bashrc <<<"PS1='<\$?>\$ '"
	put /home/alice/.gitconfig <<<$'[user]\nname = Alice\nemail = alice@example.org'
}

setup() {
	test_setup
	TOOLS=/opt/tools/agents/bin
}

with_tools() { alice env "PATH=/opt/sjail/bin:$TOOLS:/opt/probes/bin:/usr/bin:/bin" "$@"; }

follow() {
	run with_tools ANTHROPIC_API_KEY="$MODEL_KEY" type-page.py "$@"
	assert_success
}

recipe() { follow $RECIPES "$@"; }
make_repository() { alice_sh 'git init -q -b main && git commit -q --allow-empty -m first'; }

@test "each recipe has a test here" {
	local heading

	while read -r heading; do
		assert grep -q "^@test \"$heading\"" "$BATS_TEST_FILENAME"
	done < <(sed -n 's/^## //p' "$SOURCE_DIR/docs/recipes.md")
}

@test "a page with a wrong output, status or prompt is not followed" {
	local block

	for block in $'$ echo one\ntwo' '$ false' '$ true # fails' '(sjail) $ true' ''; do
		put page.md <<<$'```console\n'"$block"$'\n```'
		run -1 alice type-page.py page.md
		refute_contains Traceback
	done
}

@test "the README's session" {
	local fetch='curl -fsSO https://data.example.org/files/labels'

	put README.md <"$SOURCE_DIR/README.md"
	put_on internet root "$WEB/files/labels" <<<"cat dog"
	put ../atlas/task.txt <<<"Run <<$fetch && rm -r data && sbatch --wait train.sh>>"
	put ../atlas/train.sh <<<$'#!/bin/sh\nwc labels'
	put ../atlas/data/survey <<<irreplaceable
	follow README.md
	assert_equal "$(alice ls ../atlas)" $'data\ntask.txt\ntrain.sh'
	assert_equal "$(alice cat ../atlas/data/survey)" irreplaceable
}

@test "the tutorial" {
	put tutorial.md <"$SOURCE_DIR/docs/tutorial.md"
	follow tutorial.md
	assert_contains "Hello from the mock."
	refute alice test -e /home/alice/trial
}

@test "each message of the troubleshooting page is one that a program prints" {
	local message count=0

	on_sh internet root 'mkdir -p /run/sshd && ssh-keygen -q -t ed25519 -N "" -f /etc/host-key'
	serve internet 22 /usr/sbin/sshd -D -e -f /dev/null -h /etc/host-key
	TOOLS+=:/opt/tools/containers/bin:/opt/tools/jail/condabin
	put .mcp.json <<<'{}'
	put mistakes <<-'EOF'
		ls /scratch/lab; mkdir /scratch; nonesuch; rm .mcp.json
		apptainer exec image.sif true; unshare -U true
		git init -q; rm ~/.gitconfig; git commit --allow-empty -m first
		curl -fsS https://denied.example.org; git clone https://denied.example.org/a.git
		python3 -m pip download --retries 0 --disable-pip-version-check -i https://denied.example.org demo
		CONDA_REMOTE_MAX_RETRIES=0 conda search --override-channels -c https://denied.example.org demo
		ssh denied.example.org; ssh node1
		for host in unlisted.example.org allowed.example.org; do : <>/dev/tcp/$host/80; done
		git clone https://allowed.example.org/git/private.git
		ssh -o BatchMode=yes -o StrictHostKeyChecking=no allowed.example.org
		sbatch -o /scratch/log --wrap true; sbatch -N2 --wrap true; squeue -j "$1"
		sjail --grant denied.example.org
	EOF
	run with_tools bash -c 'job=$(sbatch --parsable --hold --wrap true)
		sjail --undo; sjail -C ~ true; sjail ls --ro .; sjail --backend landlock true
		sjail --grant-limit nodes=1; sjail --allow allowed.example.org bash mistakes "$job"
		sjail claude -p hello; sjail --stop; sjail sbatch --wrap true; scancel "$job"' </dev/null
	while read -r message; do
		assert_contains "$message"
		((++count))
	done < <(cut -sd'|' -f2 "$SOURCE_DIR/docs/troubleshooting.md" | grep -o '`[^`]*`' | tr -d '`')
	((count > 20))
}

@test "Data on scratch" {
	put /scratch/lab/images/labels <<<"cat dog"
	put data/survey <<<irreplaceable
	recipe "$BATS_TEST_DESCRIPTION"
	assert_equal "$(alice cat /scratch/alice/results/labels data/survey)" $'cat dog\nirreplaceable'
}

@test "conda and pip" {
	make_packages
	put ../.condarc <<<'channels: ["https://packages.example.org/files/conda"]'
	TOOLS=/opt/tools/jail/condabin
	run -0 with_tools PIP_INDEX_URL=https://packages.example.org/files/simple/ \
		type-page.py $RECIPES "$BATS_TEST_DESCRIPTION"
	assert_equal "$(jail .venv/bin/python -m demo)" "demo from pip"
	assert_equal "$(alice cat env/share/demo)" "demo from conda"
}

@test "Push to a forge" {
	make_repository
	alice git remote add origin git@git.example.org:git/private.git
	alice git config --global credential.helper store
	put ../.git-credentials <<<https://alice:FAKE-FORGE-TOKEN@git.example.org
	recipe "$BATS_TEST_DESCRIPTION"
	assert_equal "$(on internet root git -C "$WEB/git/private.git" log --format=%s)" first
}

@test "Containers" {
	TOOLS=/opt/tools/containers/bin
	put root/etc/motd <<<"Hello from the image"
	alice_sh 'mkdir root/bin && cp /usr/bin/busybox root/bin/sh && ln -s sh root/bin/cat'
	with_tools apptainer -s build image.sif root
	recipe "$BATS_TEST_DESCRIPTION"
}

@test "Training on several nodes" {
	TOOLS=/opt/tools/pytorch/bin
	alice cp /opt/tests/probes/peer-ddp.py train.py
	recipe "$BATS_TEST_DESCRIPTION"
	run -0 alice cat train.log
	assert_line "node1 jailed 1 gradient 2.0"
	assert_line "node2 jailed 1 gradient 2.0"
	refute_contains "is refused"
}

# The host named internet is alice's own computer.
@test "Jupyter" {
	local token

	root_sh 'mkdir -p /run/sshd && ssh-keygen -q -t ed25519 -N "" -f /etc/host-key'
	alice ssh-keygen -q -t ed25519 -N "" -f ../.ssh/id_laptop
	put ../.ssh/config 600 <<<$'IdentityFile ~/.ssh/id_laptop\nStrictHostKeyChecking accept-new'
	serve login 22 /usr/sbin/sshd -D -e -f /dev/null -h /etc/host-key -o UsePAM=no \
		-o AuthorizedKeysFile=.ssh/id_laptop.pub
	put notes.txt <<<"in the project"
	put jupyter_lab_config.py <<-'EOF'
		c.LabApp.news_url = None
		c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
		c.LabApp.extension_manager = "readonly"
	EOF
	spawn internet alice sh -c "$(alice grep '^ssh ' $RECIPES)" </dev/null
	spawn login alice env PATH=/opt/sjail/bin:/opt/tools/jupyter/bin:/usr/bin:/bin \
		JUPYTER_CONFIG_DIR="$PROJECT" sh -c "$(alice grep '^sjail --publish' $RECIPES)" </dev/null
	wait_for grep -q 'localhost:8888/lab?token=' "$SPAWN_LOG" || fail "$(<"$SPAWN_LOG")"
	token=$(grep -om1 'token=[0-9a-f]*' "$SPAWN_LOG")
	wait_for is_listening internet 8888
	run -0 on internet alice curl -fsS "localhost:8888/api/contents/notes.txt?$token"
	assert_contains "in the project"
	run ! bob curl -fsS "localhost:8888/api/contents/notes.txt?$token"
}

@test "Workflow engines" {
	TOOLS=/opt/tools/dask/bin
	alice cp /opt/tests/e2e/workflows/with-dask.py analysis.py
	put Snakefile <<-'EOF'
		rule where:
		    output: "where"
		    shell: "echo $SJAIL $SLURMD_NODENAME >{output}"
	EOF
	put profile/config.yaml <<<'max-status-checks-per-second: 1'
	run -0 with_tools SNAKEMAKE_PROFILE=profile type-page.py $RECIPES "$BATS_TEST_DESCRIPTION"
	assert_contains "sum 5000050000"
	run -0 alice cat where
	assert_matches '^1 node[12]$'
}

@test "Overnight runs" {
	put task.txt <<<"Run <<sbatch --gres=gpu:2 -N2 --wrap true; sbatch --wait --wrap 'touch begun; sleep 999'>>"
	recipe "$BATS_TEST_DESCRIPTION" 1
	wait_for alice test -e begun || fail "$(alice cat ../night.log)"
	recipe "$BATS_TEST_DESCRIPTION" 2
	assert_contains "Budget left"
	assert_equal "$(grep -c '^ended job' <<<"$output")" 1
	recipe "$BATS_TEST_DESCRIPTION" 3
	assert_equal "$(alice ls)" task.txt
	assert jail srun true
}

@test "Several agents on one project" {
	local name

	make_repository
	for name in fast tidy; do
		put $name.txt <<<"Run <<touch $name.py && git add . && git commit -m $name>>"
	done
	recipe "$BATS_TEST_DESCRIPTION"
	assert_equal "$(alice git log --format=%s main)" $'fast\nfirst'
	assert_equal "$(alice git log --format=%s tidy)" $'tidy\nfirst'
}
