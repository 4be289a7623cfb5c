/*
 * Each grant is one file, grants/vVERSION/RULE with % for a range's slash. Creating and
 * removing a file are atomic on every filesystem, so many writers on many hosts need no lock.
 */
#include "policy/grants.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/hostrule.h"
#include "policy/state_call.h"

static char *grants_dir(const struct policy *policy)
{
	return xasprintf("%s/grants/v%d", policy->project_state, GRANTS_VERSION);
}

static char *swapped(const char *text, char from, char to)
{
	char *copy = xstrdup(text);

	for (char *at = strchr(copy, from); at; at = strchr(at + 1, from))
		*at = to;
	return copy;
}

void grants_free(struct rules *grants)
{
	for (size_t i = 0; i < grants->n; i++) {
		free(grants->v[i].value);
		free(grants->v[i].origin);
	}
	free(grants->v);
	*grants = (struct rules){ 0 };
}

int grants_read(const struct policy *policy, struct rules *grants, struct err *err)
{
	auto_free char *path = grants_dir(policy);
	const struct dirent *entry;
	auto_fd int fd = -1;
	DIR *dir;

	grants_free(grants);
	if (listing_lacks(path))
		return 0;
	fd = file_open_fresh(policy->project_state, path + strlen(policy->project_state),
			     O_RDONLY | O_DIRECTORY);
	dir = fd < 0 ? NULL : fdopendir(fd);
	if (!dir)
		return errno == ENOENT ? 0 : err_errno(err, "cannot read the grants in %s", path);
	take_fd(&fd);
	while (grants->n < GRANTS_MAX && (entry = readdir(dir))) {
		auto_free char *text = swapped(entry->d_name, '%', '/');
		struct err ignored;

		if (hostrule_check_allow(text, &ignored) == 0)
			*ARRAY_PUSH(grants->v, grants->n) = (struct rule){
				.value = take_ptr(&text),
				.layer = LAYER_USER,
				.origin = xstrdup("sjail --grant"),
			};
	}
	closedir(dir);
	return 0;
}

struct reading {
	const struct policy *policy;
	struct rules grants;
	int result;
	struct err err;
};

static void read_now(void *context)
{
	struct reading *reading = context;

	reading->result = grants_read(reading->policy, &reading->grants, &reading->err);
}

static void reading_free(void *context)
{
	grants_free(&((struct reading *)context)->grants);
	free(context);
}

int grants_read_bounded(const struct policy *policy, struct rules *grants, struct err *err)
{
	struct reading *reading = xcalloc(1, sizeof(*reading));
	int result;

	grants_free(grants);
	reading->policy = policy;
	if (state_call(policy, read_now, reading_free, reading, err) < 0)
		return -1;
	*grants = reading->grants;
	result = reading->result;
	if (result < 0)
		*err = reading->err;
	free(reading);
	return result;
}

static int check_grant(const struct policy *policy, const char *text, struct err *err)
{
	const struct rule *deny = hostrule_find_cover(&policy->net.deny, text);
	struct hostrule rule;

	if (hostrule_parse_allow(&rule, text, err) < 0)
		return -1;
	if (deny) {
		err_set(err, "%s is denied by the rule %s (%s)", text, deny->value, deny->origin);
		return err_remedy(err, "remove that rule from network.deny first");
	}
	if (rule.port_low == rule.port_high &&
	    (port_is_mail(rule.port_low) || port_is_slurm(rule.port_low, NULL)))
		return err_set(err, "%s names a mail or Slurm port, and those stay closed", text);
	if (policy->net.has_allow_ceiling &&
	    !hostrule_find_cover(&policy->net.allow_ceiling, text)) {
		err_set(err, "the site's policy does not let %s be allowed", text);
		return err_remedy(err, "ask your administrator to add it to enforce.network.allow");
	}
	return 0;
}

static char *grant_path(const struct policy *policy, const char *text)
{
	auto_free char *dir = grants_dir(policy);
	auto_free char *name = swapped(text, '/', '%');

	return xasprintf("%s/%s", dir, name);
}

int grants_add(const struct policy *policy, const char *text, struct err *err)
{
	auto_free char *dir = grants_dir(policy);
	auto_free char *path = grant_path(policy, text);
	struct rules grants = { 0 };
	auto_fd int fd = -1;
	size_t count;

	if (check_grant(policy, text, err) < 0 || grants_read(policy, &grants, err) < 0)
		return -1;
	count = grants.n;
	grants_free(&grants);
	if (count >= GRANTS_MAX) {
		err_set(err, "this project has %d grants, which is the limit", GRANTS_MAX);
		return err_remedy(err, "revoke some, or grant a whole domain as *.example.org");
	}
	if (file_make_dirs(dir, 0700) < 0)
		return err_errno(err, "cannot make %s", dir);
	fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return fd < 0 ? err_errno(err, "cannot create %s", path) : 0;
}

int grants_remove(const struct policy *policy, const char *text, struct err *err)
{
	auto_free char *path = grant_path(policy, text);

	if (hostrule_check_allow(text, err) < 0)
		return -1;
	if (unlink(path) == 0)
		return 0;
	if (errno == ENOENT)
		return err_set(err, "%s was not granted for this project", text);
	return err_errno(err, "cannot remove %s", path);
}
