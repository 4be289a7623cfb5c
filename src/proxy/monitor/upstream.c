#include "proxy/monitor/upstream.h"

#include <ctype.h>
#include <poll.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/http_text.h"
#include "proxy/limits.h"

#define DEFAULT_PORT 1080 /* as curl has it */

static const char *variable(char *const *env, const char *prefix)
{
	auto_free char *name = xasprintf("%s_proxy", prefix);
	const char *value = env_get(env, name);

	if (value && value[0])
		return value;
	for (char *at = name; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	value = env_get(env, name);
	return value && value[0] ? value : NULL;
}

static char *basic_login(const char *text, size_t len)
{
	auto_buf struct buf plain = { 0 };
	auto_buf struct buf value = { 0 };

	http_unescape(&plain, text, len);
	if (!memchr(text, ':', len))
		buf_add_char(&plain, ':');
	buf_add_str(&value, "Basic ");
	base64_encode(&value, plain.data, plain.len);
	return buf_take(&value);
}

/* An error never quotes the URL, which may hold a password. */
static void parse_url(struct upstream *upstream, const char *url)
{
	const char *rest = starts_with(url, "http://") ? url + strlen("http://") : url;
	const char *at = strrchr(rest, '@'), *start = at ? at + 1 : rest;
	auto_free char *authority = xstrndup(start, strcspn(start, "/"));
	struct err ignored;

	upstream->used = true;
	upstream->port = DEFAULT_PORT;
	if (strstr(rest, "://") ||
	    host_parse_port(&upstream->host, &upstream->port, authority, &ignored) < 0) {
		http_fault(&upstream->fault, 502, "the upstream proxy is not http://HOST:PORT");
		err_remedy(&upstream->fault, "correct network.upstream, or https_proxy outside");
	} else if (at) {
		upstream->authorization = basic_login(rest, (size_t)(at - rest));
	}
}

static void parse_bypass(struct upstream *upstream, const char *list)
{
	auto_strv struct strv entries = { 0 };

	strv_split(&upstream->bypass, "localhost 127.0.0.0/8 ::1", " ");
	strv_split(&entries, list ? list : "", ", ");
	strv_each(entry, &entries) {
		const char *name = streq(*entry, "*") ? *entry : *entry + strspn(*entry, "*.");

		strv_push(&upstream->bypass, name);
		strv_pushf(&upstream->bypass, "*.%s", name);
	}
}

void upstream_init(struct upstream *upstream, const struct policy *policy, char *const *env,
		   const char *scheme)
{
	const char *url = variable(env, scheme);
	struct upstream named = { 0 };

	*upstream = (struct upstream){ 0 };
	if (url || (url = variable(env, "all")))
		parse_url(upstream, url);
	if (policy->net.upstream) {
		parse_url(&named, policy->net.upstream);
		/* Policy holds no password, but a variable that names the same proxy may. */
		if (!named.authorization && streq(named.host.name, upstream->host.name) &&
		    named.port == upstream->port)
			named.authorization = take_ptr(&upstream->authorization);
		upstream_free(upstream);
		*upstream = named;
	}
	parse_bypass(upstream, variable(env, "no"));
}

void upstream_free(struct upstream *upstream)
{
	free(upstream->authorization);
	strv_free(&upstream->bypass);
}

bool upstream_serves(const struct upstream *upstream, const struct host *host, unsigned int port)
{
	struct hostrule rule;
	struct err ignored;

	if (!upstream->used)
		return false;
	strv_each(text, &upstream->bypass)
		if (hostrule_parse(&rule, *text, &ignored) == 0 &&
		    hostrule_matches(&rule, host, port))
			return false;
	return true;
}

static int send_head(const struct upstream *upstream, int fd, struct buf *head, const char *end,
		     struct err *err)
{
	if (upstream->authorization)
		buf_addf(head, "Proxy-Authorization: %s\r\n", upstream->authorization);
	buf_add_str(head, end);
	if (fd_write_all(fd, head->data, head->len) < 0)
		return err_errno(err, "cannot write to the upstream proxy");
	return 0;
}

/* A byte at a time, because what follows the head is the tunnel's. Only the status is looked at. */
static int read_status(int fd, struct err *err)
{
	long long deadline = clock_ms() + CONNECT_MS;
	auto_buf struct buf head = { 0 };
	const char *code;

	while (!ends_with(buf_str(&head), "\n\r\n") && !ends_with(buf_str(&head), "\n\n")) {
		long long left = deadline - clock_ms();
		char byte = '\0';

		if (left <= 0 || fd_wait(fd, POLLIN, (int)left) <= 0)
			return http_fault(err, 502, "the upstream proxy did not answer in time");
		if (head.len == HEAD_BYTES_MAX || read(fd, &byte, 1) != 1 || !byte)
			return http_fault(err, 502, "the upstream proxy's reply is incomplete");
		buf_add_char(&head, byte);
	}
	code = buf_str(&head) + strcspn(buf_str(&head), " ");
	if (!starts_with(buf_str(&head), "HTTP/1.") || !*code ||
	    strspn(code + 1, "0123456789") != 3)
		return http_fault(err, 502, "the upstream proxy's reply is not HTTP");
	return (int)strtol(code, NULL, 10);
}

int upstream_tunnel(const struct upstream *upstream, int fd, const char *target, struct err *err)
{
	auto_buf struct buf head = { 0 };
	int status;

	buf_addf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
	if (send_head(upstream, fd, &head, "\r\n", err) < 0 || (status = read_status(fd, err)) < 0)
		return -1;
	if (status / 100 == 2)
		return 0;
	http_fault(err, 502, "the upstream proxy %s answered %d", upstream->host.name, status);
	if (status == 407)
		return err_remedy(err, "outside the jail, put USER:PASSWORD@ in https_proxy");
	return -1;
}

static bool is_request_line(const char *method, const char *path)
{
	return method[0] && !method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")] &&
	       !streq(method, "CONNECT") && path[0] == '/' &&
	       strlen(method) + strlen(path) < HEAD_BYTES_MAX &&
	       !path[strcspn(path, " \t\r\n\v\f")];
}

int upstream_begin_request(const struct upstream *upstream, int fd, const char *authority,
			   const char *method, const char *path, struct err *err)
{
	auto_free char *host = xasprintf("Host: %s\r\n", authority);
	auto_buf struct buf head = { 0 };

	if (!is_request_line(method, path))
		return http_fault(err, 400, "the request's first line is malformed");
	buf_addf(&head, "%s http://%s%s HTTP/1.1\r\nConnection: close\r\n", method, authority,
		 path);
	/* Host is last: a folded line could add to it, and the URL overrides it. */
	return send_head(upstream, fd, &head, host, err);
}
