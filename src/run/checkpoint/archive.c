/* Outside, in the state directory, which no jail can reach. */
#include "run/checkpoint/archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define RECORD_MAX (16U << 20)
#define RECORD_SUFFIX ".json"
#define MARK_PREFIX "busy."
#define MARK_SECONDS (24 * 3600) /* after which one from another host counts as left behind */
#define CLAIM_PREFIX "undo."

void checkpoint_free(struct checkpoint *checkpoint)
{
	free(checkpoint->id);
	free(checkpoint->undoes);
	strv_free(&checkpoint->left_out);
	strv_free(&checkpoint->outside);
	manifest_free(&checkpoint->manifest);
	*checkpoint = (struct checkpoint){ 0 };
}

void archive_release(struct archive *archive)
{
	if (archive->claim)
		(void)unlinkat(archive->dir, archive->claim, 0);
	free(take_ptr(&archive->claim));
}

void archive_close(struct archive *archive)
{
	archive_release(archive);
	if (archive->mark)
		(void)unlinkat(archive->dir, archive->mark, 0);
	free(archive->mark);
	free(archive->path);
	strv_free(&archive->records);
	blobs_close(&archive->blobs);
	fd_release(&archive->dir);
}

static int newest_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

/* Opens @dir afresh, which makes NFS ask its server. */
static int list_names(int dir, const char *prefix, const char *suffix, struct strv *names)
{
	auto_fd int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *found;
	int failure;

	if (!stream)
		return -1;
	take_fd(&fd);
	while (errno = 0, (found = readdir(stream)))
		if (found->d_name[0] != '.' && starts_with(found->d_name, prefix) &&
		    ends_with(found->d_name, suffix))
			strv_push(names, found->d_name);
	failure = errno;
	closedir(stream);
	if (names->n)
		qsort(names->v, names->n, sizeof(*names->v), newest_first);
	errno = failure;
	return failure ? -1 : 0;
}

size_t archive_count(const char *project_state)
{
	auto_free char *path = path_join(project_state, "checkpoints");
	auto_fd int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_strv struct strv names = { 0 };

	return list_names(dir, "", RECORD_SUFFIX, &names) < 0 ? 0 : names.n;
}

static char *mark_name(const char *prefix, long pid)
{
	struct utsname host = { 0 };

	(void)uname(&host);
	return xasprintf("%s%ld.%s", prefix, pid, host.nodename);
}

