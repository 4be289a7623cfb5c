/* sjail-connect HOST PORT: joins stdin and stdout to a host through the proxy, as ssh wants. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/hostrule.h"

#define REPLY_BYTES_MAX 8192

static int dial_proxy(struct err *err)
{
	const struct address loopback = { AF_INET, { 127, 0, 0, 1 } };
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_storage peer;
	socklen_t len = address_to_socket(&loopback, INSIDE_PROXY_PORT, &peer);

	if (fd < 0 || connect(fd, (struct sockaddr *)&peer, len) < 0)
		return err_errno(err, "cannot reach the jail's proxy");
	return take_fd(&fd);
}

/* Reads a byte at a time, because what follows the head belongs to the caller. */
static int read_reply(int fd, struct err *err)
{
	auto_buf struct buf head = { 0 };
	auto_free char *line = NULL;
	char byte, *reason, *remedy;

	while (!ends_with(buf_str(&head), "\r\n\r\n")) {
		if (head.len == REPLY_BYTES_MAX || fd_read_full(fd, &byte, 1) != 1)
			return err_set(err, "the jail's proxy did not answer");
		buf_add_char(&head, byte);
	}
	if (starts_with(buf_str(&head), "HTTP/1.1 200 "))
		return 0;
	line = xstrndup(buf_str(&head), strcspn(buf_str(&head), "\r"));
	reason = strstr(line, "sjail: ");
	remedy = strstr(line, "; fix: ");
	if (remedy)
		*remedy = '\0';
	err_set(err, "%s", reason ? reason + strlen("sjail: ") : line);
	return remedy ? err_remedy(err, "%s", remedy + strlen("; fix: ")) : -1;
}

static int open_tunnel(const char *name, const char *port_text, struct err *err)
{
	auto_free char *target = NULL;
	auto_free char *request = NULL;
	auto_fd int fd = -1;
	unsigned long long port;
	struct host host;

	if (host_parse(&host, name, strlen(name), err) < 0)
		return -1;
	if (!text_to_uint(port_text, PORT_MAX, &port) || port == 0)
		return err_set(err, "'%s' is not a port", port_text);
	target = host_format(&host, (unsigned int)port);
	request = xasprintf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
	fd = dial_proxy(err);
	if (fd < 0)
		return -1;
	if (fd_write_all(fd, request, strlen(request)) < 0)
		return err_errno(err, "cannot write to the jail's proxy");
	return read_reply(fd, err) < 0 ? -1 : take_fd(&fd);
}

static int copy(int from, int to)
{
	char data[65536];

	for (;;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(from, data, sizeof(data)));

		if (got < 0 && errno == EAGAIN && fd_wait(from, POLLIN, -1) > 0)
			continue;
		if (got <= 0)
			return (int)got;
		if (fd_write_all(to, data, (size_t)got) < 0)
			return -1;
	}
}

static void *send_input(void *tunnel)
{
	copy(STDIN_FILENO, *(int *)tunnel);
	shutdown(*(int *)tunnel, SHUT_WR);
	return NULL;
}

int main(int argc, char **argv)
{
	static int tunnel;
	struct err err = { 0 };
	pthread_t sender;

	if (argc != 3) {
		fputs("usage: sjail-connect HOST PORT\n", stderr);
		return 2;
	}
	(void)signal(SIGPIPE, SIG_IGN);
	tunnel = open_tunnel(argv[1], argv[2], &err);
	if (tunnel >= 0) {
		errno = pthread_create(&sender, NULL, send_input, &tunnel);
		if (errno == 0 && (copy(tunnel, STDOUT_FILENO) == 0 || errno == EPIPE))
			return 0;
		err_errno(&err, "the connection to %s broke", argv[1]);
	}
	err_report(STDERR_FILENO, "sjail", &err);
	return 1;
}
