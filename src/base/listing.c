/*
 * Runs outside the jail, which may write the directories that are listed. A wrong "absent" would
 * leave a path unhidden or unprotected, so every doubt is left to a real look-up.
 */
#include "base/listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <wchar.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

#define LISTING_BYTES_MAX (64 << 10) /* about 2,000 names; more would cost more than it saves */
#define DIRECTORIES_MAX 256
#define LISTING_COST 2 /* in look-ups: so many names do not earn one */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* Names as hashes, whatever their case. Two that collide only cost a look-up. */
struct names {
	uint32_t *v;
	size_t n;
};

struct directory {
	char *path;
	uint32_t hash; /* of @path */
	bool expected, tried, complete;
	struct names asked, names;
};

static __thread struct {
	int depth;
	struct directory *v;
	size_t n;
	struct names exempt;
} known;

int listing_begin(void)
{
	return known.depth++;
}

void listing_end(const int *scope)
{
	int saved = errno;

	known.depth = *scope;
	if (known.depth)
		return;
	for (size_t i = 0; i < known.n; i++) {
		free(known.v[i].path);
		free(known.v[i].asked.v);
		free(known.v[i].names.v);
	}
	free(take_ptr(&known.v));
	known.n = 0;
	free(known.exempt.v);
	known.exempt = (struct names){ 0 };
	errno = saved;
}

/* FNV-1a, of the text in lower case. */
static uint32_t hash_of(const char *text)
{
	uint32_t hash = 2166136261U;

	for (; *text; text++)
		hash = (hash ^ (uint8_t)(*text | 0x20)) * 16777619U;
	return hash;
}

static bool has(const struct names *names, uint32_t hash)
{
	return names->n && wmemchr((const wchar_t *)names->v, (wchar_t)hash, names->n);
}

void listing_exempt(const char *path)
{
	auto_strv struct strv names = { 0 };

	strv_split(&names, path, "/");
	strv_each(name, &names)
		*ARRAY_PUSH(known.exempt.v, known.exempt.n) = hash_of(*name);
}

/* Where case is folded, a name beyond ASCII can equal one within it: U+212A is a "k". */
static bool is_ascii(const char *name)
{
	while (*name && !(*name & 0x80))
		name++;
	return !*name;
}

static bool read_names(int fd, struct names *names)
{
	auto_free char *data = xreallocarray(NULL, 1, LISTING_BYTES_MAX);
	long used = 0, got;

	while ((got = syscall(SYS_getdents64, fd, data + used, LISTING_BYTES_MAX - used)) > 0)
		used += got;
	if (got < 0 || LISTING_BYTES_MAX - used < (long)sizeof(struct dirent64))
		return false;
	for (long at = 0; at < used;) {
		const struct dirent64 *entry = (const void *)(data + at);

		if (!is_ascii(entry->d_name))
			return false;
		*ARRAY_PUSH(names->v, names->n) = hash_of(entry->d_name);
		at += entry->d_reclen;
	}
	return true;
}

/* A plain stat() would ask NFS for the access time again. */
static bool examine(int fd, struct statx *st)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
		     STATX_UID | STATX_SIZE | STATX_CTIME, st) == 0;
}

static bool list(const char *path, struct names *names)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	struct statx before, after;

	if (fd < 0 || !examine(fd, &before) || before.stx_size > LISTING_BYTES_MAX)
		return false;
	/*
	 * A directory that is closed to look-ups is closed to this too. An automounter's has names
	 * that it does not list, and no user can write one.
	 */
	if (faccessat(fd, ".", before.stx_uid == getuid() && getuid() ? X_OK : W_OK, 0) < 0)
		return false;
	/* A listing can miss a name that is replaced meanwhile. */
	return read_names(fd, names) && examine(fd, &after) &&
	       before.stx_ctime.tv_sec == after.stx_ctime.tv_sec &&
	       before.stx_ctime.tv_nsec == after.stx_ctime.tv_nsec;
}

static struct directory *find_or_add(const char *path)
{
	uint32_t hash = hash_of(path);

	for (size_t i = 0; i < known.n; i++)
		if (known.v[i].hash == hash && streq(known.v[i].path, path))
			return &known.v[i];
	if (known.n == DIRECTORIES_MAX)
		return NULL;
	*ARRAY_PUSH(known.v, known.n) = (struct directory){ .path = xstrdup(path), .hash = hash };
	return &known.v[known.n - 1];
}

void listing_expect(const char *path)
{
	struct directory *dir = path && known.depth ? find_or_add(path) : NULL;

	if (dir)
		dir->expected = true;
}

static bool directory_lacks(const char *path, const char *name)
{
	struct directory *dir = find_or_add(path);
	uint32_t hash = hash_of(name);

	if (!dir)
		return false;
	if (!dir->tried && !has(&dir->asked, hash))
		*ARRAY_PUSH(dir->asked.v, dir->asked.n) = hash;
	if (!dir->tried && (dir->expected || dir->asked.n > LISTING_COST)) {
		dir->tried = true;
		dir->complete = list(path, &dir->names);
	}
	return dir->complete && !has(&dir->names, hash) && !has(&known.exempt, hash);
}

/* Windows' filesystems drop a final dot, and know a file by a second name with a tilde. */
static bool is_plain(const char *name)
{
	return !name[strspn(name, PLAIN_CHARACTERS)] && !ends_with(name, ".") &&
	       strlen(name) <= NAME_MAX;
}

bool listing_lacks(const char *path)
{
	auto_strv struct strv names = { 0 };
	auto_buf struct buf dir = { 0 };

	if (!known.depth || path[0] != '/')
		return false;
	strv_split(&names, path, "/");
	if (strv_has(&names, ".."))
		return false;
	strv_each(name, &names) {
		if (dir.len && is_plain(*name) && directory_lacks(buf_str(&dir), *name)) {
			errno = ENOENT;
			return true;
		}
		buf_add_char(&dir, '/');
		buf_add_str(&dir, *name);
	}
	return false;
}