int archive_open(struct archive *archive, const char *project_state, bool make, struct err *err)
{
	auto_free char *data = xasprintf("%s/checkpoints/data", project_state);
	auto_fd int mark = -1;

	archive->path = path_parent(data);
	if (make && file_make_dirs(data, 0700) < 0)
		return err_errno(err, "cannot make %s", data);
	archive->dir = open(archive->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (archive->dir < 0)
		return errno == ENOENT && !make ? 0 :
						  err_errno(err, "cannot open %s", archive->path);
	/* The mark comes before any look at the records: see archive_sweep(). */
	archive->mark = mark_name(MARK_PREFIX, getpid());
	mark = openat(archive->dir, archive->mark, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (mark < 0 && make)
		return err_errno(err, "cannot write in %s", archive->path);
	archive->blobs.dir = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if ((archive->blobs.dir < 0 && make) ||
	    list_names(archive->dir, "", RECORD_SUFFIX, &archive->records) < 0)
		return err_errno(err, "cannot read %s", archive->path);
	return 0;
}

static int read_record(const struct archive *archive, const char *name,
		       struct checkpoint *checkpoint, uint64_t *checksum, struct err *err)
{
	auto_json struct json_object *record = NULL;
	auto_buf struct buf text = { 0 };

	if (file_read(archive->dir, name, &text, RECORD_MAX) < 0)
		return err_errno(err, "it cannot be read");
	record = json_parse(buf_str(&text), text.len, err);
	if (!record)
		return -1;
	if (json_get_int(record, "version", 0) != CHECKPOINT_VERSION)
		return err_set(err, "it is not of version %d", CHECKPOINT_VERSION);
	checkpoint->id = xstrdup(json_get_str(record, "id"));
	checkpoint->undoes = xstrdup(json_get_str(record, "undoes"));
	checkpoint->time = json_get_int(record, "time", 0);
	checkpoint->expires = json_get_int(record, "expires", -1);
	checkpoint->manifest_id = blob_id(json_get_str(record, "manifest"));
	*checksum = blob_id(json_get_str(record, "checksum"));
	if (!checkpoint->id || !checkpoint->manifest_id ||
	    !json_get_strv(record, "left_out", &checkpoint->left_out) ||
	    !json_get_strv(record, "outside", &checkpoint->outside))
		return err_set(err, "it is damaged");
	return 0;
}

static int read_manifest(const struct archive *archive, struct checkpoint *checkpoint,
			 bool only_blobs, struct err *err)
{
	auto_fd int fd = openat(archive->blobs.dir, blob_name(checkpoint->manifest_id).text,
				O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return err_errno(err, "its list of files cannot be read");
	return manifest_read(&checkpoint->manifest, fd, only_blobs, err);
}

int archive_load_at(struct archive *archive, struct checkpoint *checkpoint, size_t index,
		    bool manifest, struct err *err)
{
	const char *name = archive->records.v[index];
	uint64_t checksum = 0;

	if (read_record(archive, name, checkpoint, &checksum, err) == 0 &&
	    (!manifest || read_manifest(archive, checkpoint, false, err) == 0)) {
		if (!manifest || manifest_checksum(&checkpoint->manifest) == checksum)
			return 0;
		err_set(err, "its list of files is damaged");
	}
	checkpoint_free(checkpoint);
	err->errnum = 0;
	err_prefix(err, "the checkpoint %s/%s cannot be used", archive->path, name);
	return err_remedy(err, "name another with --jail ID; `sjail --checkpoints` lists them");
}

int archive_load(struct archive *archive, struct checkpoint *checkpoint, const char *id,
		 struct err *err)
{
	size_t found = 0, count = 0;

	for (size_t i = 0; i < archive->records.n && (id || !count); i++) {
		auto_checkpoint struct checkpoint head = { 0 };
		const char *dash = strchr(archive->records.v[i], '-');

		if (!id && archive_load_at(archive, &head, i, false, err) < 0)
			return -1;
		if (id ? dash && starts_with(dash + 1, id) : !head.undoes) {
			found = i;
			count++;
		}
	}
	if (count == 1)
		return archive_load_at(archive, checkpoint, found, true, err);
	if (count) {
		err_set(err, "several checkpoints start with %s", id);
		return err_remedy(err, "give the whole id; `sjail --checkpoints` lists them");
	}
	if (id)
		err_set(err, "this project has no checkpoint %s", id);
	else
		err_set(err, "this project has no checkpoint");
	err->errnum = ENOENT;
	if (archive->records.n)
		return err_remedy(err, "`sjail --checkpoints` lists those that have not expired");
	return err_remedy(err,
			  "start the next run with --checkpoint; an agent's has one by itself");
}

static int write_record(const struct archive *archive, const struct checkpoint *checkpoint,
			const char *name)
{
	auto_json struct json_object *record = json_object_new_object();
	auto_free char *draft = xasprintf("%s.new", name);
	auto_fd int fd = openat(archive->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	const char *text;

	json_add_int(record, "version", CHECKPOINT_VERSION);
	json_add_str(record, "id", checkpoint->id);
	json_add_str(record, "undoes", checkpoint->undoes);
	json_add_int(record, "time", checkpoint->time);
	json_add_int(record, "expires", checkpoint->expires);
	json_add_str(record, "manifest", blob_name(checkpoint->manifest_id).text);
	json_add_str(record, "checksum", blob_name(manifest_checksum(&checkpoint->manifest)).text);
	json_add_strv(record, "left_out", &checkpoint->left_out);
	json_add_strv(record, "outside", &checkpoint->outside);
	text = json_text(record);
	if (fd < 0 || fd_write_all(fd, text, strlen(text)) < 0 || fsync(fd) < 0 ||
	    renameat(archive->dir, draft, archive->dir, name) < 0)
		return -1;
	return fsync(archive->dir) < 0 && errno != EINVAL ? -1 : 0;
}

int archive_add(struct archive *archive, struct checkpoint *checkpoint,
		const struct checkpoint *base)
{
	unsigned long long order =
		archive->records.n ? strtoull(archive->records.v[0], NULL, 10) : 0;
	auto_free char *name = NULL;

	manifest_list_blobs(&checkpoint->manifest);
	if (manifest_equal(&checkpoint->manifest, &base->manifest)) {
		checkpoint->manifest_id = base->manifest_id;
	} else {
		auto_fd int fd = blob_create(&archive->blobs, &checkpoint->manifest_id);

		if (fd < 0 || manifest_write(&checkpoint->manifest, fd) < 0 || fsync(fd) < 0)
			return -1;
	}
	/* The newest sorts last even if this host's clock is behind another's. */
	order = order < (unsigned long long)checkpoint->time ?
			(unsigned long long)checkpoint->time :
			order + 1;
	name = xasprintf("%012llu-%s" RECORD_SUFFIX, order, checkpoint->id);
	/* All that a record needs is on disk before it is. */
	return blobs_flush(&archive->blobs) < 0 ? -1 : write_record(archive, checkpoint, name);
}

void archive_expire(struct archive *archive, int64_t keep,
		    bool (*is_needed)(const char *, const void *), const void *context)
{
	auto_strv struct strv names = { 0 };
	int64_t runs = 0, undos = 0;

	(void)list_names(archive->dir, "", RECORD_SUFFIX, &names);
	strv_each(name, &names) {
		auto_checkpoint struct checkpoint head = { .expires = -1 };
		uint64_t checksum;
		struct err ignored;
		int64_t rank;

		/* One that cannot be read goes by its rank alone. */
		(void)read_record(archive, *name, &head, &checksum, &ignored);
		rank = head.undoes ? ++undos : ++runs;
		if (((keep >= 0 && rank > keep) ||
		     (head.expires >= 0 && head.expires < time(NULL))) &&
		    !(head.id && is_needed && is_needed(head.id, context)))
			(void)unlinkat(archive->dir, *name, 0);
	}
}

static bool has_lapsed(int dir, const char *mark, const char *prefix)
{
	long pid = strtol(mark + strlen(prefix), NULL, 10);
	auto_free char *local = mark_name(prefix, pid);
	struct stat st;

	if (streq(mark, local))
		return kill((pid_t)pid, 0) < 0;
	return fstatat(dir, mark, &st, 0) == 0 && st.st_mtime < time(NULL) - MARK_SECONDS;
}

static bool is_left_behind(const struct archive *archive, const char *mark)
{
	return has_lapsed(archive->dir, mark, MARK_PREFIX);
}

static int check_claims(int dir, const char *path, struct err *err)
{
	auto_free char *own = mark_name(CLAIM_PREFIX, getpid());
	auto_strv struct strv claims = { 0 };

	if (list_names(dir, CLAIM_PREFIX, "", &claims) < 0)
		return err_errno(err, "cannot read %s", path);
	strv_each(claim, &claims) {
		if (streq(*claim, own))
			continue;
		if (has_lapsed(dir, *claim, CLAIM_PREFIX)) {
			(void)unlinkat(dir, *claim, 0);
			continue;
		}
		err_set(err, "an undo of this project is under way");
		return err_remedy(err, "wait for it; if it was killed, remove %s/%s", path, *claim);
	}
	return 0;
}

/* Each makes its file before it looks for others', so of two at once at least one gives way. */
int archive_claim(struct archive *archive, struct err *err)
{
	auto_strv struct strv records = { 0 };
	auto_fd int fd = -1;

	if (!archive->records.n)
		return 0;
	str_replace(&archive->claim, mark_name(CLAIM_PREFIX, getpid()));
	fd = openat(archive->dir, archive->claim, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	/* On a full disk an undo can save nothing and so stops, but a removal must go on. */
	if (fd < 0 && errno != ENOSPC && errno != EDQUOT)
		return err_errno(err, "cannot write in %s", archive->path);
	if (check_claims(archive->dir, archive->path, err) < 0)
		return -1;
	if (list_names(archive->dir, "", RECORD_SUFFIX, &records) < 0)
		return err_errno(err, "cannot read %s", archive->path);
	if (records.n && streq(records.v[0], archive->records.v[0]))
		return 0;
	err_set(err, "nothing was done, since another run or undo came in between");
	return err_remedy(err, "look at `sjail --diff`, and try again");
}

int archive_check_unclaimed(const char *project_state, struct err *err)
{
	auto_free char *path = path_join(project_state, "checkpoints");
	auto_fd int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? 0 : check_claims(dir, path, err);
}

bool archive_was_abandoned(const struct archive *archive)
{
	auto_strv struct strv marks = { 0 };

	(void)list_names(archive->dir, MARK_PREFIX, "", &marks);
	strv_each(mark, &marks)
		if (is_left_behind(archive, *mark))
			return true;
	return false;
}

static bool is_alone(const struct archive *archive)
{
	auto_strv struct strv marks = { 0 };
	bool alone = list_names(archive->dir, MARK_PREFIX, "", &marks) == 0;

	strv_each(mark, &marks)
		if (!streq(*mark, archive->mark) &&
		    (!is_left_behind(archive, *mark) || unlinkat(archive->dir, *mark, 0) < 0))
			alone = false;
	return alone;
}

/* Fails if a record cannot be understood, since it may need any blob. */
static int list_needed(const struct archive *archive, struct buf *ids)
{
	auto_strv struct strv names = { 0 };
	uint64_t last = 0;

	if (list_names(archive->dir, "", RECORD_SUFFIX, &names) < 0)
		return -1;
	strv_each(name, &names) {
		auto_checkpoint struct checkpoint head = { 0 };
		uint64_t checksum;
		struct err err;

		if (read_record(archive, *name, &head, &checksum, &err) < 0)
			return -1;
		if (head.manifest_id == last)
			continue;
		if (read_manifest(archive, &head, true, &err) < 0 && err.errnum != ENOENT)
			return -1;
		last = head.manifest_id;
		buf_add(ids, &last, sizeof(last));
		if (head.manifest.blob_count)
			buf_add(ids, head.manifest.blobs, head.manifest.blob_count * sizeof(last));
	}
	return 0;
}

/*
 * The order is what makes this safe. Whoever made a blob in the first listing either still has a
 * mark, or has written its record. Whoever starts later uses only new blobs, and those of records.
 */
void archive_sweep(struct archive *archive)
{
	auto_strv struct strv blobs = { 0 }, drafts = { 0 };
	auto_buf struct buf needed = { 0 };
	size_t count;

	if (list_names(archive->blobs.dir, "", "", &blobs) < 0 ||
	    list_names(archive->dir, "", ".new", &drafts) < 0 || !is_alone(archive) ||
	    list_needed(archive, &needed) < 0)
		return;
	count = needed.len / sizeof(uint64_t);
	if (count)
		qsort(needed.data, count, sizeof(uint64_t), compare_ids);
	/* NFS would keep a file that is open. */
	fd_release(&archive->blobs.pack);
	fd_release(&archive->blobs.reader);
	strv_each(name, &blobs) {
		uint64_t id = blob_id(*name);

		if (id && !bsearch(&id, buf_str(&needed), count, sizeof(id), compare_ids))
			(void)unlinkat(archive->blobs.dir, *name, 0);
	}
	strv_each(name, &drafts)
		(void)unlinkat(archive->dir, *name, 0);
}

int archive_empty(struct archive *archive)
{
	strv_each(name, &archive->records)
		if (unlinkat(archive->dir, *name, 0) < 0 && errno != ENOENT)
			return -1;
	return file_remove_tree(archive->dir, "data");
}
