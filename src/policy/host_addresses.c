/*
 * In addresses/, the common file has lines "HOST ADDRESS... .", of which a host's last counts. The
 * dot shows that the line is whole. A host that gets no turn at it writes a file of its own name:
 * a header, then an address on each line. That counts if the common file does not name the host.
 */
#include "policy/host_addresses.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/turn.h"
#include "policy/state_call.h"

#define DIRECTORY "addresses"
#define COMMON_FILE "_all-v1"
#define TURN "_turn"
#define OWN_HEADER "sjail-addresses-1\n"
#define FILE_BYTES_MAX (4 << 20)

struct errand {
	const struct policy *policy;
	char *host;
	struct buf addresses;
};

static void errand_free(void *context)
{
	struct errand *errand = context;

	free(errand->host);
	buf_free(&errand->addresses);
	free(errand);
}

static char *path_of(const struct errand *errand, const char *name)
{
	return xasprintf("%s/" DIRECTORY "/%s", errand->policy->project_state, name);
}

static bool read_common(const struct errand *errand, struct buf *out)
{
	auto_free char *path = path_of(errand, COMMON_FILE);
	auto_free char *start = xasprintf("\n%s ", errand->host);
	auto_strv struct strv words = { 0 };
	auto_buf struct buf text = { 0 };
	auto_free char *last = NULL;

	if (file_read(AT_FDCWD, path, &text, FILE_BYTES_MAX) < 0)
		return false;
	for (const char *at = buf_str(&text); (at = strstr(at, start)); at++) {
		auto_free char *line = xstrndup(at + 1, strcspn(at + 1, "\n"));

		if (ends_with(line, " ."))
			str_replace(&last, take_ptr(&line));
	}
	strv_split(&words, last, " ");
	for (size_t i = 1; i + 1 < words.n; i++)
		buf_addf(out, "%s\n", words.v[i]);
	return last != NULL;
}

static bool read_own(const struct errand *errand, struct buf *out)
{
	auto_free char *path = path_of(errand, errand->host);
	auto_buf struct buf text = { 0 };

	if (file_read(AT_FDCWD, path, &text, FILE_BYTES_MAX) < 0 ||
	    !starts_with(buf_str(&text), OWN_HEADER))
		return false;
	buf_add_str(out, buf_str(&text) + strlen(OWN_HEADER));
	return true;
}

static void read_now(void *context)
{
	struct errand *errand = context;
	auto_fd int dir = -1;

	if (read_common(errand, &errand->addresses))
		return;
	/* This host may only remember that a file was absent. */
	dir = file_open_fresh(errand->policy->project_state, DIRECTORY, O_RDONLY | O_DIRECTORY);
	if (dir >= 0 && !read_common(errand, &errand->addresses))
		(void)read_own(errand, &errand->addresses);
}

static bool append_common(const struct errand *errand)
{
	auto_free char *path = path_of(errand, COMMON_FILE);
	auto_fd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	off_t size = fd < 0 ? -1 : turn_file_size(fd);
	auto_strv struct strv words = { 0 };
	auto_buf struct buf line = { 0 };

	strv_split(&words, buf_str(&errand->addresses), "\n");
	buf_addf(&line, "\n%s ", errand->host);
	strv_each(word, &words)
		buf_addf(&line, "%s ", *word);
	buf_add_char(&line, '.');
	return size >= 0 && (size_t)size + line.len < FILE_BYTES_MAX &&
	       fd_write_all(fd, line.data, line.len) == 0 && close(take_fd(&fd)) == 0;
}

static void publish_now(void *context)
{
	const struct errand *errand = context;
	auto_free char *turn = path_of(errand, TURN), *own = path_of(errand, errand->host);
	auto_free char *dir = NULL, *text = NULL;
	auto_buf struct buf before = { 0 };
	bool appended = false;
	struct err ignored;

	if ((read_common(errand, &before) || read_own(errand, &before)) &&
	    streq(buf_str(&before), buf_str(&errand->addresses)))
		return;
	dir = policy_state_subdir(errand->policy, DIRECTORY, &ignored);
	/* Should its holder live after all, a line may be lost, and the next step writes it again.
	 */
	if (turn_seems_abandoned(turn))
		turn_give_back(turn);
	if (dir && turn_take(turn)) {
		appended = append_common(errand);
		turn_give_back(turn);
	}
	text = xasprintf(OWN_HEADER "%s", buf_str(&errand->addresses));
	if (dir && !appended)
		(void)file_replace(AT_FDCWD, own, text, strlen(text), 0600);
}

static void run(const struct policy *policy, void (*call)(void *context), const char *host,
		const char *given, struct buf *found)
{
	struct errand *errand = xcalloc(1, sizeof(*errand));
	struct err ignored;

	*errand = (struct errand){ .policy = policy, .host = xstrdup(host) };
	buf_add_str(&errand->addresses, given);
	if (state_call(policy, call, errand_free, errand, &ignored) < 0)
		return;
	if (found)
		buf_add_str(found, buf_str(&errand->addresses));
	errand_free(errand);
}

void host_addresses_publish(const struct policy *policy, const char *host, const char *addresses)
{
	run(policy, publish_now, host, addresses, NULL);
}

void host_addresses_read(const struct policy *policy, const char *host, struct buf *addresses)
{
	run(policy, read_now, host, "", addresses);
}
