#include "proxy/monitor/standalone.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/recipe/recipe.h"
#include "policy/proxy_kit.h"
#include "proxy/http_text.h"
#include "proxy/monitor/dial.h"
#include "proxy/monitor/source.h"

#define TOKEN_RANDOM_BYTES 24
#define TOKEN_LENGTH_MIN 16
#define TOKEN_LENGTH_MAX 255 /* SOCKS has one byte for it */

static const char usage[] =
	"usage: sjail-proxy --listen HOST:PORT --out DIR [OPTION]...\n"
	"Serve a project's allow-list and credentials to a container.\n"
	"\n"
	"  --listen HOST:PORT     where to listen\n"
	"  --out DIR              where to write env, the certificates and home/; show it to\n"
	"                         the container as " INSIDE_DIR "\n"
	"  --advertise HOST:PORT  the proxy's address as the container sees it\n"
	"  --token-file FILE      the password that clients must give (default: a new one)\n"
	"  -C, --project DIR      what the container can write (default: this directory)\n"
	"  --profile NAME  --config FILE  --no-config    as for sjail\n"
	"  --help  --version\n";

struct options {
	struct policy_request request;
	const char *listen, *out, *advertise, *token_file;
};

static int parse_options(struct options *options, int argc, char **argv, struct err *err)
{
	static const struct option known[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "out", required_argument, NULL, 'o' },
		{ "advertise", required_argument, NULL, 'a' },
		{ "token-file", required_argument, NULL, 't' },
		{ "project", required_argument, NULL, 'C' },
		{ "profile", required_argument, NULL, 'p' },
		{ "config", required_argument, NULL, 'c' },
		{ "no-config", no_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	const char **const values[] = {
		&options->listen,	   &options->out,
		&options->advertise,	   &options->token_file,
		&options->request.project, &options->request.profile,
		&options->request.config,
	};
	int letter;

	opterr = 0;
	while ((letter = getopt_long(argc, argv, "C:", known, NULL)) != -1 && letter != '?') {
		if (letter == 'h' || letter == 'v') {
			fputs(letter == 'h' ? usage : "sjail-proxy " PACKAGE_VERSION "\n", stdout);
			return 1;
		}
		options->request.no_config |= letter == 'n';
		for (size_t i = 0; i < ARRAY_LEN(values); i++)
			if (letter == known[i].val)
				*values[i] = optarg;
	}
	if (letter == '?' || optind < argc)
		err_set(err, "'%s' is unknown, or lacks its value", argv[optind - (letter == '?')]);
	else if (!options->listen || !options->out)
		err_set(err, "--listen and --out are both needed");
	else
		return 0;
	return err_remedy(err, "see sjail-proxy --help");
}

static int parse_endpoint(const char *text, struct host *host, unsigned int *port, struct err *err)
{
	*port = 0;
	if (host_parse_port(host, port, text, err) < 0)
		return -1;
	return *port ? 0 : err_set(err, "'%s' is not HOST:PORT", text);
}

static int listen_at(const char *text, struct err *err)
{
	struct sockaddr_storage local;
	struct addresses addresses;
	auto_fd int fd = -1;
	const int on = 1;
	unsigned int port;
	struct host host;
	socklen_t len;

	if (parse_endpoint(text, &host, &port, err) < 0 || dial_resolve(&addresses, &host, err) < 0)
		return err_prefix(err, "--listen");
	len = address_to_socket(&addresses.v[0], port, &local);
	fd = socket(local.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&local, len) < 0 || listen(fd, SOMAXCONN) < 0)
		return err_errno(err, "cannot listen on %s", text);
	return take_fd(&fd);
}

static char *make_token(const char *file, struct err *err)
{
	auto_buf struct buf text = { 0 };
	auto_free char *token = NULL;

	if (!file)
		return text_random_hex(TOKEN_RANDOM_BYTES);
	if (file_read(AT_FDCWD, file, &text, 2 * TOKEN_LENGTH_MAX) < 0) {
		err_errno(err, "cannot read %s", file);
		return NULL;
	}
	token = source_check_secret(buf_str(&text), err);
	if (token && strlen(token) >= TOKEN_LENGTH_MIN && strlen(token) <= TOKEN_LENGTH_MAX)
		return take_ptr(&token);
	err_set(err, "%s must hold one line of %d to %d characters", file, TOKEN_LENGTH_MIN,
		TOKEN_LENGTH_MAX);
	return NULL;
}

