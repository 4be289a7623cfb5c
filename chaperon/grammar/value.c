#include "chaperon/grammar/value.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/cluster.h"

/* No class has quotes, "$", "`", ";", "<", ">" or a backslash, and only one has a "/". */
#define WORD_MARKS " %*+,-.:=@_"
#define SPEC_MARKS WORD_MARKS "/"
#define EXPRESSION_MARKS WORD_MARKS "!&()?[]{|}"

#define EXIT_BAD_VALUE 255
#define DIGITS "0123456789"

static bool is_letter_or_digit(char byte)
{
	return isascii(byte) && isalnum((unsigned char)byte);
}

static int check_marks(const char *label, const char *value, const char *marks, struct err *err)
{
	for (const char *at = value; *at; at++) {
		if (is_letter_or_digit(*at) || strchr(marks, *at))
			continue;
		err_set(err, "%s is refused: its value holds the character '%c'", label, *at);
		return err_remedy(err, "use only letters, digits, spaces and %s", marks + 1);
	}
	return 0;
}

static int check_text(const char *label, const char *value, struct err *err)
{
	if (!text_has_control(value))
		return 0;
	err_set(err, "%s is refused: its value holds a control character", label);
	return err_remedy(err, "write it on one line, without tabs");
}

int value_check_job_name(const char *name, struct err *err)
{
	auto_buf struct buf path = { 0 };

	/* Slurm removes backslashes from a file name, into which a hook may have pasted this. */
	buf_add_char(&path, '/');
	for (; *name; name++)
		if (*name != '\\')
			buf_add_char(&path, *name);
	if (path.data[1] != '/') {
		buf_add_char(&path, '/');
		if (!strstr(path.data, "/../"))
			return 0;
	}
	err_set(err, "the job's name is refused: in the name of a log, a leading \"/\" or a \"..\" "
		     "would lead Slurm to a file outside the sandbox");
	return err_remedy(err, "choose a name without them, such as \"train\" or \"runs/train\"");
}

static bool is_listed(const struct rules *list, const char *name)
{
	rules_each(rule, list) {
		if (strcasecmp(rule->value, name) == 0)
			return true;
	}
	return false;
}

static int check_mail(const struct policy *policy, const char *label, const char *value,
		      struct err *err)
{
	auto_strv struct strv addresses = { 0 };

	strv_split(&addresses, value, ",");
	strv_each(address, &addresses) {
		if (streq(*address, policy->user) || is_listed(&policy->slurm.mail, *address))
			continue;
		err_set(err, "%s is refused: mail to %s would carry data out of the sandbox", label,
			*address);
		return err_remedy(err,
				  "leave it out to mail %s, or list the address in slurm.mail in "
				  "sjail's config",
				  policy->user);
	}
	return check_text(label, value, err);
}

static int check_clusters(const struct policy *policy, const char *label, const char *value,
			  struct err *err)
{
	const char *local = site_cluster_name();
	auto_strv struct strv names = { 0 };

	strv_split(&names, value, ",");
	strv_each(name, &names) {
		if ((local && strcasecmp(*name, local) == 0) ||
		    is_listed(&policy->slurm.clusters, *name))
			continue;
		err_set(err, "%s is refused: jobs on \"%s\" are not known to be sandboxed", label,
			*name);
		return err_remedy(err, "use the local cluster, or list the other in slurm.clusters "
				       "in sjail's config once sjail is installed there");
	}
	/* To Slurm, a list without names means every cluster. */
	if (names.n == 0) {
		err_set(err, "%s is refused: it names no cluster", label);
		return err_remedy(err, "name the local cluster, or leave it out");
	}
	return check_marks(label, value, WORD_MARKS, err);
}

static bool is_job_id(const char *value, int release)
{
	size_t digits = strspn(value, DIGITS);
	const char *rest = value + digits;
	unsigned long long number;

	if (*rest == '\0')
		return text_to_uint(value, UINT32_MAX, &number) && number > 0;
	return release >= 2302 && digits > 0 && (*rest == '_' || *rest == '+') &&
	       text_to_uint(rest + 1, UINT32_MAX, &number);
}

