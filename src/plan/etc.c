/* The files of /etc that differ inside. */
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/fence.h"
#include "plan/draft.h"

#define ETC_FILE_MAX (64U << 20)
#define SSH_INCLUDES_MAX 64

/* Splits @line at colons, in place. True if it has exactly @count fields, with a numeric third. */
static bool split_entry(char *line, char **fields, size_t count, unsigned long long *id)
{
	for (size_t i = 0; i < count; i++)
		if (!(fields[i] = strsep(&line, ":")))
			return false;
	return !line && text_to_uint(fields[2], UINT32_MAX, id);
}

static void add_passwd(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	auto_buf struct buf host = { 0 };
	auto_buf struct buf out = { 0 };
	unsigned long long id;
	char *line, *f[7];

	(void)file_read(AT_FDCWD, "/etc/passwd", &host, ETC_FILE_MAX);
	for (char *rest = host.data; (line = strsep(&rest, "\n"));)
		if (split_entry(line, f, ARRAY_LEN(f), &id) && id_is_system(id) &&
		    id != policy->uid)
			buf_addf(&out, "%s:x:%s:%s::%s:%s\n", f[0], f[2], f[3], f[5], f[6]);
	buf_addf(&out, "%s:x:%u:%u:%s:%s:%s\n", policy->user, (unsigned int)policy->uid,
		 (unsigned int)policy->gid, policy->user, policy->home, policy->shell);
	draft_replace_file(draft, "/etc/passwd", &out, "you and the system's accounts");
}

/* A user namespace maps only the primary group; the others work, but show as the overflow id. */
static void add_group(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	auto_buf struct buf host = { 0 };
	auto_buf struct buf out = { 0 };
	const struct group *own;
	unsigned long long id;
	bool named = false;
	char *line, *f[4];

	(void)file_read(AT_FDCWD, "/etc/group", &host, ETC_FILE_MAX);
	for (char *rest = host.data; (line = strsep(&rest, "\n"));) {
		if (!split_entry(line, f, ARRAY_LEN(f), &id) ||
		    (!id_is_system(id) && id != policy->gid))
			continue;
		named |= id == policy->gid;
		buf_addf(&out, "%s:x:%s:\n", f[0], f[2]);
	}
	if (!named && (own = getgrgid(policy->gid)))
		buf_addf(&out, "%s:x:%u:\n", own->gr_name, (unsigned int)policy->gid);
	draft_replace_file(draft, "/etc/group", &out, "your group and the system's");
}

/* Is this a line for accounts that does not start with the files, or goes on to a directory? */
static bool asks_directory(const char *line)
{
	static const char *const databases[] = { "passwd:", "group:", "initgroups:", NULL };
	static const char *const local[] = { "files", "systemd", NULL };
	auto_strv struct strv words = { 0 };

	strv_split(&words, line, " \t");
	if (words.n < 2 || !text_matches(words.v[0], databases))
		return false;
	for (size_t i = 1; i < words.n && words.v[i][0] != '#'; i++)
		if (!text_matches(words.v[i], local))
			return true;
	return false;
}

static bool is_plain_hosts(const char *line)
{
	line += strlen("hosts:");
	return streq(line + strspn(line, " \t"), "files dns");
}

/* LDAP, SSSD and NIS are out of reach, and a lookup there may hang. */
static void add_nsswitch(struct draft *draft)
{
	auto_buf struct buf host = { 0 };
	auto_buf struct buf out = { 0 };
	bool changed = false;
	char *line;

	(void)file_read(AT_FDCWD, "/etc/nsswitch.conf", &host, ETC_FILE_MAX);
	for (char *rest = host.data; (line = strsep(&rest, "\n"));) {
		if (asks_directory(line)) {
			buf_addf(&out, "%.*s: files\n", (int)strcspn(line, ":"), line);
			changed = true;
		} else if (draft->plan->network != PLAN_NET_HOST && starts_with(line, "hosts:")) {
			buf_add_str(&out, "hosts: files dns\n");
			changed |= !is_plain_hosts(line);
		} else {
			buf_addf(&out, "%s\n", line);
		}
	}
	if (changed)
		draft_replace_file(draft, "/etc/nsswitch.conf", &out, "no directory services");
}

