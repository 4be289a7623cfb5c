/*
 * This runs in the proxy's monitor and in sjail, and a request's method and target are the jail's
 * bytes. It guarantees that a path which servers could read in two ways matches no prefix.
 */
#include "policy/request_limit.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

#define GIT_REFS "/info/refs"
#define PREFIX_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/-._~@:+=,"

enum {
	MAY_GET = 1 << 0,
	MAY_HEAD = 1 << 1,
	MAY_FETCH = 1 << 2,
	MAY_POST = 1 << 3,
	MAY_PUT = 1 << 4,
	MAY_PATCH = 1 << 5,
	MAY_DELETE = 1 << 6,
	MAY_OPTIONS = 1 << 7,
	MAY_PROPFIND = 1 << 8,
	MAY_ANY = (1 << 10) - 1, /* a bit more than the words can add up to */
};

static const struct {
	const char *word;
	unsigned int rights;
} methods[] = {
	{ "download", MAY_GET | MAY_HEAD | MAY_FETCH },
	{ "GET", MAY_GET },
	{ "HEAD", MAY_HEAD },
	{ "POST", MAY_POST | MAY_FETCH },
	{ "PUT", MAY_PUT },
	{ "PATCH", MAY_PATCH },
	{ "DELETE", MAY_DELETE },
	{ "OPTIONS", MAY_OPTIONS },
	{ "PROPFIND", MAY_PROPFIND },
};

struct limit {
	unsigned int rights;
	struct strv prefixes;
};

static void limit_free(struct limit *limit)
{
	strv_free(&limit->prefixes);
}
#define auto_limit __attribute__((cleanup(limit_free)))

static unsigned int rights_of(const char *word)
{
	for (size_t i = 0; i < ARRAY_LEN(methods); i++)
		if (streq(word, methods[i].word))
			return methods[i].rights;
	return 0;
}

/* Some servers drop the spaces and dots that end a name. */
static bool has_dot_segment(const char *path)
{
	for (const char *at = strchr(path, '.'); at; at = strchr(at + 1, '.')) {
		const char *end = at + strspn(at, ". ");
		bool starts = at[-1] == '/' || (at - path >= 3 && starts_with(at - 3, "%2F"));

		if (starts && (!*end || *end == '/' || *end == '%'))
			return true;
		at = end - 1;
	}
	return false;
}

static bool is_utf8(const struct buf *text)
{
	size_t step = 1;

	for (size_t i = 0; i < text->len && step > 0; i += step)
		step = text_utf8_length(text->data + i, text->len - i);
	return step > 0;
}

char *request_path(const char *target)
{
	auto_buf struct buf path = { 0 };

	if (target[0] != '/')
		return NULL;
	for (const char *at = target; *at && *at != '?'; at++) {
		bool escaped = at[0] == '%' && isxdigit((unsigned char)at[1]) &&
			       isxdigit((unsigned char)at[2]);
		char byte = *at;

		if (escaped) {
			byte = (char)strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		}
		/* To some server, each of these ends the path, divides it or is decoded again. */
		if (iscntrl((unsigned char)byte) || strchr("%\\;?#", byte))
			return NULL;
		if (escaped && byte == '/')
			buf_add_str(&path, "%2F");
		else
			buf_add_char(&path, byte);
	}
	return is_utf8(&path) && !has_dot_segment(buf_str(&path)) ? buf_take(&path) : NULL;
}

const char *request_fetch_type(const char *target)
{
	static const char *const fetches[][2] = {
		{ "/git-upload-pack", "application/x-git-upload-pack-request" },
		{ "/-/npm/v1/security/advisories/bulk", "application/json" },
		{ "/-/npm/v1/security/audits/quick", "application/json" },
		{ "/objects/batch", FETCH_TYPE_LFS },
	};
	auto_free char *path = strchr(target, '?') ? NULL : request_path(target);

	for (size_t i = 0; path && i < ARRAY_LEN(fetches); i++)
		if (ends_with(path, fetches[i][0]))
			return fetches[i][1];
	return NULL;
}

