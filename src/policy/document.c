#include "policy/document.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/path_trust.h"

#define BLANKS " \t\r\n"

struct text {
	char *start; /* ends with a NUL, and holds no other */
	const char *name;
	struct err *err;
};

/* Puts the file and the line of @at before the error. */
static int locate(const struct text *text, const char *at)
{
	unsigned int line = 1;

	for (const char *c = text->start; c < at && c[0] && c[1]; c++)
		line += c[0] == '\n' || (c[0] == '\r' && c[1] != '\n');
	return err_prefix(text->err, "%s: line %u", text->name, line);
}

static int fault(const struct text *text, const char *at, const char *cause, const char *remedy)
{
	err_set(text->err, "%s", cause);
	err_remedy(text->err, "%s", remedy);
	return locate(text, at);
}

/* The closing quote of the string that opens at @at, or NULL. */
static char *string_end(const struct text *text, char *at)
{
	for (char *c = at + 1; *c && *c != '\n';) {
		size_t length = text_utf8_length(c, strnlen(c, 4));

		if (*c == *at)
			return c;
		if (!length) {
			fault(text, c, "the text is not UTF-8", "save the file as UTF-8");
			return NULL;
		}
		if (starts_with(c, "\\u0000")) {
			fault(text, c, "a string holds a NUL", "remove it");
			return NULL;
		}
		c += *c == '\\' && (c[1] == '\\' || c[1] == *at) ? 2 : length;
	}
	fault(text, at, "a string is not closed", "add the closing quote");
	return NULL;
}

/* json-c's releases differ on where a comment ends, so it is never shown one. */
static int blank_comments(const struct text *text)
{
	for (char *c = text->start; *c; c++) {
		char *end;

		if (*c == '"' || *c == '\'') {
			c = string_end(text, c);
			if (!c)
				return -1;
			continue;
		}
		if (starts_with(c, "//"))
			end = c + strcspn(c, "\r\n") - 1;
		else if (starts_with(c, "/*") && (end = strstr(c + 2, "*/")))
			end++;
		else if (*c == '/')
			return fault(text, c, "a comment is not closed, or a string has no quotes",
				     "write comments as // ... or /* ... */, and paths in quotes");
		else if (*c == '#')
			return fault(text, c, "# does not start a comment", "use //");
		else if (*c & 0x80)
			return fault(text, c,
				     "a curly quote or other special character is outside a string",
				     "use plain quotes and spaces");
		else
			continue;
		for (; c <= end; c++)
			*c = strchr(BLANKS, *c) ? *c : ' ';
		c--;
	}
	return 0;
}

struct level {
	struct json_object *seen; /* a set of keys */
	char *key;		  /* the latest */
};

static int note_key(const struct text *text, struct level *levels, size_t depth, const char *from,
		    const char *to)
{
	auto_free char *token = xstrndup(from, (size_t)(to - from) + 1);
	auto_json struct json_object *key = json_tokener_parse(token);
	auto_buf struct buf path = { 0 };
	struct level *level = &levels[depth];

	if (!json_as_str(key))
		return fault(text, from, "a key is malformed", "write it in double quotes");
	str_replace(&level->key, xstrdup(json_as_str(key)));
	if (!level->seen)
		level->seen = json_object_new_object();
	if (!json_object_object_get_ex(level->seen, level->key, NULL))
		return json_object_object_add(level->seen, level->key, NULL);
	for (size_t i = 0; i <= depth; i++)
		if (levels[i].key)
			buf_addf(&path, "%s%s", path.len ? "." : "", levels[i].key);
	err_set(text->err, "duplicate key \"%s\"", buf_str(&path));
	err_remedy(text->err, "merge the two into one");
	return locate(text, from);
}

static void level_free(struct level *level)
{
	json_object_put(take_ptr(&level->seen));
	free(take_ptr(&level->key));
}

