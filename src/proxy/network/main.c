/*
 * sjail-proxy-net, the network side. It is a program of its own so that it inherits none of the
 * monitor's memory, and it is confined before it takes its first connection.
 */
#include <openssl/rand.h>
#include <poll.h>
#include <signal.h>

#include "base/fd.h"
#include "proxy/network/confine.h"
#include "proxy/network/service.h"
#include "proxy/network/stream.h"
#include "proxy/openssl_fault.h"
#include "proxy/openssl_start.h"
#include "proxy/protocol.h"
#include "proxy/thread.h"

/* The monitor ends this process, once no refresh of a login is under way. */
static void ignore_signals(void)
{
	(void)signal(SIGHUP, SIG_IGN);
	(void)signal(SIGINT, SIG_IGN);
	(void)signal(SIGTERM, SIG_IGN);
	(void)signal(SIGPIPE, SIG_IGN);
}

static int start(struct service *service, struct err *err)
{
	socklen_t len = sizeof(int);
	int listening = 0;

	ignore_signals();
	thread_limit_memory();
	if (service_open(service, NETWORK_FD_SETTINGS, err) < 0)
		return -1;
	close(NETWORK_FD_SETTINGS);
	if (getsockopt(NETWORK_FD_LISTEN, SOL_SOCKET, SO_ACCEPTCONN, &listening, &len) < 0)
		return err_errno(err, "it has no socket to serve");
	/* OpenSSL reads the system's configuration and loads its modules while it still can. */
	if ((service->ends_tls || service->password_digest) &&
	    (!OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL) || RAND_status() != 1))
		return openssl_fault(err, "cannot set up OpenSSL");
	if (confine_network_side(err) < 0)
		return -1;
	/* The answer goes first, because the threads write to the same socket. */
	if (wire_send(NETWORK_FD_CONTROL, ANSWER_DONE, NULL, NULL, 0) < 0 ||
	    server_start(service, NETWORK_FD_LISTEN, !listening, err) < 0)
		_exit(EXIT_SJAIL);
	return 0;
}

int main(void)
{
	static struct service service;
	struct err err = { 0 };

	openssl_start();
	if (start(&service, &err) == 0)
		fd_wait(NETWORK_FD_CONTROL, POLLRDHUP, -1);
	else if (answer_send_fault(NETWORK_FD_CONTROL, &err) < 0)
		err_report(STDERR_FILENO, "sjail-proxy-net, which only sjail-proxy starts", &err);
	_exit(EXIT_SJAIL);
}
