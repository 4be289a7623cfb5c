#include "jail/backend/gaps.h"

#include "base/text.h"

bool gap_is_accepted(const struct policy *policy, const char *name)
{
	rules_each(rule, &policy->accept_gaps)
		if (streq(rule->value, name))
			return true;
	return false;
}

void gaps_note(struct gaps *gaps, const struct policy *policy, const char *name, const char *loss)
{
	if (gap_is_accepted(policy, name))
		return;
	buf_addf(&gaps->losses, "%s%s", gaps->losses.len ? ", and " : "", loss);
	buf_addf(&gaps->names, "%s\"%s\"", gaps->names.len ? ", " : "", name);
}

int gaps_refuse(struct gaps *gaps, const struct policy *policy, const char *backend,
		struct err *err)
{
	int result = 0;

	if (gaps->names.len) {
		err_set(err, "the jail could %s", gaps->losses.data);
		err->errnum = GAPS_ERRNUM;
		result = err_remedy(err,
				    "to use %s all the same, with that gap in the jail, add "
				    "\"accept_gaps\": [%s] to %s",
				    backend, gaps->names.data, policy->user_config);
	}
	buf_free(&gaps->losses);
	buf_free(&gaps->names);
	return result;
}
