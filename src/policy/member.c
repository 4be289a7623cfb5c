#include "policy/member.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"

#define GROUPS_MAX 65536

int member_is_user(const char *user, const char *name, struct err *err)
{
	unsigned long long wanted, own;
	const struct passwd *account;

	if (streq(name, "*") || streq(name, user))
		return 1;
	account = getpwnam(user);
	if (text_to_uint(name, UINT32_MAX, &wanted)) {
		if (account)
			return account->pw_uid == wanted;
		if (text_to_uint(user, UINT32_MAX, &own))
			return own == wanted;
	}
	if (account)
		return 0;
	err_set(err, "this host does not know the user %s", user);
	return err_remedy(err, "ask your administrator to check its user database");
}

int member_in_group(const char *user, const char *name, struct err *err)
{
	auto_free gid_t *groups = NULL;
	const struct passwd *account;
	const struct group *group;
	unsigned long long gid;
	int count = GROUPS_MAX;

	if (streq(name, "*"))
		return 1;
	group = getgrnam(name);
	gid = group ? group->gr_gid : 0;
	if (!group && !text_to_uint(name, UINT32_MAX, &gid)) {
		err_set(err, "there is no group \"%s\" on this host", name);
		return err_remedy(err,
				  "ask your administrator to correct the name, or give its number");
	}
	account = getpwnam(user);
	if (account && account->pw_uid == getuid() && (getgid() == gid || group_member((gid_t)gid)))
		return 1;
	if (!account)
		return getgid() == gid || group_member((gid_t)gid);
	groups = xcalloc(GROUPS_MAX, sizeof(*groups));
	if (getgrouplist(user, account->pw_gid, groups, &count) < 0)
		return err_set(err, "cannot list the groups of %s", user);
	while (count-- > 0)
		if (groups[count] == gid)
			return 1;
	return 0;
}

int member_of_any(const char *user, const struct rules *names, member_test *test, struct err *err)
{
	int result = 0;

	rules_each(name, names) {
		int member = test(user, name->value, err);

		if (member > 0)
			return 1;
		if (member < 0)
			result = err_prefix(err, "%s", name->origin);
	}
	return result;
}