/* json-c lets the last of two keys win silently. The text has parsed, so its brackets match. */
static int find_duplicates(const struct text *text)
{
	struct level levels[CONFIG_DEPTH_MAX + 2] = { 0 };
	size_t depth = 0;
	int result = 0;

	for (char *c = text->start; *c && result == 0; c++) {
		if ((*c == '{' || *c == '[') && depth <= CONFIG_DEPTH_MAX) {
			depth++;
		} else if ((*c == '}' || *c == ']') && depth) {
			level_free(&levels[depth--]);
		} else if (*c == '"' || *c == '\'') {
			char *end = string_end(text, c);

			if (!end) {
				result = -1;
				break;
			}
			if (end[1 + strspn(end + 1, BLANKS)] == ':')
				result = note_key(text, levels, depth, c, end);
			c = end;
		}
	}
	for (size_t i = 0; i < ARRAY_LEN(levels); i++)
		level_free(&levels[i]);
	return result;
}

static struct json_object *parse_blanked(const struct text *text)
{
	struct json_tokener *tokener = json_tokener_new_ex(CONFIG_DEPTH_MAX);
	auto_json struct json_object *document = NULL;
	const char *start = text->start + strspn(text->start, BLANKS), *end;
	enum json_tokener_error error;

	if (!tokener)
		abort();
	document = json_tokener_parse_ex(tokener, start, (int)strlen(start));
	error = json_tokener_get_error(tokener);
	end = start + tokener->char_offset;
	json_tokener_free(tokener);
	if (!*start) {
		fault(text, start, "the file holds no settings", "write {} in it, or remove it");
	} else if (*start != '{') {
		fault(text, start, "expected a JSON object", "put the settings between { and }");
	} else if (error == json_tokener_continue) {
		fault(text, end, "the file ends too early", "close every { and [");
	} else if (error == json_tokener_error_depth) {
		err_set(text->err, "objects and lists are nested more than %d deep",
			CONFIG_DEPTH_MAX);
		err_remedy(text->err, "no setting needs that: look for a missing } or ]");
		locate(text, end);
	} else if (!document) {
		err_set(text->err, "syntax error: %s", json_tokener_error_desc(error));
		err_remedy(text->err,
			   "look for a missing comma, quote or bracket there or just before");
		locate(text, end);
	} else if (end[strspn(end, BLANKS)]) {
		fault(text, end + strspn(end, BLANKS), "text follows the closing brace",
		      "keep all settings within one pair of braces");
	} else if (find_duplicates(text) == 0) {
		return take_ptr(&document);
	}
	return NULL;
}

struct json_object *document_parse(const char *data, size_t len, const char *name, struct err *err)
{
	auto_free char *copy = NULL;
	struct text text = { .name = name, .err = err };

	if (memchr(data, '\0', len)) {
		err_set(err, "%s: the file holds NUL bytes, as UTF-16 does", name);
		err_remedy(err, "save the file as UTF-8");
		return NULL;
	}
	text.start = copy = xstrndup(data, len);
	if (starts_with(copy, "\xef\xbb\xbf"))
		text.start += 3;
	return blank_comments(&text) < 0 ? NULL : parse_blanked(&text);
}

static int unreadable(const char *path, size_t limit, struct err *err)
{
	if (errno == EFBIG) {
		err_set(err, "%s is larger than %zu KiB", path, limit >> 10);
		return err_remedy(err,
				  "shorten it: a directory or a pattern can replace many entries");
	}
	if (errno == EINVAL)
		return err_set(err, "%s is not a regular file", path);
	return err_errno(err, "cannot read %s", path);
}

int document_exists(const char *path, struct err *err)
{
	auto_free char *nearest = xstrdup(path);
	struct stat st;

	while (lstat(nearest, &st) < 0) {
		if (errno != ENOENT && errno != ENOTDIR)
			return err_errno(err, "cannot read %s", path);
		str_replace(&nearest, path_parent(nearest));
	}
	/* Its target may be on a filesystem that is not mounted, and its rules must not lapse. */
	if (S_ISLNK(st.st_mode) && stat(nearest, &st) < 0 &&
	    (errno == ENOENT || errno == ENOTDIR)) {
		err_set(err, "cannot read %s: %s is a link to nothing", path, nearest);
		return err_remedy(err, "restore what it leads to, or remove the link");
	}
	return streq(nearest, path);
}