/* If the container could write there, it could turn these files into links. */
static char *make_out_dir(const struct policy *policy, const char *path, struct err *err)
{
	auto_free char *cwd = getcwd(NULL, 0);
	auto_free char *full = path_join(cwd ? cwd : "/", path);
	char *real = policy_trusted_path(policy, full, err);

	if (real || err->errnum != ENOENT)
		return real;
	if (file_make_dirs(full, 0700) == 0)
		return policy_trusted_path(policy, full, err);
	err_errno(err, "cannot make %s", full);
	return NULL;
}

static int write_file(const char *dir, const char *name, const char *text, mode_t mode,
		      struct err *err)
{
	auto_free char *path = path_join(dir, name);

	if (file_replace(AT_FDCWD, path, text, strlen(text), mode) < 0)
		return err_errno(err, "cannot write %s", path);
	return 0;
}

/* The env file comes last, so that a script can wait for it. */
static int write_client_files(const struct proxy_kit *kit, const struct strv *env, const char *dir,
			      struct err *err)
{
	auto_free char *home = path_join(dir, "home");
	auto_buf struct buf lines = { 0 };

	if (file_make_dirs(home, 0700) < 0)
		return err_errno(err, "cannot make %s", home);
	for (size_t i = 0; i < kit->login_count; i++)
		if (proxy_login_write(&kit->logins[i], home, err) < 0)
			return -1;
	if (kit->bundle &&
	    (write_file(dir, path_base(INSIDE_EXTRA_CA), kit->extra_authorities, 0644, err) < 0 ||
	     write_file(dir, path_base(INSIDE_BUNDLE), kit->bundle, 0644, err) < 0))
		return -1;
	strv_each(entry, env)
		buf_addf(&lines, "%s\n", *entry);
	return write_file(dir, "env", buf_str(&lines), 0600, err);
}

static int equip_client(struct standalone *standalone, const struct options *options,
			struct err *err)
{
	const struct policy *policy = &standalone->policy;
	auto_free char *dir = make_out_dir(policy, options->out, err);
	auto_free char *authority = NULL;
	auto_buf struct buf url = { 0 };
	auto_proxy_kit struct proxy_kit kit = { .state = -1 };
	auto_strv struct strv env = { 0 };
	unsigned int port;
	struct host host;

	if (!dir)
		return err_prefix(err, "--out");
	if (parse_endpoint(options->advertise ?: options->listen, &host, &port, err) < 0)
		return err_prefix(err, "--advertise");
	authority = host_format(&host, port);
	buf_add_str(&url, "http://sjail:");
	http_escape(&url, standalone->token, strlen(standalone->token));
	buf_addf(&url, "@%s", authority);
	proxy_set_variables(&env, buf_str(&url));
	if (proxy_kit_make(&kit, policy, &env, environ, false, err) < 0)
		return -1;
	standalone->state = take_fd(&kit.state);
	return write_client_files(&kit, &env, dir, err);
}

int standalone_start(struct standalone *standalone, int argc, char **argv, struct err *err)
{
	static struct strv env;
	struct options options = { .request.env = environ };
	struct policy *policy = &standalone->policy;
	int result = parse_options(&options, argc, argv, err);

	if (result != 0)
		return result;
	if (policy_make(policy, &options.request, err) < 0)
		return -1;
	if (policy->net.mode == NET_NONE)
		return err_set(err, "network.mode is none, so there is nothing to serve");
	standalone->token = make_token(options.token_file, err);
	standalone->listener = standalone->token ? listen_at(options.listen, err) : -1;
	if (standalone->listener < 0)
		return -1;
	result = equip_client(standalone, &options, err);
	proxy_env(&env, policy, environ);
	environ = env.v;
	return result;
}