static bool is_prefix(const char *word)
{
	return word[0] == '/' && !word[strspn(word, PREFIX_BYTES)] && !has_dot_segment(word);
}

static int parse(struct limit *limit, const char *text, struct err *err)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, text, " ");
	if (words.n == 0)
		return err_set(err, "a rule must not end in a space");
	strv_each(word, &words) {
		if (is_prefix(*word)) {
			strv_push(&limit->prefixes, *word);
		} else if (rights_of(*word)) {
			limit->rights |= rights_of(*word);
		} else if (**word == '/') {
			err_set(err, "'%.300s' is not a plain path prefix", *word);
			return err_remedy(err, "write it as /lab/tools, in letters, digits and "
					       "-._~@:+=, with no *, query or .. in it");
		} else {
			err_set(err, "'%.300s' is neither a method nor a path prefix", *word);
			return err_remedy(err, "after one host, write any of download, GET, HEAD, "
					       "POST, PUT, PATCH, DELETE, OPTIONS, PROPFIND and "
					       "/PREFIX, with spaces between");
		}
	}
	if (!limit->rights)
		limit->rights = MAY_ANY;
	return 0;
}

int request_limit_check(const char *text, struct err *err)
{
	auto_limit struct limit limit = { 0 };

	return parse(&limit, text, err);
}

/* @path is NULL for one that could be anywhere. */
static bool has_path(const struct limit *limit, const char *path)
{
	strv_each(prefix, &limit->prefixes) {
		size_t len = strlen(*prefix);

		if (path && starts_with(path, *prefix) &&
		    ((*prefix)[len - 1] == '/' || path[len] == '/' || !path[len]))
			return true;
	}
	return limit->prefixes.n == 0;
}

/* Refused at its first request, git shows the proxy's reason; at the second it does not. */
static bool begins_push(const struct limited_request *request)
{
	return streq(request->method, "GET") &&
	       ends_with(request->target, GIT_REFS "?service=git-receive-pack");
}

static unsigned int rights_needed(const struct limited_request *request)
{
	if (begins_push(request))
		return MAY_GET | MAY_POST;
	if (request->fetches && streq(request->method, "POST") &&
	    request_fetch_type(request->target))
		return MAY_FETCH;
	if (!isupper((unsigned char)request->method[0]))
		return MAY_ANY;
	return rights_of(request->method) ?: MAY_ANY;
}

bool request_limit_permits(const char *text, const struct limited_request *request)
{
	auto_free char *path = request_path(request->target);
	auto_limit struct limit limit = { 0 };
	struct err ignored;

	return !request->irregular && parse(&limit, text, &ignored) == 0 &&
	       !(rights_needed(request) & ~limit.rights) && has_path(&limit, path);
}

bool request_limit_covers(const char *outer_text, const char *inner_text)
{
	auto_limit struct limit outer = { 0 };
	auto_limit struct limit inner = { 0 };
	struct err ignored;

	if (parse(&outer, outer_text, &ignored) < 0 || parse(&inner, inner_text, &ignored) < 0 ||
	    inner.rights & ~outer.rights)
		return false;
	strv_each(prefix, &inner.prefixes)
		if (!has_path(&outer, *prefix))
			return false;
	return inner.prefixes.n > 0 || outer.prefixes.n == 0;
}

char *request_limit_for(const struct limited_request *request)
{
	auto_free char *path = request_path(request->target);
	unsigned int needed = rights_needed(request);
	const char *words = request->method;

	if (request->irregular || needed == MAY_ANY)
		return NULL;
	if (!(needed & ~rights_of("download")))
		words = "download";
	if (begins_push(request))
		words = "GET POST";
	/* git goes on to other paths of the repository. */
	if (path && ends_with(path, GIT_REFS))
		path[strlen(path) - strlen(GIT_REFS)] = '\0';
	return path && is_prefix(path) ? xasprintf("%s %s", words, path) : xstrdup(words);
}
