#!/usr/bin/env bats
# The proxy beside Slurm: its ports stay closed, and jobs get credentials only if policy says so.

load lib/cluster
load lib/web

setup_file() {
	cluster_start --conf SrunPortRange=8080-8180
	web_start
}

@test "Slurm's ports stay closed, the site's own among them" {
	assert alice curl -sf http://allowed.example.org:8080
	for target in allowed.example.org:8080 login:6817; do
		run jail --allow login curl -sS "http://$target"
		assert_contains "Slurm's ports are always closed"
	done
	assert jail curl -sf https://allowed.example.org:8443
}

@test "a host with Slurm's clients and no cluster closes only the standard ports" {
	root mv /etc/slurm/slurm.conf{,.away}
	run jail_sh 'curl -sf http://allowed.example.org:8080 >/dev/null && echo open
		curl -sS http://allowed.example.org:6817'
	root mv /etc/slurm/slurm.conf{.away,}
	assert_line open
	assert_contains "Slurm's ports are always closed"
}

@test "a job gets a file's or a command's credential only with jobs: true, and never a variable's" {
	put ../key <<<FAKE-FILED
	web_config <<<'"credentials": [
		{ "host": "api.example.org", "header": "A", "env": "A" },
		{ "host": "api.example.org", "header": "B", "env": "B", "file": "~/key" },
		{ "host": "api.example.org", "header": "C", "env": "C", "file": "~/key", "jobs": true },
		{ "host": "api.example.org", "header": "D", "env": "D", "jobs": true,
			"command": ["/bin/sh", "-c", "echo FAKE-ON-$(hostname)"] } ]'
	put ask 755 <<-'EOF'
		#!/bin/sh
		curl -sS -H "A: $A" -H "B: $B" -H "C: $C" -H "D: $D" https://api.example.org
		env | grep FAKE- || true
	EOF
	run alice env A=FAKE-VARIABLE sjail -q bash -c \
		'./ask; sbatch -Q --wait -w node1 -o out ask >/dev/null; cat out; srun -Q -w node2 ./ask'
	assert_equal "$(uniq -c <<<"$output" | xargs)" "3 hello from api.example.org"
	run web_log '[.headers | .a, .b, .c, .d | select(startswith("FAKE")?)] | join(" ")'
	assert_output "FAKE-VARIABLE FAKE-FILED FAKE-FILED FAKE-ON-login
FAKE-FILED FAKE-ON-node1
FAKE-FILED FAKE-ON-node2"
	refute alice grep -rE 'FAKE-(VARIABLE|FILED)' /home/alice/.local/state/sjail
}

@test "a job with no credential still trusts what the login jail did, and follows a grant" {
	web_config <<<'"credentials": [ { "host": "api.example.org", "env": "A" } ]'
	put job <<-'EOF'
		#!/bin/sh
		curl -sS https://api.example.org
		until curl -s https://denied.example.org; do touch refused; sleep 0.2; done
	EOF
	job=$(alice env A=FAKE-VARIABLE sjail -q sbatch --parsable -o out job)
	wait_for alice test -e refused
	alice sjail --grant denied.example.org
	wait_job "$job"
	run alice cat out
	assert_output $'hello from api.example.org\nhello from denied.example.org'
}

@test "AWS's files are hidden without a proxy, and from jobs" {
	local keys=/home/alice/lab/keys
	local read="cat $keys; srun -Q cat $keys; echo ran"

	put $keys <<<$'[default]\naws_access_key_id = A\naws_secret_access_key = FAKE-SECRET'
	run jail --ro /home/alice/lab bash -c "$read"
	assert_equal "$(grep -c FAKE-SECRET <<<"$output")" 2
	web_config <<<'"credentials": [
		{ "host": "api.example.org", "aws": { "services": "s3", "regions": "us-east-1" } } ]'
	for mode in proxy none; do
		run alice env AWS_SHARED_CREDENTIALS_FILE=$keys sjail -q --net $mode \
			--ro /home/alice/lab bash -c "$read"
		assert_line ran
		refute_contains FAKE-SECRET
	done
}

@test "a job keeps to a rule's limit" {
	run jail --allow 'denied.example.org download' srun sh -c '
		curl -sS https://denied.example.org; curl -sS -d x https://denied.example.org/upload'
	assert_line "hello from denied.example.org"
	assert_contains "limited by the rule denied.example.org download"
	refute web_saw '.method == "POST"'
}
