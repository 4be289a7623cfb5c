/*
 * A monitor in a thread, with this process as its network side. Policy allows only two ports that
 * the fixture listens on: the credentials' host, and another.
 */
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/monitor/prepare.h"
#include "proxy/monitor/requests.h"
#include "proxy/monitor/vault.h"
#include "proxy/protocol.h"

#define LOOPBACK "127.0.0.1"
#define LOGIN "{\"access\":\"FAKE-ACCESS\",\"refresh\":\"FAKE-REFRESH\"}"
#define HUNG_UP (-1)

enum {
	THEIR_HOST,
	OTHER_HOST
};
enum {
	AWS_CREDENTIAL,
	LOGIN_CREDENTIAL
}; /* the vault has them in reverse */

static struct {
	char top[64];
	struct policy policy;
	struct vault vault;
	struct proxy proxy;
	int listeners[2];
	unsigned int ports[2];
	int ends[2];
	pthread_t thread;
} lab = { .top = "/var/tmp/sjail-monitor.XXXXXX" };

static inline void need(bool good, const struct err *err)
{
	if (good)
		return;
	if (err)
		err_report(STDERR_FILENO, "fixture", err);
	abort();
}

static inline void lab_put(const char *name, const char *text)
{
	auto_free char *path = path_join(lab.top, name), *dir = path_parent(path);

	need(file_make_dirs(dir, 0700) == 0 &&
		     file_replace(AT_FDCWD, path, text, strlen(text), 0600) == 0,
	     NULL);
}

static inline void lab_listen(int host)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t len = sizeof(address);

	need(fd >= 0 && bind(fd, (struct sockaddr *)&address, len) == 0 &&
		     listen(fd, SOMAXCONN) == 0 &&
		     getsockname(fd, (struct sockaddr *)&address, &len) == 0,
	     NULL);
	lab.listeners[host] = fd;
	lab.ports[host] = ntohs(address.sin_port);
}

static inline void lab_configure(void)
{
	unsigned int port = lab.ports[THEIR_HOST];
	auto_free char *config = xasprintf(
		"{'slurm':{'enabled':false},"
		"'network':{'allow':['" LOOPBACK ":%u','" LOOPBACK ":%u']},'credentials':["
		"{'host':'" LOOPBACK
		"','port':%u,'path':'/v1','file':'~/login','field':'access','env':'LAB',"
		"'oauth':{'host':'" LOOPBACK ":%u','path':'/token','refresh_field':'refresh'}},"
		"{'host':'" LOOPBACK "','port':%u,'aws':{'services':['s'],'regions':['r']}}]}",
		port, lab.ports[OTHER_HOST], port, port, port);

	for (char *at = config; (at = strchr(at, '\''));)
		*at = '"';
	lab_put("home/.config/sjail/config.json", config);
	lab_put("home/.aws/credentials",
		"[default]\naws_access_key_id=ID\naws_secret_access_key=FAKE-AWS\n");
	lab_put("home/login", LOGIN);
	lab_put("project/file", "");
}

static inline void lab_remove(void)
{
	file_remove_tree(AT_FDCWD, lab.top);
}

static inline void lab_open(void)
{
	auto_fd int state = memfd_create("state", MFD_CLOEXEC);
	auto_json struct json_object *prepared = NULL;
	auto_free char *project = NULL;
	auto_strv struct strv env = { 0 };
	struct err err = { 0 };

	need(clearenv() == 0 && mkdtemp(lab.top) && atexit(lab_remove) == 0, NULL);
	lab_listen(THEIR_HOST);
	lab_listen(OTHER_HOST);
	lab_configure();
	project = path_join(lab.top, "project");
	env_setf(&env, "HOME", "%s/home", lab.top);
	need(policy_load(&lab.policy, &(struct policy_request){ .project = project, .env = env.v },
			 &err) == 0 &&
		     policy_seal(&lab.policy, &err) == 0,
	     &err);
	prepared = prepare_credentials(&lab.policy, false, state, &err);
	need(prepared && vault_open(&lab.vault, &lab.policy, state, &err) == 0 &&
		     lab.vault.count == 2,
	     &err);
	lab.proxy = (struct proxy){ .policy = &lab.policy, .vault = &lab.vault };
}

static inline void *run_monitor(void *unused)
{
	requests_serve(&lab.proxy, lab.ends[1]);
	close(lab.ends[1]);
	return unused;
}

static inline void channel_open(void)
{
	need(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lab.ends) == 0 &&
		     pthread_create(&lab.thread, NULL, run_monitor, NULL) == 0,
	     NULL);
}

static inline void channel_close(void)
{
	close(lab.ends[0]);
	pthread_join(lab.thread, NULL);
}

/* Sends @body, which it frees, with @fd if that is not -1. Returns the answer's type, or HUNG_UP.
 */
static inline int request(int type, struct buf body, int fd, struct frame *answer)
{
	int sent = wire_send(lab.ends[0], (uint16_t)type, &body, &fd, fd >= 0);
	struct err err;

	buf_free(&body);
	return sent == 0 && wire_receive(lab.ends[0], answer, -1, &err) > 0 ? answer->type :
									      HUNG_UP;
}

static inline struct buf route_to(const char *host, unsigned int port)
{
	struct buf body = { 0 };

	wire_put_str(&body, "connect");
	wire_put_str(&body, host);
	wire_put_int(&body, port);
	return body;
}

static inline struct buf with_words(struct buf body, const char *first, const char *second)
{
	wire_put_str(&body, first);
	wire_put_str(&body, second);
	return body;
}

struct connection {
	int fd;
	struct buf receipt;
};

static inline void connection_free(struct connection *connection)
{
	fd_release(&connection->fd);
	buf_free(&connection->receipt);
}
#define auto_connection __attribute__((cleanup(connection_free)))

static inline struct connection connect_to(int host)
{
	auto_frame struct frame answer = { 0 };
	struct connection made = { 0 };

	need(request(REQUEST_CONNECT, with_words(route_to(LOOPBACK, lab.ports[host]), "", ""), -1,
		     &answer) == ANSWER_DONE,
	     NULL);
	made.fd = take_fd(&answer.fds[0]);
	frame_bytes(&answer, &made.receipt);
	return made;
}

/* Claims that @connection leads to the credentials' host. */
static inline struct buf showing(const struct connection *connection)
{
	struct buf body = route_to(LOOPBACK, lab.ports[THEIR_HOST]);

	wire_put_bytes(&body, connection->receipt.data, connection->receipt.len);
	return body;
}

static inline struct buf using(const struct connection *connection, int64_t credential,
			       const char *method, const char *path)
{
	struct buf body = showing(connection);

	wire_put_int(&body, credential);
	return with_words(body, method, path);
}

static inline bool holds(const struct buf *bytes, const char *text)
{
	return memmem(buf_str(bytes), bytes->len, text, strlen(text)) != NULL;
}
