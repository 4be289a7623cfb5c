# shellcheck shell=bash
# The mock model of tests/probes/model-api.py beside the mock web. Load it after lib/web.
#
#   model_start     in setup_file, after web_start. The site's policy then trusts both mocks.
#   $MODEL_KEY      the key that it accepts

# shellcheck disable=SC2034 # for the tests
MODEL_KEY=FAKE-REAL-key

# It runs on node2, because the mock web has port 443 of the internet.
model_start() {
	local ca=$BATS_FILE_TMPDIR/ca

	add_host_name 10.77.0.12 api.anthropic.com api.openai.com
	(
		cd "$BATS_FILE_TMPDIR" || exit
		make_certificate model -CA "$ca.crt" -CAkey "$ca.key" -addext basicConstraints=CA:FALSE \
			-addext subjectAltName=DNS:api.anthropic.com,DNS:api.openai.com
		put_on node2 root /etc/model.pem 600 <model.pem
	)
	site_policy <<<"{ \"network\": { \"ca_file\": \"$WEB_CA\" } }"
	serve node2 443 model-api.py /etc/model.pem /etc/model.pem /var/log/model-api.json
}
