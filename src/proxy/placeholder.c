#include "proxy/placeholder.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

#define BASIC "Basic "
#define FNV_OFFSET 0xcbf29ce484222325U
#define FNV_PRIME 0x100000001b3U

/* Named after the place that holds it, so entries that share a variable share its placeholder. */
static char *marker_of(const struct credential *credential, enum token_kind kind)
{
	auto_free char *place =
		credential->env ?
			xasprintf("%d $%s", kind, credential->env) :
			xasprintf("%d %s %s", kind, credential->login.path ?: credential->name,
				  credential->field ?: "");
	uint64_t hash = FNV_OFFSET;

	for (const char *at = place; *at; at++)
		hash = (hash ^ (unsigned char)*at) * FNV_PRIME;
	/* 32 characters, which decode as base64url, as a signature must. */
	return xasprintf("sjail-placeholder-%014" PRIx64, hash >> 8);
}

static bool is_token_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '-' || byte == '_' || byte == '.';
}

/* The length of a signed token's header and claims, with both dots; 0 for any other text. */
static size_t claims_length(const char *token)
{
	const char *first = strchr(token, '.'), *last = strrchr(token, '.');

	if (!starts_with(token, "eyJ") || !first || !starts_with(first, ".eyJ") ||
	    strchr(first + 1, '.') != last || !last[1])
		return 0;
	for (const char *at = token; at < last; at++)
		if (!is_token_byte(*at))
			return 0;
	return (size_t)(last + 1 - token);
}

char *placeholder_for(const struct credential *credential, enum token_kind kind, const char *real)
{
	auto_free char *marker = marker_of(credential, kind);
	size_t claims = real && kind != TOKEN_REFRESH ? claims_length(real) : 0;

	if (claims > 0)
		return xasprintf("%.*s%s", (int)claims, real, marker);
	return xasprintf("%s%s", kind == TOKEN_ACCESS ? credential->prefix ?: "" : "", marker);
}

static char *swap_plain(const char *text, const char *marker, const char *secret)
{
	const char *found = strstr(text, marker), *start = found;

	if (!found)
		return NULL;
	while (start > text && is_token_byte(start[-1]))
		start--;
	return xasprintf("%.*s%s%s", (int)(start - text), text, secret, found + strlen(marker));
}

char *placeholder_swap(const struct credential *credential, enum token_kind kind, const char *text,
		       const char *secret)
{
	auto_free char *marker = marker_of(credential, kind);
	auto_free char *login = NULL;
	auto_buf struct buf decoded = { 0 };
	auto_buf struct buf value = { 0 };

	if (strstr(text, marker) || strncasecmp(text, BASIC, strlen(BASIC)) != 0)
		return swap_plain(text, marker, secret);
	text += strlen(BASIC);
	if (!base64_decode(&decoded, text, strlen(text)))
		return NULL;
	login = swap_plain(buf_str(&decoded), marker, secret);
	if (!login)
		return NULL;
	buf_add_str(&value, BASIC);
	base64_encode(&value, login, strlen(login));
	return buf_take(&value);
}

bool placeholder_is_in(const struct credential *credential, enum token_kind kind, const char *text)
{
	auto_free char *swapped = text ? placeholder_swap(credential, kind, text, "") : NULL;

	return swapped != NULL;
}
