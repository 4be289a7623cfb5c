#include "policy/audit_syslog.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"

#define SYSLOG_PATH "/dev/log"
#define SEND_TIMEOUT_SECONDS 10

/* With no @line, it only connects. */
static int send_as(int type, const char *line)
{
	const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = SYSLOG_PATH };
	const struct timeval timeout = { .tv_sec = SEND_TIMEOUT_SECONDS };
	auto_fd int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	size_t length;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&address, sizeof(address))) < 0)
		return -1;
	if (!line)
		return 0;
	/* On a stream, a NUL ends each message. */
	length = strlen(line) + (type == SOCK_STREAM);
	errno = EAGAIN;
	return TEMP_FAILURE_RETRY(send(fd, line, length, MSG_NOSIGNAL)) == (ssize_t)length ? 0 : -1;
}

static int send_line(const char *line, struct err *err)
{
	if (send_as(SOCK_DGRAM, line) == 0 ||
	    (errno == EPROTOTYPE && send_as(SOCK_STREAM, line) == 0))
		return 0;
	err_errno(err, "audit.syslog is on, but no record can be sent to " SYSLOG_PATH);
	return err_remedy(err, "ask your administrator to start the syslog daemon on this host");
}

int audit_syslog_check(struct err *err)
{
	return send_line(NULL, err);
}

int audit_syslog_send(const char *message, struct err *err)
{
	auto_free char *line = NULL;
	time_t now = time(NULL);
	struct tm tm = { 0 };
	char stamp[32] = "";

	localtime_r(&now, &tm);
	(void)strftime(stamp, sizeof(stamp), "%b %e %T", &tm);
	line = xasprintf("<%d>%s sjail[%d]: %s", LOG_AUTHPRIV | LOG_INFO, stamp, (int)getpid(),
			 message);
	return send_line(line, err);
}
