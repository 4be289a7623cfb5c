#include "chaperon/query/report_filter.h"

#include "base/mem.h"
#include "base/text.h"

static size_t line_length(const char *text)
{
	size_t len = strcspn(text, "\n");

	return len + (text[len] == '\n');
}

/*
 * A job's name or comment can hold a line that looks like the start of a record. That can hide the
 * rest of its own record, or show it, and only the job's owner can write it. It cannot join the
 * next record to this one, because every real start is seen.
 */
size_t report_filter_records(const struct jobs *jobs, const char *key, const char *text,
			     struct buf *out)
{
	size_t count = 0;
	bool keep = false;

	for (size_t len; *text; text += len) {
		len = line_length(text);
		if (starts_with(text, key)) {
			unsigned long long id = strtoull(text + strlen(key), NULL, 10);
			size_t position = 0;

			keep = id < NO_VAL && jobs_next(jobs, (uint32_t)id, &position);
			count += keep;
		}
		if (keep)
			buf_add(out, text, len);
	}
	return count;
}

void report_filter_statistics(const struct policy *policy, const char *text, struct buf *out)
{
	auto_free char *mine = xasprintf("(%8u) count:", policy->uid);
	bool by_user = false;

	for (size_t len; *text; text += len) {
		len = line_length(text);
		if (text[0] != '\t')
			by_user = memmem(text, len, "by user", strlen("by user"));
		if (text[0] != '\t' || !by_user || memmem(text, len, mine, strlen(mine)))
			buf_add(out, text, len);
	}
}

char *report_filter_users(const struct policy *policy, const char *users)
{
	auto_strv struct strv names = { 0 };

	strv_split(&names, users, ",");
	strv_each(name, &names)
		if (streq(*name + (**name == '-'), policy->user))
			return xstrdup(*name);
	return xstrdup("");
}

void report_filter_reservations(const struct policy *policy, const char *text, struct buf *out)
{
	static const char key[] = " Users=";

	for (const char *at; (at = strstr(text, key));) {
		const char *value = at + strlen(key);
		auto_free char *users = xstrndup(value, strcspn(value, " \n"));
		auto_free char *kept = report_filter_users(policy, users);

		buf_add(out, text, (size_t)(value - text));
		buf_add_str(out, *kept ? kept : "(null)");
		text = value + strlen(users);
	}
	buf_add_str(out, text);
}
