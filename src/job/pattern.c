#include "job/pattern.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/strv.h"
#include "base/text.h"

#define WIDTH_MAX 10
#define NO_ARRAY_TASK 4294967294ULL /* what Slurm prints for %a outside an array */

static unsigned long long number(char *const *env, const char *name, unsigned long long absent)
{
	text_to_uint(env_get(env, name), NO_ARRAY_TASK, &absent);
	return absent;
}

static void add_host(struct buf *out)
{
	char name[256] = "";

	gethostname(name, sizeof(name) - 1);
	buf_add(out, name, strcspn(name, "."));
}

static void add_user(struct buf *out, char *const *env)
{
	const char *name = env_get(env, "SLURM_JOB_USER");
	const struct passwd *entry = name ? NULL : getpwuid(getuid());

	buf_add_str(out, name ? name : entry ? entry->pw_name : "nobody");
}

static bool is_known(char letter, int release)
{
	if (letter == 'b')
		return release >= FIRST_RELEASE_WITH_LAST_DIGIT;
	return (letter != 'r' && letter != 'S') || release >= FIRST_RELEASE_WITH_SLUID;
}

/* Returns false if @letter stands for nothing. */
static bool add_value(struct buf *out, char letter, int width, char *const *env, bool batch,
		      int release)
{
	bool from_zero = !batch && release >= FIRST_RELEASE_WITH_SLUID;
	unsigned long long task = number(env, "SLURM_ARRAY_TASK_ID", from_zero ? 0 : NO_ARRAY_TASK);
	unsigned long long job = number(env, "SLURM_JOB_ID", 0);
	unsigned long long step = number(env, "SLURM_STEP_ID", 0);
	const char *name = env_get(env, "SLURM_JOB_NAME");
	const char *sluid = env_get(env, "SLURM_JOB_SLUID");

	switch (is_known(letter, release) ? letter : 0) {
	case 'a':
	case 'b':
		buf_addf(out, "%0*llu", width, letter == 'a' ? task : task % 10);
		return true;
	case 'r': /* srun does not know the count */
		buf_addf(out, "%0*llu", width, batch ? number(env, "SLURM_RESTART_COUNT", 0) : 0);
		return true;
	case 'S':
		buf_add_str(out, sluid ? sluid : "");
		return sluid;
	case 'A':
		buf_addf(out, "%0*llu", width, number(env, "SLURM_ARRAY_JOB_ID", job));
		return true;
	case 'j':
	case 'J':
		buf_addf(out, "%0*llu", width, job);
		if (letter == 'J' && !batch)
			buf_addf(out, ".%llu", step);
		return true;
	case 's':
		if (batch)
			buf_add_str(out, "batch");
		else
			buf_addf(out, "%0*llu", width, step);
		return true;
	case 'n':
		buf_addf(out, "%0*llu", width, number(env, "SLURM_NODEID", 0));
		return true;
	case 't':
		buf_addf(out, "%0*llu", width, number(env, "SLURM_PROCID", 0));
		return true;
	case 'N':
		add_host(out);
		return true;
	case 'u':
		add_user(out, env);
		return true;
	case 'x':
		buf_add_str(out, name ? name : "(null)");
		return true;
	default:
		return false;
	}
}

/* A backslash anywhere turns expansion off, and is itself removed. */
static char *unescape(const char *pattern, bool keep_doubled)
{
	struct buf out = { 0 };

	for (; *pattern; pattern++)
		if (*pattern != '\\' || (keep_doubled && pattern[1] == '\\' && *++pattern))
			buf_add_char(&out, *pattern);
	return buf_take(&out);
}

char *pattern_file_name(const char *pattern, char *const *env, bool batch, int release)
{
	struct buf out = { 0 };

	if (strchr(pattern, '\\'))
		return unescape(pattern, release < FIRST_RELEASE_WITH_SLUID);
	for (const char *next = pattern; *next; next++) {
		size_t digits = *next == '%' ? strspn(next + 1, "0123456789") : 0;
		unsigned long width = digits ? strtoul(next + 1, NULL, 10) : 0;

		if (*next != '%' || next[1] == '%') {
			buf_add_char(&out, *next);
			next += *next == '%';
		} else if (add_value(&out, next[1 + digits],
				     width > WIDTH_MAX ? WIDTH_MAX : (int)width, env, batch,
				     release)) {
			next += 1 + digits;
		} else {
			/* Of an unknown "%12z", older releases keep "2z". */
			next += release < FIRST_RELEASE_WITH_SLUID ? digits : 0;
			buf_add_char(&out, *next);
		}
	}
	return buf_take(&out);
}

bool pattern_uses(const char *pattern, const char *letters)
{
	if (strchr(pattern, '\\'))
		return false;
	while ((pattern = strchr(pattern, '%'))) {
		if (pattern[1] == '%') {
			pattern += 2;
			continue;
		}
		pattern += 1 + strspn(pattern + 1, "0123456789");
		if (*pattern && strchr(letters, *pattern))
			return true;
	}
	return false;
}
