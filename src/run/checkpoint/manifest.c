/* Outside. A stored manifest is out of every jail's reach, but a jail chose the names in it. */
#include "run/checkpoint/manifest.h"

#include <limits.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

#define MAGIC "sjail-m\n"

_Static_assert(sizeof(struct entry) == 80 && sizeof(struct manifest_head) == 24,
	       "the stored form has no padding, and a change needs a new version");

void manifest_free(struct manifest *manifest)
{
	free(manifest->v);
	free(manifest->blobs);
	buf_free(&manifest->names);
	*manifest = (struct manifest){ 0 };
}

const char *entry_target(const struct manifest *manifest, uint32_t index)
{
	const char *name = entry_name(manifest, index);

	return name + strlen(name) + 1;
}

char *entry_path(const struct manifest *manifest, uint32_t index)
{
	size_t end = 0;
	char *path;

	if (!index)
		return xstrndup(".", 1);
	for (uint32_t at = index; at; at = manifest->v[at].parent)
		end += strlen(entry_name(manifest, at)) + 1;
	path = xcalloc(end, 1);
	for (uint32_t at = index; at; at = manifest->v[at].parent) {
		size_t length = strlen(entry_name(manifest, at));

		end -= length + 1;
		memcpy(path + end, entry_name(manifest, at), length);
		if (end)
			path[end - 1] = '/';
	}
	return path;
}

