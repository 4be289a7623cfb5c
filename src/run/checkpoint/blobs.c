/* Outside. The jail's bytes are copied and compared here, and never parsed. */
#include "run/checkpoint/blobs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#ifndef FICLONE /* <linux/fs.h> clashes with some versions of glibc */
#define FICLONE _IOW(0x94, 9, int)
#endif

#define CHUNK (256U << 10)
/* Packs spare the user's quota of inodes, and a file server its slowest requests. */
#define PACKED_FILE_MAX (1U << 20)
#define PACK_MAX (16U << 20)

static char chunk[CHUNK], other_chunk[CHUNK];

void blobs_close(struct blobs *blobs)
{
	fd_release(&blobs->dir);
	fd_release(&blobs->reader);
	fd_release(&blobs->pack);
}

struct blob_name blob_name(uint64_t id)
{
	struct blob_name name;

	(void)snprintf(name.text, sizeof(name.text), "%016" PRIx64, id);
	return name;
}

uint64_t blob_id(const char *text)
{
	uint64_t id = text ? strtoull(text, NULL, 16) : 0;

	return id && streq(blob_name(id).text, text) ? id : 0;
}

static uint64_t new_id(void)
{
	auto_free char *text = text_random_hex(sizeof(uint64_t));

	return blob_id(text) | 1;
}

int blob_create(struct blobs *blobs, uint64_t *id)
{
	*id = new_id();
	return openat(blobs->dir, blob_name(*id).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int close_pack(struct blobs *blobs)
{
	auto_fd int pack = take_fd(&blobs->pack);

	return pack < 0 ? 0 : fsync(pack);
}

int blobs_flush(struct blobs *blobs)
{
	if (close_pack(blobs) < 0)
		return -1;
	return fsync(blobs->dir) < 0 && errno != EINVAL ? -1 : 0;
}

static size_t next_length(uint64_t size, uint64_t at)
{
	return size - at < CHUNK ? (size_t)(size - at) : CHUNK;
}

static bool read_at(int fd, char *data, size_t len, uint64_t at)
{
	for (size_t done = 0; done < len;) {
		ssize_t got =
			TEMP_FAILURE_RETRY(pread(fd, data + done, len - done, (off_t)(at + done)));

		if (got <= 0) {
			errno = ENODATA;
			return false;
		}
		done += (size_t)got;
	}
	return true;
}

/* Appends to @to, unless it is -1. Whole chunks of zeros become holes. */
static int transfer(int from, uint64_t offset, uint64_t size, int to, uint64_t *checksum)
{
	*checksum = 0;
	for (uint64_t at = 0; at < size; at += CHUNK) {
		size_t length = next_length(size, at);

		if (!read_at(from, chunk, length, offset + at))
			return -1;
		*checksum = checksum_add(*checksum, chunk, length);
		if (to < 0)
			continue;
		if (at + length < size && !chunk[0] && memcmp(chunk, chunk + 1, length - 1) == 0) {
			if (lseek(to, (off_t)length, SEEK_CUR) < 0)
				return -1;
		} else if (fd_write_all(to, chunk, length) < 0) {
			return -1;
		}
	}
	return 0;
}

int content_checksum(int fd, uint64_t size, uint64_t *checksum)
{
	return transfer(fd, 0, size, -1, checksum);
}

static int kept_as(struct entry *entry, enum kept kept, uint64_t blob, uint32_t offset)
{
	entry->kept = (uint8_t)kept;
	entry->blob = blob;
	entry->offset = offset;
	return 0;
}

static int add_to_pack(struct blobs *blobs, struct entry *entry, int fd)
{
	if (blobs->pack_size > PACK_MAX && close_pack(blobs) < 0)
		return -1;
	if (blobs->pack < 0) {
		blobs->pack_size = 0;
		blobs->pack = blob_create(blobs, &blobs->pack_id);
	}
	/* The last file may have shrunk half way, and left bytes where a hole would keep them. */
	if (blobs->pack < 0 || (lseek(blobs->pack, 0, SEEK_CUR) != blobs->pack_size &&
				(ftruncate(blobs->pack, blobs->pack_size) < 0 ||
				 lseek(blobs->pack, blobs->pack_size, SEEK_SET) < 0)))
		return -1;
	if (transfer(fd, 0, entry->size, blobs->pack, &entry->checksum) < 0)
		return -1;
	kept_as(entry, KEPT_COPY, blobs->pack_id, blobs->pack_size);
	blobs->pack_size += (uint32_t)entry->size;
	return 0;
}

int blobs_copy(struct blobs *blobs, struct entry *entry, int fd)
{
	auto_fd int blob = -1;
	uint64_t id;

	if (entry->size <= PACKED_FILE_MAX)
		return add_to_pack(blobs, entry, fd);
	blob = blob_create(blobs, &id);
	if (blob < 0 || transfer(fd, 0, entry->size, blob, &entry->checksum) < 0 || fsync(blob) < 0)
		return -1;
	return kept_as(entry, KEPT_COPY, id, 0);
}

int blobs_clone(struct blobs *blobs, struct entry *entry, int fd)
{
	uint64_t id;
	auto_fd int blob = blob_create(blobs, &id);

	if (blob >= 0 && ioctl(blob, FICLONE, fd) == 0 && fsync(blob) == 0)
		return kept_as(entry, KEPT_CLONE, id, 0);
	if (blob >= 0)
		(void)unlinkat(blobs->dir, blob_name(id).text, 0);
	return -1;
}

int blobs_link(struct blobs *blobs, struct entry *entry, int fd)
{
	uint64_t id = new_id();

	if (linkat(AT_FDCWD, fd_name(fd).text, blobs->dir, blob_name(id).text, AT_SYMLINK_FOLLOW) <
	    0)
		return -1;
	return kept_as(entry, KEPT_LINK, id, 0);
}

static int reader_of(struct blobs *blobs, uint64_t id)
{
	if (blobs->reader < 0 || blobs->reader_id != id) {
		fd_release(&blobs->reader);
		blobs->reader_id = id;
		blobs->reader =
			openat(blobs->dir, blob_name(id).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
	return blobs->reader;
}

bool blobs_match(struct blobs *blobs, const struct entry *entry, int fd)
{
	for (uint64_t at = 0; at < entry->size; at += CHUNK) {
		size_t length = next_length(entry->size, at);

		if (!read_at(reader_of(blobs, entry->blob), chunk, length, entry->offset + at) ||
		    !read_at(fd, other_chunk, length, at) ||
		    memcmp(chunk, other_chunk, length) != 0)
			return false;
	}
	return true;
}

int blobs_extract(struct blobs *blobs, const struct entry *entry, int fd)
{
	int blob = entry->size ? reader_of(blobs, entry->blob) : -1;
	uint64_t checksum;

	if (entry->kept == KEPT_CLONE && ioctl(fd, FICLONE, blob) == 0)
		return 0;
	if (transfer(blob, entry->offset, entry->size, fd, &checksum) < 0) {
		if (errno != ENODATA)
			return -1;
	} else if (entry->kept != KEPT_COPY || checksum == entry->checksum) {
		return 0;
	}
	errno = EBADMSG;
	return -1;
}
