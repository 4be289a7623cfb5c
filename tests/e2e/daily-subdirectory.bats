#!/usr/bin/env bats
# sjail in a directory within a project, and a job script's usual mail address.
# shellcheck disable=SC2016 # the quoted text is for shells in the cluster

load lib/daily

setup_file() {
	cluster_start
	echo "from the web" | put_on internet root /var/www/index.html
	serve internet 80 python3 -m http.server --directory /var/www 80
}

@test "a start within a repository says so, widens nothing, and names a flag that works" {
	alice_sh 'git init -q; mkdir -p src/deep; touch top'
	CWD=$PROJECT/src/deep run alice sjail ls "$PROJECT/top"
	assert_failure
	assert_contains "not the rest of the repository around it"
	assert_contains "add -C $PROJECT;"
	CWD=$PROJECT/src/deep run alice sjail -C "$PROJECT" sh -c 'pwd; git status --short'
	assert_success
	assert_line "$PROJECT/src/deep"
	assert_line "?? ../../top"
	CWD=$PROJECT/src/deep run alice sjail -C . true
	refute_contains "around it"
}

@test "a grant and the log reach the jail that runs in the project around" {
	alice mkdir src
	CWD=$PROJECT/src jail true
	spawn login alice sjail -q sh -c 'touch ready; until curl -sf allowed.example.org; do sleep 1; done'
	wait_for alice test -e ready
	CWD=$PROJECT/src run alice sjail --grant allowed.example.org:80
	assert_success
	assert_contains "this is for the project $PROJECT;"
	wait_spawn
	assert_contains "from the web"

	alice mkdir docs
	CWD=$PROJECT/docs run alice sjail --log --event grant
	assert_contains allowed.example.org
	CWD=$PROJECT/docs alice sjail --revoke allowed.example.org:80
	refute jail curl -sf allowed.example.org
}

@test "a repository of its own within a project is not part of it" {
	jail true
	alice git init -q inner
	CWD=$PROJECT/inner run alice sjail --grant allowed.example.org:80
	assert_success
	refute_contains "this is for the project"
	refute jail curl -sf allowed.example.org
}

mail_to() { run jail sbatch --test-only --mail-type=END --mail-user="$1" --wrap true; }

@test "mail may go to the addresses in the real home, and to none that a jail could add" {
	alice git config --global user.email alice@example.org
	printf '%s\r\n' '# old@example.org' '\alice, Alice <a.lab@example.org>' \
		'"|filter piped@example.org"' | put /home/alice/.forward
	jail_sh 'git config --global user.email eve@example.org; echo eve@example.org >~/.forward'
	for address in alice@example.org a.lab@example.org; do
		mail_to $address
		assert_success
	done
	for address in eve@example.org old@example.org piped@example.org; do
		mail_to $address
		assert_failure
		assert_contains "mail to $address would carry data out"
	done
	site_policy <<<'{ "enforce": { "slurm": { "mail": [] } } }'
	mail_to alice@example.org
	assert_failure
}