int document_read(const char *path, struct json_object **document, struct err *err)
{
	auto_buf struct buf text = { 0 };
	int exists = document_exists(path, err);

	if (exists <= 0)
		return exists;
	if (file_read(AT_FDCWD, path, &text, CONFIG_BYTES_MAX) < 0)
		return unreadable(path, CONFIG_BYTES_MAX, err);
	*document = document_parse(buf_str(&text), text.len, path, err);
	return *document ? 0 : -1;
}

/* Whoever owns the installation could replace sjail itself, so counts as its administrator. */
static bool is_administrator(uid_t uid)
{
	struct stat st;

	return uid == 0 || (stat(SJAIL_PATH, &st) == 0 && st.st_uid == uid);
}

/* Checks @start and each directory above it. In a sticky one, nobody can replace our entry. */
static int check_owners(const char *file, const char *start, struct err *err)
{
	auto_free char *path = xstrdup(start);

	for (int height = 0;; height++) {
		struct stat st;

		if (lstat(path, &st) < 0) {
			if (errno != ENOENT && errno != ENOTDIR)
				return err_errno(err, "cannot examine %s", path);
		} else if (!is_administrator(st.st_uid) ||
			   (!S_ISLNK(st.st_mode) && st.st_mode & (S_IWGRP | S_IWOTH) &&
			    !(st.st_mode & S_ISVTX && height > 1))) {
			err_set(err, "%s cannot be trusted: others than root can change %s", file,
				path);
			return err_remedy(
				err, "ask your administrator to run: chown root %s; chmod go-w %s",
				path, path);
		}
		if (streq(path, "/"))
			return 0;
		str_replace(&path, path_parent(path));
	}
}

static int site_fault(struct err *err)
{
	if (!err->remedy[0])
		err_remedy(err, "ask your administrator to mend it; `sjail --check-config FILE` "
				"checks one");
	return -1;
}

int document_read_site(const char *path, struct json_object **document, struct err *err)
{
	auto_free char *directory = path_parent(path);
	auto_walk struct walk walk = { 0 };
	int exists = document_exists(directory, err);

	if (exists == 0)
		return 0;
	if (exists < 0 || document_exists(path, err) < 0 || walk_path(&walk, path, err) < 0)
		return site_fault(err);
	/* Also if the file is absent: whoever can write the directory could have removed it. */
	strv_each(stop, &walk.stops)
		if (check_owners(path, *stop, err) < 0)
			return -1;
	return document_read(path, document, err) < 0 ? site_fault(err) : 0;
}

int document_read_project(const char *path, struct json_object **document, struct err *err)
{
	auto_buf struct buf text = { 0 };
	auto_fd int fd = -1;
	struct stat st;

	if (lstat(path, &st) < 0)
		return errno == ENOENT ? 0 : err_errno(err, "cannot read %s", path);
	if (S_ISREG(st.st_mode)) {
		fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
		if (fd < 0 || fstat(fd, &st) < 0)
			return err_errno(err, "cannot read %s", path);
	}
	if (!S_ISREG(st.st_mode)) {
		err_set(err, "%s is %s", path,
			S_ISLNK(st.st_mode) ? "a link" : "not a regular file");
		return err_remedy(err, "remove it, or put a plain file in its place");
	}
	if (buf_read_all(&text, fd, PROJECT_CONFIG_BYTES_MAX) < 0)
		return unreadable(path, PROJECT_CONFIG_BYTES_MAX, err);
	*document = document_parse(buf_str(&text), text.len, path, err);
	return *document ? 0 : -1;
}
