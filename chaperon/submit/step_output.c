/*
 * Runs outside. The patterns are the jail's text, and only the shim ever opens what they name. Any
 * process on the host can connect to the socket, but only the real srun's session is answered.
 */
#include "chaperon/submit/step_output.h"

#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/submit/output_contract.h"
#include "job/pattern.h"

#define NAME_BYTES 12
#define PACKET_TIMEOUT_MS 30000

enum field {
	FIELD_MODE,
	FIELD_INDEX,
	FIELD_JOB,
	FIELD_STEP,
	FIELD_SLUID, /* only where Slurm has them */
};

static char *file_name(const struct job *job, const char *pattern, char *const *fields)
{
	const char *job_name = submission_value(&job->options, 0, "job-name");
	auto_strv struct strv env = { 0 };

	strv_extend(&env, job->request->env.v);
	env_set(&env, "SLURM_JOB_ID", fields[FIELD_JOB]);
	env_set(&env, "SLURM_STEP_ID", fields[FIELD_STEP]);
	if (fields[FIELD_SLUID])
		env_set(&env, "SLURM_JOB_SLUID", fields[FIELD_SLUID]);
	if (job_name && (job->entries.n || !env_get(env.v, "SLURM_JOB_NAME")))
		env_set(&env, "SLURM_JOB_NAME", job_name);
	return pattern_file_name(pattern, env.v, false, job->options.release);
}

/* Sets err->errnum if the file cannot be opened. */
static int open_asked(const struct step_output *output, const char *packet, struct err *err)
{
	struct job *job = output->job;
	auto_strv struct strv fields = { 0 };
	auto_free char *name = NULL, *parent = NULL;
	int flags = O_WRONLY | O_CREAT | O_APPEND;
	unsigned long long index;

	strv_split(&fields, packet, ".");
	if (fields.n <= FIELD_STEP ||
	    !text_to_uint(fields.v[FIELD_INDEX], output->patterns.n - 1, &index))
		return err_set(err, "srun asked for an output file that it was not given");
	name = file_name(job, output->patterns.v[index], fields.v);
	parent = path_parent(name);
	if (job->options.release >= FIRST_RELEASE_WITH_MKDIR)
		request_make_dirs(job->request, parent);
	if (streq(fields.v[FIELD_MODE], "t"))
		flags |= O_TRUNC;
	return request_open(job->request, name, flags, err);
}

static void answer(int channel, int file, int cause)
{
	char control[CMSG_SPACE(sizeof(file))]
		__attribute__((aligned(__alignof__(struct cmsghdr)))) = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &cause, sizeof(cause) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	header->cmsg_len = CMSG_LEN(sizeof(file));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &file, sizeof(file));
	if (file < 0)
		message.msg_controllen = 0;
	/* If this fails, so does srun's open. */
	(void)sendmsg(channel, &message, MSG_NOSIGNAL);
}

static int serve(struct client_watch *watch, struct err *err)
{
	const struct step_output *output = watch->context;
	auto_fd int channel = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
	auto_fd int file = -1;
	char packet[OUTPUT_PACKET_MAX] = "";
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (channel < 0)
		return errno == EAGAIN ? 0 : err_errno(err, "cannot give srun its output file");
	if (getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    peer.uid != getuid() || getsid(peer.pid) != output->job->request->running ||
	    fd_wait(channel, POLLIN, PACKET_TIMEOUT_MS) <= 0 ||
	    recv(channel, packet, sizeof(packet) - 1, 0) <= 0)
		return 0;
	file = open_asked(output, packet, err);
	if (file < 0 && !err->errnum)
		return -1;
	answer(channel, file, file < 0 ? err->errnum : 0);
	return 0;
}

static int start_listening(struct step_output *output, struct err *err)
{
	auto_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	auto_free char *nonce = text_random_hex(NAME_BYTES);
	auto_free char *name = xasprintf(OUTPUT_SOCKET_PREFIX "%s", nonce);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);

	memcpy(address.sun_path + 1, name, strlen(name) + 1);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, (socklen_t)size) < 0 ||
	    listen(fd, SOMAXCONN) < 0) {
		err_errno(err, "cannot prepare srun's output file");
		return err_remedy(err, "redirect it in the shell instead: srun COMMAND >FILE");
	}
	output->socket_name = take_ptr(&name);
	output->job->extras.watches[1] = (struct client_watch){ take_fd(&fd), serve, output };
	output->job->extras.preload = OUTPUT_LIBRARY_PATH;
	return 0;
}

char *step_output_add(struct step_output *output, const char *pattern, struct err *err)
{
	size_t index = 0;

	if (!output->socket_name && start_listening(output, err) < 0)
		return NULL;
	/* One number for one pattern, since srun opens a file once if both streams name it. */
	while (index < output->patterns.n && !streq(output->patterns.v[index], pattern))
		index++;
	if (index == output->patterns.n)
		strv_push(&output->patterns, pattern);
	return xasprintf(OUTPUT_PREFIX "%s/%zu.%%j.%%s%s", output->socket_name, index,
			 output->job->options.release >= FIRST_RELEASE_WITH_SLUID ? ".%S" : "");
}

void step_output_free(struct step_output *output)
{
	if (output->socket_name)
		fd_release(&output->job->extras.watches[1].fd);
	free(output->socket_name);
	strv_free(&output->patterns);
}
