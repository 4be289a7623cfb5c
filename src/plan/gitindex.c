#include "plan/gitindex.h"

#include <limits.h>
#include <stdint.h>

#include "base/mem.h"
#include "base/text.h"

/* The format is in gitformat-index(5). */
#define HEADER_SIZE 12
#define STAT_SIZE 40
#define MODE_OFFSET 24
#define MODE_TYPE 0170000
#define MODE_GITLINK 0160000
#define FLAG_EXTENDED 0x40 /* in the first byte of the flags */

struct reader {
	const unsigned char *at, *end;
	uint32_t version;
	size_t hash_size;
	struct buf name; /* of the latest entry */
};

static uint32_t big_endian(const unsigned char *bytes)
{
	return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* In version 4, a name starts with how many bytes to take off the end of the previous one. */
static bool shorten_name(struct reader *reader)
{
	size_t count = 0;

	for (;; count++) {
		if (reader->at == reader->end || count > reader->name.len)
			return false;
		count = count << 7 | (*reader->at & 0x7f);
		if (!(*reader->at++ & 0x80))
			break;
	}
	if (count > reader->name.len)
		return false;
	reader->name.len -= count;
	return true;
}

static bool take_entry(struct reader *reader, uint32_t *mode)
{
	const unsigned char *start = reader->at, *nul;
	size_t size = STAT_SIZE + reader->hash_size + 2, room = (size_t)(reader->end - start);

	if (room < size + 2)
		return false;
	*mode = big_endian(start + MODE_OFFSET);
	reader->at += size + (start[size - 2] & FLAG_EXTENDED ? 2 : 0);
	if (reader->version < 4)
		reader->name.len = 0;
	else if (!shorten_name(reader))
		return false;
	nul = memchr(reader->at, '\0', (size_t)(reader->end - reader->at));
	if (!nul)
		return false;
	buf_add(&reader->name, reader->at, (size_t)(nul - reader->at));
	size = (size_t)(nul - start);
	size = reader->version < 4 ? (size + 8) & ~(size_t)7 : size + 1;
	reader->at = start + (size < room ? size : room);
	return true;
}

/* @starts is set for the first byte of each name, since most entries are none of them. */
static void note_tracked(struct gitindex_query *query, const bool *starts, const struct buf *entry)
{
	if (!entry->len || !starts[(unsigned char)entry->data[0]])
		return;
	for (const char *const *name = query->names; name && *name; name++) {
		size_t len = strlen(*name);

		if (entry->len >= len && memcmp(entry->data, *name, len) == 0 &&
		    (entry->len == len || entry->data[len] == '/') &&
		    !strv_has(&query->tracked, *name))
			strv_push(&query->tracked, *name);
	}
}

void gitindex_query_free(struct gitindex_query *query)
{
	strv_free(&query->links);
	strv_free(&query->tracked);
}

void gitindex_read(const char *index, size_t len, size_t hash_size, struct gitindex_query *query)
{
	bool starts[UCHAR_MAX + 1] = { 0 };
	const unsigned char *bytes = (const unsigned char *)index;
	struct reader reader = { .hash_size = hash_size };
	uint32_t mode;

	if (len < HEADER_SIZE || memcmp(index, "DIRC", 4) != 0)
		return;
	reader.version = big_endian(bytes + 4);
	reader.at = bytes + HEADER_SIZE;
	reader.end = bytes + len;
	for (const char *const *name = query->names; name && *name; name++)
		starts[(unsigned char)**name] = true;
	for (uint32_t left = big_endian(bytes + 8);
	     left && query->links.n < query->links_max && take_entry(&reader, &mode); left--) {
		if ((mode & MODE_TYPE) != MODE_GITLINK)
			note_tracked(query, starts, &reader.name);
		else if (reader.name.len && reader.name.len < PATH_MAX)
			strv_take(&query->links, xstrndup(reader.name.data, reader.name.len));
	}
	buf_free(&reader.name);
}