/* resolv.conf often leads into /run, so a copy goes where its links end. */
static void copy_if_out_of_sight(struct draft *draft, const char *path)
{
	auto_resolved struct resolved found = { 0 };
	auto_buf struct buf data = { 0 };

	if (resolve_path(path, &found) == 0 && found.link_count &&
	    !plan_shows_host(plan_mount_at(draft->plan, found.real)) &&
	    resolve_read(found.real, &data, ETC_FILE_MAX) == 0)
		draft_replace_file(draft, path, &data, "a copy of the host's");
}

/* With only a loopback, programs that bind to the host's name need it to lead there. */
static void add_hosts(struct draft *draft)
{
	auto_buf struct buf text = { 0 };
	struct utsname system;

	if (uname(&system) < 0)
		return;
	buf_addf(&text, "127.0.1.1 %s\n", system.nodename);
	if (file_read(AT_FDCWD, "/etc/hosts", &text, ETC_FILE_MAX) == 0)
		draft_replace_file(draft, "/etc/hosts", &text, "this host's name is the loopback");
}

static void add_resolver(struct draft *draft)
{
	auto_buf struct buf text = { 0 };

	buf_add_str(&text, FENCE_RESOLV_CONF);
	draft_replace_file(draft, "/etc/resolv.conf", &text, "no name server outside is in reach");
}

/* A login shell starts PATH afresh. */
static void add_profile(struct draft *draft)
{
	auto_buf struct buf text = { 0 };

	if (file_read(AT_FDCWD, "/etc/profile", &text, ETC_FILE_MAX) < 0)
		return;
	buf_add_str(&text, "\n# Added by sjail.\ncase $PATH in\n" INSIDE_BIN ":*) ;;\n"
			   "*) PATH=" INSIDE_BIN ":$PATH ;;\nesac\n");
	draft_replace_file(draft, "/etc/profile", &text, "keeps sjail's commands on PATH");
}

/* Appends the files that the ssh config @text includes. */
static void find_ssh_includes(char *text, struct strv *files)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		auto_strv struct strv words = { 0 };

		strv_split(&words, line, " \t\r=\"");
		for (size_t i = 1; i < words.n && strcasecmp(words.v[0], "Include") == 0; i++) {
			auto_free char *pattern = path_join("/etc/ssh", words.v[i]);
			glob_t matches = { 0 };

			if (glob(pattern, 0, NULL, &matches) == 0)
				strv_extend(files, matches.gl_pathv);
			globfree(&matches);
		}
	}
}

/* ssh refuses an included file unless it is root's or the user's, and root's show as nobody's. */
static void add_ssh_includes(struct draft *draft)
{
	auto_strv struct strv files = { 0 };

	strv_push(&files, "/etc/ssh/ssh_config");
	for (size_t i = 0; i < files.n && i <= SSH_INCLUDES_MAX; i++) {
		auto_resolved struct resolved found = { 0 };
		auto_buf struct buf text = { 0 };

		if (resolve_path(files.v[i], &found) < 0 ||
		    !plan_shows_host(plan_mount_at(draft->plan, found.real)) ||
		    plan_can_write(draft->plan, found.real) ||
		    resolve_read(found.real, &text, ETC_FILE_MAX) < 0)
			continue;
		if (i)
			draft_replace_file(draft, files.v[i], &text, "a copy that ssh accepts");
		find_ssh_includes(text.data, &files);
	}
}

void draft_etc(struct draft *draft)
{
	add_passwd(draft);
	add_group(draft);
	add_nsswitch(draft);
	add_profile(draft);
	add_ssh_includes(draft);
	if (draft->plan->network == PLAN_NET_HOST)
		copy_if_out_of_sight(draft, "/etc/resolv.conf");
	else
		add_resolver(draft);
	if (draft->plan->network == PLAN_NET_PRIVATE || (draft->job && draft->job->isolated))
		add_hosts(draft);
	else
		copy_if_out_of_sight(draft, "/etc/hosts");
}
