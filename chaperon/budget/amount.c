#include "chaperon/budget/amount.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

int64_t amount_add(int64_t a, int64_t b)
{
	return MIN(a + b, AMOUNT_MAX);
}

int64_t amount_times(int64_t a, int64_t b)
{
	return b && a > AMOUNT_MAX / b ? AMOUNT_MAX : a * b;
}

int64_t amount_divide(int64_t a, int64_t b)
{
	return b ? (a + b - 1) / b : 0;
}

static int64_t take_number(const char **text)
{
	int64_t value = 0;

	if (!isdigit((unsigned char)**text))
		return -1;
	for (; isdigit((unsigned char)**text); ++*text)
		value = amount_add(amount_times(value, 10), **text - '0');
	return value;
}

/* Takes K, M, G, T or P, with an optional B or iB, and returns its power of 1024; else 0. */
static int take_unit(const char **text)
{
	static const char units[] = "kmgtp";
	const char *unit = **text ? strchr(units, tolower((unsigned char)**text)) : NULL;

	if (!unit)
		return 0;
	++*text;
	if (strncasecmp(*text, "ib", 2) == 0)
		*text += 2;
	else if (tolower((unsigned char)**text) == 'b')
		++*text;
	return (int)(unit - units) + 1;
}

static int64_t scale(int64_t value, int power)
{
	return amount_times(value, (int64_t)1 << 10 * power);
}

int64_t amount_count(const char *text)
{
	int64_t value = take_number(&text);
	int power = take_unit(&text);

	return value < 0 || *text ? -1 : scale(value, power);
}

int64_t amount_nodes(const char *text)
{
	auto_free char *sizes = xstrndup(text, strcspn(text, ":"));
	auto_strv struct strv bounds = { 0 };
	int64_t most = -1;

	/* "2-" leaves the most open, and "1-4:2,8" goes on after its step. */
	if (ends_with(text, "-") || ends_with(text, "-0") || strchr(text + strlen(sizes), ','))
		return AMOUNT_MAX;
	strv_split(&bounds, sizes, ",-");
	strv_each(bound, &bounds) {
		int64_t count = amount_count(*bound);

		if (count < 0)
			return -1;
		most = MAX(most, count ? count : AMOUNT_MAX);
	}
	return most;
}

int64_t amount_memory(const char *text)
{
	int64_t value = take_number(&text);
	int power = take_unit(&text);

	if (value < 0 || *text)
		return -1;
	return power == 1 ? amount_divide(value, 1024) : scale(value, power ? power - 2 : 0);
}

int64_t amount_minutes(const char *text)
{
	static const int64_t spans[] = { 3600, 60, 1 };
	int64_t days = -1, parts[ARRAY_LEN(spans)], seconds;
	size_t count = 0, first;

	if (streq(text, "-1") || !strcasecmp(text, "infinite") || !strcasecmp(text, "unlimited"))
		return AMOUNT_MAX;
	if (strchr(text, '-') && ((days = take_number(&text)) < 0 || *text++ != '-'))
		return -1;
	do {
		if (count == ARRAY_LEN(parts) || (parts[count++] = take_number(&text)) < 0)
			return -1;
	} while (*text == ':' && text++);
	if (*text)
		return -1;
	/* The first part is hours after days, or of three; otherwise minutes. */
	first = days < 0 && count < ARRAY_LEN(parts);
	seconds = amount_times(MAX(days, 0), 86400);
	for (size_t i = 0; i < count; i++)
		seconds = amount_add(seconds, amount_times(parts[i], spans[first + i]));
	/* Slurm adds these up in an int. */
	return seconds && seconds < INT32_MAX - 60 ? amount_divide(seconds, 60) : AMOUNT_MAX;
}

/* The last part of an item is its count, unless it is a name or a type. */
static int64_t item_count(const char *last)
{
	int64_t count = amount_count(last);

	if (count >= 0)
		return count;
	return isalnum((unsigned char)*last) ? 1 : AMOUNT_MAX;
}

int64_t amount_listed(const char *list, const char *name)
{
	auto_strv struct strv items = { 0 };
	int64_t total = 0;

	strv_split(&items, list, ",");
	strv_each(item, &items) {
		auto_strv struct strv parts = { 0 };
		size_t first;

		(*item)[strcspn(*item, "(")] = '\0'; /* a node's "gpu:2(S:0)" */
		strv_split(&parts, *item, ":=/");
		first = parts.n > 1 && strcasecmp(parts.v[0], "gres") == 0;
		if (parts.n && (!name || strcasecmp(parts.v[first], name) == 0))
			total = amount_add(total, item_count(parts.v[parts.n - 1]));
	}
	return total;
}

int64_t amount_tres(const char *list, const char *name)
{
	auto_strv struct strv items = { 0 };
	size_t len = strlen(name);

	strv_split(&items, list ? list : "", ",");
	strv_each(item, &items) {
		char *value = *item + len + 1, *point;

		if (!starts_with(*item, name) || (*item)[len] != '=')
			continue;
		if (!streq(name, "mem"))
			return amount_count(value);
		/* Slurm writes 1536M as 1.50G. */
		point = strchr(value, '.');
		if (!point)
			return amount_memory(value);
		memmove(point, point + 1, strlen(point));
		return amount_divide(MAX(amount_memory(value), 0), 100);
	}
	return -1;
}