int submission_no_such_job(const char *id, struct err *err)
{
	return err_verbatim(err, 1,
			    "srun: error: Unable to confirm allocation for job %s: Invalid job id "
			    "specified\nsrun: Check SLURM_JOB_ID environment variable. Expired or "
			    "invalid job %s",
			    id, id);
}

static bool is_user_env(const char *value)
{
	char *end;

	(void)strtol(value, &end, 10);
	return *end == '\0' || strchr("sSlL", *end);
}

static bool is_umask(const char *value)
{
	long mask = strtol(value, NULL, 0);

	return mask >= 0 && mask <= 0777;
}

/* For options that the real client never sees, sjail gives the verdict in its place. */
static int verdict(const struct submission *submission, bool valid, const char *option,
		   struct err *err)
{
	if (valid)
		return 0;
	return err_verbatim(err, EXIT_BAD_VALUE, "%s: error: Invalid %s specification",
			    client_name(submission->client), option);
}

int value_check(const struct submission *submission, enum value_type type, const char *label,
		const char *value, struct err *err)
{
	if (type < TYPE_BYTES && strlen(value) > VALUE_MAX) {
		err_set(err, "%s is refused: its value is longer than %d bytes", label, VALUE_MAX);
		return err_remedy(err, "shorten it");
	}
	switch (type) {
	case TYPE_FLAG: /* only a variable gives a flag a value */
	case TYPE_WORD:
		return check_marks(label, value, WORD_MARKS, err);
	case TYPE_SPEC:
		return check_marks(label, value, SPEC_MARKS, err);
	case TYPE_EXPRESSION:
		return check_marks(label, value, EXPRESSION_MARKS, err);
	case TYPE_TEXT:
		return check_text(label, value, err);
	case TYPE_HOSTS:
		/* With a "/" it names a file, which the handler must replace by its contents. */
		return strchr(value, '/') ? 0 : check_marks(label, value, EXPRESSION_MARKS, err);
	case TYPE_MAIL:
		return check_mail(submission->policy, label, value, err);
	case TYPE_CLUSTERS:
		return check_clusters(submission->policy, label, value, err);
	case TYPE_NO_VALUE:
		err_set(err, "%s is refused with a value: srun gets only the standard streams",
			label);
		return err_remedy(err, "use plain %s", label);
	case TYPE_BYTES:
		return 0;
	case TYPE_JOB_ID:
		if (is_job_id(value, submission->release))
			return 0;
		/* Later releases read a word as the id 0. */
		if (submission->release >= 2302 && !strspn(value, DIGITS))
			return submission_no_such_job("0", err);
		return err_verbatim(
			err, 1, "srun: error: Invalid numeric value \"%s\" for --jobid.", value);
	case TYPE_OPEN_MODE:
		return verdict(submission, *value && strchr("aAtT", *value), "--open-mode", err);
	case TYPE_USER_ENV:
		return verdict(submission, is_user_env(value), "--get-user-env", err);
	case TYPE_UMASK:
		return verdict(submission, is_umask(value), "-W umask=", err);
	}
	return err_set(err, "%s is refused: it has no type", label);
}

const char *value_describe(enum value_type type)
{
	static const char *const names[] = {
		[TYPE_FLAG] = "",	   [TYPE_WORD] = "word",
		[TYPE_SPEC] = "spec",	   [TYPE_EXPRESSION] = "expression",
		[TYPE_TEXT] = "text",	   [TYPE_HOSTS] = "hosts",
		[TYPE_MAIL] = "addresses", [TYPE_CLUSTERS] = "clusters",
		[TYPE_NO_VALUE] = "",	   [TYPE_BYTES] = "any",
		[TYPE_JOB_ID] = "job id",  [TYPE_OPEN_MODE] = "mode",
		[TYPE_USER_ENV] = "mode",  [TYPE_UMASK] = "mask",
	};

	return names[type];
}
