#include "proxy/network/ask.h"

#include <pthread.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "proxy/protocol.h"

#define IDLE_CHANNELS_MAX 32

/* A channel is taken for one request, so an open tunnel costs the monitor nothing. */
static struct {
	pthread_mutex_t lock;
	int idle[IDLE_CHANNELS_MAX];
	size_t count;
} channels = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int new_channel(struct err *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	auto_frame struct frame frame = { 0 };

	pthread_mutex_lock(&lock);
	if (fd_write_all(NETWORK_FD_CONTROL, "", 1) == 0)
		wire_receive(NETWORK_FD_CONTROL, &frame, -1, err);
	pthread_mutex_unlock(&lock);
	if (frame.fd_count == 1)
		return take_fd(&frame.fds[0]);
	http_fault(err, 503, "the proxy's monitor cannot take another request");
	return err_remedy(err, "close some connections, and try again; check `ulimit -u` too");
}

static int take_channel(struct err *err)
{
	int channel;

	pthread_mutex_lock(&channels.lock);
	channel = channels.count > 0 ? channels.idle[--channels.count] : -1;
	pthread_mutex_unlock(&channels.lock);
	return channel >= 0 ? channel : new_channel(err);
}

static void return_channel(int *channel)
{
	pthread_mutex_lock(&channels.lock);
	if (*channel >= 0 && channels.count < IDLE_CHANNELS_MAX)
		channels.idle[channels.count++] = take_fd(channel);
	pthread_mutex_unlock(&channels.lock);
	fd_release(channel);
}

struct question {
	int channel; /* -1 until one is needed */
	int server;  /* the descriptor to show, or -1 */
	struct buf body;
	struct frame answer;
};

static void question_free(struct question *question)
{
	return_channel(&question->channel);
	buf_free(&question->body);
	frame_free(&question->answer);
}
#define auto_question __attribute__((cleanup(question_free)))

static struct question about_remote(const struct remote *remote)
{
	struct question question = { .channel = -1, .server = -1 };

	wire_put_str(&question.body, remote->protocol ?: "");
	wire_put_str(&question.body, remote->host.name);
	wire_put_int(&question.body, remote->port);
	return question;
}

static struct question about_connection(const struct remote *remote, int server)
{
	struct question question = about_remote(remote);

	question.server = server;
	wire_put_bytes(&question.body, &remote->receipt, sizeof(remote->receipt));
	return question;
}

static struct question about_use(const struct use *use)
{
	struct question question = about_connection(use->remote, use->server);

	wire_put_int(&question.body, (int64_t)use->credential);
	wire_put_str(&question.body, use->request->method);
	wire_put_str(&question.body, buf_str(&use->request->line));
	return question;
}

static int ask(struct question *question, enum monitor_request type, struct err *err)
{
	if (question->channel < 0 && (question->channel = take_channel(err)) < 0)
		return -1;
	if (wire_send(question->channel, type, &question->body, &question->server,
		      question->server >= 0) == 0 &&
	    wire_receive(question->channel, &question->answer, -1, err) > 0)
		return answer_check(&question->answer, err);
	fd_release(&question->channel);
	return http_fault(err, 503, "the proxy's monitor did not answer");
}

static struct digest read_digest(struct frame *answer)
{
	auto_buf struct buf bytes = { 0 };
	struct digest digest = { 0 };

	frame_bytes(answer, &bytes);
	if (bytes.len == sizeof(digest))
		memcpy(&digest, bytes.data, sizeof(digest));
	return digest;
}

int ask_connect(struct remote *remote, struct stream *server, const struct http_message *request,
		struct begun *begun, struct err *err)
{
	auto_question struct question question = about_remote(remote);
	auto_free char *address = NULL;