bool entry_looks_same(const struct entry *a, const struct entry *b)
{
	return a->inode == b->inode && a->size == b->size && a->mtime == b->mtime &&
	       a->mtime_ns == b->mtime_ns && (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

static int order(const struct manifest *manifest, uint32_t index, uint32_t parent, const char *name)
{
	if (manifest->v[index].parent != parent)
		return manifest->v[index].parent < parent ? -1 : 1;
	return strcmp(entry_name(manifest, index), name);
}

uint32_t manifest_find(const struct manifest *manifest, uint32_t parent, const char *name,
		       uint32_t hint)
{
	uint32_t low = 1, high = manifest->n;

	if (hint && hint < high && order(manifest, hint, parent, name) == 0)
		return hint;
	while (parent != NO_ENTRY && low < high) {
		uint32_t middle = low + (high - low) / 2;
		int side = order(manifest, middle, parent, name);

		if (side == 0)
			return middle;
		if (side < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return NO_ENTRY;
}

uint32_t manifest_find_path(const struct manifest *manifest, const char *path)
{
	auto_strv struct strv names = { 0 };
	uint32_t at = manifest->n ? 0 : NO_ENTRY;

	strv_split(&names, streq(path, ".") ? "" : path, "/");
	strv_each(name, &names)
		at = manifest_find(manifest, at, *name, 0);
	return at;
}

uint32_t *manifest_pair(const struct manifest *from, const struct manifest *to)
{
	uint32_t *twins = xcalloc((size_t)from->n + 1, sizeof(*twins));

	twins[0] = to->n ? 0 : NO_ENTRY;
	for (uint32_t i = 1; i < from->n; i++)
		twins[i] = manifest_find(to, twins[from->v[i].parent], entry_name(from, i),
					 twins[i - 1] + 1);
	return twins;
}

int compare_ids(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

void manifest_list_blobs(struct manifest *manifest)
{
	uint64_t *ids = xreallocarray(manifest->blobs, (size_t)manifest->n + 1, sizeof(*ids));
	uint32_t count = 0;

	for (uint32_t i = 0; i < manifest->n; i++)
		if (manifest->v[i].blob && (!count || ids[count - 1] != manifest->v[i].blob))
			ids[count++] = manifest->v[i].blob;
	qsort(ids, count, sizeof(*ids), compare_ids);
	manifest->blobs = ids;
	manifest->blob_count = 0;
	for (uint32_t i = 0; i < count; i++)
		if (!i || ids[i] != ids[i - 1])
			ids[manifest->blob_count++] = ids[i];
}

bool manifest_equal(const struct manifest *a, const struct manifest *b)
{
	return a->n && a->n == b->n && a->names.len == b->names.len &&
	       memcmp(a->v, b->v, a->n * sizeof(*a->v)) == 0 &&
	       memcmp(a->names.data, b->names.data, a->names.len) == 0;
}

uint64_t checksum_add(uint64_t sum, const void *data, size_t len)
{
	const unsigned char *bytes = data;

	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		if (len - at >= sizeof(word))
			memcpy(&word, bytes + at, sizeof(word));
		else
			memcpy(&word, bytes + at, len - at);
		/* Each step is one to one, so a change to any one word changes the sum. */
		sum = (sum + word + 1) * 0x9e3779b97f4a7c15ULL;
		sum ^= sum >> 29;
	}
	return sum;
}

uint64_t manifest_checksum(const struct manifest *manifest)
{
	uint64_t sum = checksum_add(0, manifest->v, manifest->n * sizeof(*manifest->v));

	sum = checksum_add(sum, manifest->blobs, manifest->blob_count * sizeof(uint64_t));
	return checksum_add(sum, manifest->names.data, manifest->names.len);
}

int manifest_write(const struct manifest *manifest, int fd)
{
	struct manifest_head head = { .version = MANIFEST_VERSION,
				      .blobs = manifest->blob_count,
				      .entries = manifest->n,
				      .name_bytes = (uint32_t)manifest->names.len };

	memcpy(head.magic, MAGIC, sizeof(head.magic));
	if (fd_write_all(fd, &head, sizeof(head)) < 0 ||
	    fd_write_all(fd, manifest->blobs, head.blobs * sizeof(uint64_t)) < 0 ||
	    fd_write_all(fd, manifest->v, head.entries * sizeof(*manifest->v)) < 0)
		return -1;
	return fd_write_all(fd, manifest->names.data, head.name_bytes);
}

static bool is_valid(const struct manifest *manifest, uint32_t index)
{
	const struct entry *entry = &manifest->v[index];
	const char *name;

	if (entry->name >= manifest->names.len || entry->kept >= KEPT_COUNT ||
	    entry->gap >= GAP_COUNT || entry->mtime_ns >= 1000000000 || entry->size > INT64_MAX ||
	    (entry->kept && !S_ISREG(entry->mode)))
		return false;
	if (!index)
		return S_ISDIR(entry->mode) && !entry->parent;
	name = entry_name(manifest, index);
	if (!name[0] || strnlen(name, PATH_MAX) == PATH_MAX || strchr(name, '/') ||
	    streq(name, ".") || streq(name, ".."))
		return false;
	if (S_ISLNK(entry->mode) && entry->name + strlen(name) + 1 >= manifest->names.len)
		return false;
	return entry->parent < index && S_ISDIR(manifest->v[entry->parent].mode) &&
	       (index == 1 || order(manifest, index - 1, entry->parent, name) < 0);
}

static bool read_exactly(int fd, void *data, size_t len)
{
	return fd_read_full(fd, data, len) == (ssize_t)len;
}

int manifest_read(struct manifest *manifest, int fd, bool only_blobs, struct err *err)
{
	struct manifest_head head;
	struct stat st;

	if (fstat(fd, &st) < 0 || !read_exactly(fd, &head, sizeof(head)) ||
	    memcmp(head.magic, MAGIC, sizeof(head.magic)) != 0)
		return err_set(err, "its list of files cannot be read");
	if (head.version != MANIFEST_VERSION)
		return err_set(err, "its list of files is not of version %d", MANIFEST_VERSION);
	if (!head.entries || head.entries > MANIFEST_ENTRIES_MAX || head.blobs > head.entries ||
	    !head.name_bytes || head.name_bytes > MANIFEST_NAMES_MAX ||
	    (uint64_t)st.st_size != sizeof(head) + head.blobs * sizeof(uint64_t) +
					    head.entries * sizeof(struct entry) + head.name_bytes)
		return err_set(err, "its list of files has the wrong size");
	manifest->blobs = xcalloc((size_t)head.blobs + 1, sizeof(uint64_t));
	manifest->blob_count = head.blobs;
	if (!read_exactly(fd, manifest->blobs, head.blobs * sizeof(uint64_t)))
		return err_set(err, "its list of files cannot be read");
	if (only_blobs)
		return 0;
	manifest->v = xcalloc(head.entries, sizeof(struct entry));
	if (!read_exactly(fd, manifest->v, head.entries * sizeof(struct entry)) ||
	    !read_exactly(fd, buf_reserve(&manifest->names, head.name_bytes), head.name_bytes))
		return err_set(err, "its list of files cannot be read");
	buf_commit(&manifest->names, head.name_bytes);
	for (uint32_t i = 0; i < head.entries; i++)
		if (!is_valid(manifest, i))
			return err_set(err, "its list of files is damaged at entry %u", i);
	manifest->n = head.entries;
	return 0;
}
