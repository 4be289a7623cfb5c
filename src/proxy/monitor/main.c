/*
 * sjail-proxy, the monitor. A jail runs it as `--prepare [--job]` and as `--serve`, with the
 * descriptors of base/layout.h. With any other arguments it stands alone.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/text.h"
#include "proxy/monitor/prepare.h"
#include "proxy/monitor/proxy.h"
#include "proxy/monitor/standalone.h"
#include "proxy/monitor/vault.h"
#include "proxy/openssl_start.h"

/* Does not return once it serves: other threads still use what a return would free. */
static int serve(const struct policy *policy, const char *token, int listener, int state,
		 int lifeline, struct err *err)
{
	static struct proxy proxy;
	static struct vault vault;

	proxy = (struct proxy){ .policy = policy, .token = token };
	upstream_init(&proxy.http_upstream, policy, environ, "http");
	upstream_init(&proxy.tunnel_upstream, policy, environ, "https");
	if (state >= 0) {
		if (vault_open(&vault, policy, state, err) < 0)
			return -1;
		proxy.vault = &vault;
	}
	if (proxy_serve(&proxy, listener, lifeline, err) == 0)
		_exit(0);
	err_report(STDERR_FILENO, "sjail-proxy", err);
	_exit(EXIT_SJAIL);
}

static int serve_jail(struct err *err)
{
	static struct policy policy;
	bool has_state = fcntl(HELPER_FD_STATE, F_GETFD) >= 0;

	if (policy_from_fd(&policy, HELPER_FD_POLICY, err) < 0)
		return -1;
	return serve(&policy, NULL, HELPER_FD_LISTEN, has_state ? HELPER_FD_STATE : -1,
		     HELPER_FD_LIFELINE, err);
}

static int serve_alone(int argc, char **argv, struct err *err)
{
	static struct standalone alone = { .listener = -1, .state = -1 };
	int result = standalone_start(&alone, argc, argv, err);

	if (result != 0)
		return result;
	return serve(&alone.policy, alone.token, alone.listener, alone.state, -1, err);
}

/* An error goes to stdout too, for sjail to report as its own. */
static int prepare(bool in_job, struct err *err)
{
	static struct policy policy;
	auto_json struct json_object *answer = NULL;

	if (policy_from_fd(&policy, HELPER_FD_POLICY, err) == 0)
		answer = prepare_credentials(&policy, in_job, HELPER_FD_STATE, err);
	if (!answer) {
		answer = json_object_new_object();
		json_add_str(answer, "error", err->cause);
		json_add_str(answer, "remedy", err->remedy);
	}
	if (puts(json_text(answer)) < 0 || fflush(stdout) != 0)
		return err_errno(err, "cannot write");
	return 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	struct err err = { 0 };
	int result;

	openssl_start();
	/* No core file, and no look at its memory or environment by the user's other processes. */
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
	    fd_fill_stdio() < 0)
		result = err_errno(&err, "cannot start");
	else if (streq(mode, "--serve") && argc == 2)
		result = serve_jail(&err);
	else if (streq(mode, "--prepare") && (argc == 2 || (argc == 3 && streq(argv[2], "--job"))))
		result = prepare(argc == 3, &err);
	else
		result = serve_alone(argc, argv, &err);
	if (result >= 0)
		return 0;
	err_report(STDERR_FILENO, "sjail-proxy", &err);
	return EXIT_SJAIL;
}