	wire_put_str(&question.body, request ? request->method : "");
	wire_put_str(&question.body, request ? buf_str(&request->line) : "");
	if (ask(&question, REQUEST_CONNECT, err) < 0)
		return -1;
	server->fd = take_fd(&question.answer.fds[0]);
	remote->receipt = read_digest(&question.answer);
	remote->limited = frame_int(&question.answer);
	address = frame_str(&question.answer);
	snprintf(remote->address, sizeof(remote->address), "%s", address);
	if (begun) {
		begun->sent = frame_int(&question.answer);
		begun->login = begun->sent ? frame_str(&question.answer) : NULL;
	}
	return 0;
}

int ask_admit(const struct remote *remote, const struct http_message *request, bool fetches,
	      const char *objection, struct err *err)
{
	auto_question struct question question = about_remote(remote);

	wire_put_str(&question.body, request->method);
	wire_put_str(&question.body, buf_str(&request->line));
	wire_put_str(&question.body, remote->address);
	wire_put_str(&question.body, fetches ? "fetch" : "");
	wire_put_str(&question.body, objection ?: "");
	return ask(&question, REQUEST_ADMIT, err);
}

int ask_record_denial(const struct remote *remote, const char *reason, struct err *err)
{
	auto_question struct question question = about_remote(remote);

	wire_put_str(&question.body, reason);
	ask(&question, REQUEST_RECORD_DENIAL, err);
	return -1;
}

void ask_record_fault(const struct remote *remote, const struct err *fault)
{
	auto_question struct question question = about_remote(remote);
	struct err ignored;

	wire_put_str(&question.body, fault->cause);
	ask(&question, REQUEST_RECORD_FAULT, &ignored);
}

int ask_tls_setup(const struct remote *remote, int server, struct tls *tls, struct err *err)
{
	auto_question struct question question = about_connection(remote, server);
	auto_strv struct strv authorities = { 0 };
	auto_free char *key = NULL;

	if (ask(&question, REQUEST_TLS_SETUP, err) < 0)
		return -1;
	frame_list(&question.answer, &authorities);
	key = frame_str(&question.answer);
	return tls_open(tls, strv_array(&authorities), key, err);
}

int ask_certificate(const struct remote *remote, int server, struct buf *der, struct err *err)
{
	auto_question struct question question = about_connection(remote, server);

	if (ask(&question, REQUEST_CERTIFICATE, err) < 0)
		return -1;
	frame_bytes(&question.answer, der);
	return 0;
}

char *ask_secret(const struct use *use, struct err *err)
{
	auto_question struct question question = about_use(use);

	return ask(&question, REQUEST_SECRET, err) < 0 ? NULL : frame_str(&question.answer);
}

int ask_signing_key(const struct use *use, const struct sigv4_scope *scope, struct sigv4_key *key,
		    struct err *err)
{
	auto_question struct question question = about_use(use);

	wire_put_str(&question.body, scope->region);
	wire_put_str(&question.body, scope->service);
	if (ask(&question, REQUEST_SIGNING_KEY, err) < 0)
		return -1;
	key->id = frame_str(&question.answer);
	key->token = frame_str(&question.answer);
	if (!key->token[0])
		str_replace(&key->token, NULL);
	key->time = frame_int(&question.answer);
	key->derived = read_digest(&question.answer);
	return 0;
}

int ask_refresh_begin(const struct use *use, char **refresh, char **access, struct err *err)
{
	auto_question struct question question = about_use(use);

	if (ask(&question, REQUEST_REFRESH_BEGIN, err) < 0)
		return -1;
	*refresh = frame_str(&question.answer);
	*access = frame_str(&question.answer);
	return take_fd(&question.channel);
}

int ask_refresh_end(int channel, struct new_login *login, struct err *err)
{
	auto_question struct question question = { .channel = channel, .server = -1 };

	wire_put_int(&question.body, login->lifetime);
	for (size_t i = 0; i < ARRAY_LEN(login->tokens); i++) {
		wire_put_str(&question.body, login->tokens[i] ?: "");
		str_replace(&login->tokens[i], NULL);
	}
	return ask(&question, REQUEST_REFRESH_END, err);
}
