/* Runs outside. The files are the site's: callers pass no path that a jail could have written. */
#include "plan/slurm_conf.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define FILE_BYTES_MAX (64 << 20)
#define FILES_MAX 1024
#define BLANKS " \t\r\v\f"

void slurm_file_free(struct slurm_file *file)
{
	strv_free(&file->settings);
	strv_free(&file->paths);
}

static char *lower(char *text)
{
	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return text;
}

static char *substitute(const char *text, const char *mark, const char *value)
{
	auto_buf struct buf out = { 0 };

	for (const char *at; (at = strstr(text, mark)); text = at + strlen(mark))
		buf_addf(&out, "%.*s%s", (int)(at - text), text, value);
	buf_add_str(&out, text);
	return buf_take(&out);
}

/* Appends a line without its comment and escapes. Returns true if the next line continues it. */
static bool add_line(struct buf *line, const char *at, const char *end)
{
	for (; at < end && *at != '#'; at++) {
		if (*at == '\\') {
			const char *next = at + 1 + strspn(at + 1, BLANKS);

			if (next >= end || (*next == '#' && next > at + 1))
				return true;
			at++;
		}
		buf_add_char(line, *at);
	}
	return false;
}

static void add_settings(struct slurm_file *file, const char *at)
{
	while (*(at += strspn(at, BLANKS))) {
		size_t length = strcspn(at, "=" BLANKS);
		auto_free char *key = lower(xstrndup(at, length));
		bool quoted;

		at += length + strspn(at + length, BLANKS);
		if (*at != '=' || streq(key, "nodename") || streq(key, "partitionname"))
			return;
		at += 1 + strspn(at + 1, BLANKS);
		quoted = *at == '"' && strchr(at + 1, '"');
		length = strcspn(at + quoted, quoted ? "\"" : BLANKS);
		strv_pushf(&file->settings, "%s=%.*s", key, (int)length, at + quoted);
		at += length + (quoted ? 2 : 0);
	}
}

/* Slurm takes a relative name from the first file's directory, however deep the Include. */
static int include(struct slurm_file *file, const char *word, struct err *err)
{
	const char *known = env_get(file->settings.v, "clustername");
	auto_free char *cluster = lower(xstrdup(known ? known : ""));
	auto_free char *written = xstrndup(word, strcspn(word, BLANKS));
	auto_free char *name = substitute(written, "%c", cluster);
	auto_free char *directory = path_parent(file->paths.v[0]);
	auto_free char *path = path_join(directory, name);

	return name[0] ? slurm_file_read(file, path, err) : 0;
}

static int read_line(struct slurm_file *file, const char *line, struct err *err)
{
	const char *start = line + strspn(line, BLANKS);
	size_t length = strcspn(start, BLANKS);

	if (length == strlen("include") && strncasecmp(start, "include", length) == 0)
		return include(file, start + length + strspn(start + length, BLANKS), err);
	add_settings(file, start);
	return 0;
}

int slurm_file_read(struct slurm_file *file, const char *path, struct err *err)
{
	auto_buf struct buf text = { 0 };
	auto_buf struct buf line = { 0 };

	if (strv_has(&file->paths, path))
		return 0;
	if (file->paths.n == FILES_MAX) {
		err_set(err, "%s includes more than %d files", file->paths.v[0], FILES_MAX);
		return err_remedy(err, "ask your administrator to merge some of them");
	}
	if (file_read(AT_FDCWD, path, &text, FILE_BYTES_MAX) < 0) {
		if (errno == ENOENT || errno == ENOTDIR || errno == EACCES)
			return 0;
		err_errno(err, "cannot read %s to learn where Slurm's sockets are", path);
		return err_remedy(err, "check SLURM_CONF, or tell your administrator");
	}
	strv_push(&file->paths, path);
	for (const char *at = buf_str(&text); *at;) {
		const char *end = strchrnul(at, '\n');
		bool continues = add_line(&line, at, end);

		at = end + (*end != '\0');
		if (continues && *at)
			continue;
		if (read_line(file, buf_str(&line), err) < 0)
			return -1;
		buf_free(&line);
	}
	return 0;
}

void slurm_file_values(const struct slurm_file *file, const char *key, struct strv *values)
{
	strv_each(setting, &file->settings)
		if (starts_with(*setting, key) && (*setting)[strlen(key)] == '=')
			strv_push(values, *setting + strlen(key) + 1);
}

void slurm_option_values(const char *options, const char *name, struct strv *values)
{
	for (const char *at = options; (at = strcasestr(at, name));) {
		at += strlen(name);
		strv_take(values, xstrndup(at, strcspn(at, ",")));
	}
}

void slurm_auth_socket(const char *value, struct strv *sockets)
{
	if (value[0] == '/' && !strchr(value, '='))
		strv_push(sockets, value);
	else
		slurm_option_values(value, "socket=", sockets);
}

char *slurm_expand_path(const char *path, const char *node)
{
	struct utsname host = { 0 };
	auto_free char *half = NULL;

	uname(&host);
	host.nodename[strcspn(host.nodename, ".")] = '\0';
	half = substitute(path, "%h", host.nodename);
	return substitute(half, "%n", node ? node : host.nodename);
}
