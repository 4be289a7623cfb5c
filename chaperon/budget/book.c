#include "chaperon/budget/book.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "chaperon/budget/amount.h"
#include "chaperon/slurm/cluster.h"

#define BUDGET_DIR "budget"
#define BOOK_FILE "book.json"
#define SUM_FILE "summed"
#define LOCK_FILE "lock"
#define LOCK_WAIT_SECONDS 120
#define MARK_DIGITS 12

static const struct {
	const char *key;
	size_t offset;
} numbers[] = {
	{ "time", offsetof(struct booking, time) },
	{ "runs", offsetof(struct booking, runs) },
	{ "cpus", offsetof(struct booking, cpus) },
	{ "gpus", offsetof(struct booking, gpus) },
	{ "seconds", offsetof(struct booking, seconds) },
};

static int64_t *number_slot(const struct booking *booking, size_t index)
{
	return (int64_t *)((const char *)booking + numbers[index].offset);
}

/* Byte 0 guards the file's subject. Each later one is the mark of a submission. */
static struct flock byte_lock(off_t at)
{
	return (struct flock){ .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = at, .l_len = 1 };
}

static void interrupt(int number)
{
	(void)number;
}

static int wait_for_lock(int fd)
{
	struct sigaction action = { .sa_handler = interrupt }, before;
	struct flock lock = byte_lock(0);
	int result;

	sigaction(SIGALRM, &action, &before);
	alarm(LOCK_WAIT_SECONDS);
	result = fcntl(fd, F_OFD_SETLKW, &lock);
	alarm(0);
	sigaction(SIGALRM, &before, NULL);
	return result;
}

static int cannot_lock(const char *path, struct err *err)
{
	err_errno(err, "cannot lock %s, to check slurm.limits", path);
	if (err->errnum == EINTR)
		return err_remedy(err, "end your jailed Slurm command that is stopped, or hangs");
	return err_remedy(err, "set state_dir to a filesystem that has space, and locks");
}

static int lock_file(const char *dir, const char *name, struct err *err)
{
	auto_free char *path = path_join(dir, name);
	auto_fd int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 || wait_for_lock(fd) < 0 ? cannot_lock(path, err) : take_fd(&fd);
}

int book_lock_file(const struct policy *policy, const char *name, struct err *err)
{
	auto_free char *dir = policy_state_subdir(policy, BUDGET_DIR, err);

	return dir ? lock_file(dir, name, err) : -1;
}

/*
 * All of a user's jails must meet at one lock, so no variable or setting of the user's moves it. No
 * jail can write the usual state directory, even one whose own is elsewhere. Clusters can share a
 * home, and each would take the other's bookings for jobs that Slurm never had.
 */
static char *user_book_dir(const struct policy *policy)
{
	const struct rule *source = policy_source(policy, "state_dir");

	if (source && source->layer == LAYER_ENFORCE)
		return xasprintf("%s/" BUDGET_DIR "/%s", policy->state_dir, site_cluster_name());
	return xasprintf("%s/.local/state/sjail/" BUDGET_DIR "/%s", policy->account_home,
			 site_cluster_name());
}

static int lock_user_book(struct book *book, const struct policy *policy, struct err *err)
{
	book->dir = user_book_dir(policy);
	if (file_make_dirs(book->dir, 0700) < 0)
		err_errno(err, "cannot make %s, to check slurm.limits.per_user", book->dir);
	else
		book->lock = lock_file(book->dir, LOCK_FILE, err);
	if (book->lock >= 0 || err->errnum == EINTR)
		return book->lock;
	return err_remedy(err,
			  "check your quota, or ask your administrator to set enforce.state_dir "
			  "to a place that every host can write and lock");
}

static int compare_bookings(const void *left, const void *right)
{
	return strcmp(((const struct booking *)left)->name, ((const struct booking *)right)->name);
}

static void sort_bookings(struct book *book)
{
	if (book->n)
		qsort(book->v, book->n, sizeof(*book->v), compare_bookings);
}

/* It only saves a look at Slurm, so one that is damaged is as good as none. */
static void parse_recent(struct recent_sum *recent, struct json_object *stored)
{
	const struct usage used = { json_get_int(stored, "queued", -1),
				    json_get_int(stored, "cpu_seconds", -1),
				    json_get_int(stored, "gpu_seconds", -1) };
	int64_t when = json_get_int(stored, "time", -1);

	if (MIN(MIN(used.queued, when), MIN(used.cpu_seconds, used.gpu_seconds)) >= 0 &&
	    MAX(used.queued, MAX(used.cpu_seconds, used.gpu_seconds)) <= AMOUNT_MAX)
		*recent = (struct recent_sum){ when, json_get_bool(stored, "hours"), used };
}

static struct json_object *recent_to_json(const struct recent_sum *recent)
{
	struct json_object *stored = json_object_new_object();

	json_add_int(stored, "time", recent->time);
	json_add_bool(stored, "hours", recent->hours);
	json_add_int(stored, "queued", recent->used.queued);
	json_add_int(stored, "cpu_seconds", recent->used.cpu_seconds);
	json_add_int(stored, "gpu_seconds", recent->used.gpu_seconds);
	return stored;
}

int book_parse(struct book *book, const char *text, size_t len, struct err *err)
{
	auto_json struct json_object *root = json_parse(text, len, err);
	struct json_object *bookings = json_get(root, "bookings", json_type_object);
	struct json_object_iter member;

	if (!root)
		return -1;
	if (json_get_int(root, "version", 0) != BOOK_VERSION || !bookings)
		return err_set(err, "it is not a book of version %d", BOOK_VERSION);
	json_object_object_foreachC(bookings, member)
	{
		struct booking *booking = ARRAY_PUSH(book->v, book->n);

		booking->name = xstrdup(member.key);
		booking->unseen = json_get_bool(member.val, "unseen");
		for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
			int64_t value = json_get_int(member.val, numbers[i].key, -1);

			if (value < 0 || value > AMOUNT_MAX)
				return err_set(err, "a booking has no valid \"%s\"",
					       numbers[i].key);
			*number_slot(booking, i) = value;
		}
	}
	sort_bookings(book);
	parse_recent(&book->recent, json_get(root, "recent", json_type_object));
	return 0;
}

int book_open(struct book *book, const struct policy *policy, bool per_user, struct err *err)
{
	auto_buf struct buf text = { 0 };
	auto_free char *path = NULL;

	book->per_user = per_user;
	if (per_user) {
		book->lock = lock_user_book(book, policy, err);
	} else {
		book->dir = path_join(policy->project_state, BUDGET_DIR);
		book->lock = book_lock_file(policy, LOCK_FILE, err);
	}
	if (book->lock < 0)
		return -1;
	path = path_join(book->dir, BOOK_FILE);
	if (file_read(AT_FDCWD, path, &text, BOOK_FILE_MAX) < 0)
		return errno == ENOENT ? 0 : err_errno(err, "cannot read %s", path);
	if (book_parse(book, buf_str(&text), text.len, err) == 0)
		return 0;
	err_prefix(err, "cannot check slurm.limits against %s", path);
	return err_remedy(err, "remove that file from an ordinary shell; the jobs that Slurm knows "
			       "of still count");
}

int book_save(const struct book *book, struct err *err)
{
	auto_json struct json_object *root = json_object_new_object();
	struct json_object *bookings = json_object_new_object();
	auto_free char *path = path_join(book->dir, BOOK_FILE);
	const char *text;

	json_add_int(root, "version", BOOK_VERSION);
	json_object_object_add(root, "bookings", bookings);
	for (const struct booking *booking = book->v; booking && booking < book->v + book->n;
	     booking++) {
		struct json_object *stored = booking->runs ? json_object_new_object() : NULL;

		if (!stored)
			continue;
		for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
			json_add_int(stored, numbers[i].key, *number_slot(booking, i));
		json_add_bool(stored, "unseen", booking->unseen);
		json_object_object_add(bookings, booking->name, stored);
	}
	if (book->recent.time)
		json_object_object_add(root, "recent", recent_to_json(&book->recent));
	text = json_text(root);
	if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) == 0)
		return 0;
	err_errno(err, "cannot write %s", path);
	return err_remedy(err, "free some space there%s",
			  book->per_user ? "" : ", or set state_dir to another place");
}

void book_close(struct book *book)
{
	for (size_t i = 0; i < book->n; i++)
		free(book->v[i].name);
	free(book->v);
	free(book->dir);
	fd_release(&book->lock);
	*book = BOOK_CLOSED;
}

struct booking *book_find(const struct book *book, const char *entry)
{
	const struct booking wanted = { .name = (char *)path_base(entry) };

	return book->n ? bsearch(&wanted, book->v, book->n, sizeof(wanted), compare_bookings) :
			 NULL;
}

struct booking *book_add(struct book *book, const char *entry, int64_t now)
{
	if (!book_find(book, entry)) {
		*ARRAY_PUSH(book->v, book->n) =
			(struct booking){ .name = xstrdup(path_base(entry)), .time = now };
		sort_bookings(book);
	}
	return book_find(book, entry);
}

/* By open(2), for which NFS asks the server. */
static bool open_sum_file(const struct book *book, int flags)
{
	auto_free char *path = path_join(book->dir, SUM_FILE);
	auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0600);

	return fd >= 0;
}

void book_begin_sum(const struct book *book)
{
	open_sum_file(book, O_CREAT);
}

bool book_sum_holds(const struct book *book)
{
	return open_sum_file(book, 0);
}

void book_void_sum(const struct policy *policy, bool per_user)
{
	auto_free char *dir =
		per_user ? user_book_dir(policy) : path_join(policy->project_state, BUDGET_DIR);
	auto_free char *path = path_join(dir, SUM_FILE);

	unlink(path);
}

/* An entry's name ends in random digits. */
static struct flock mark_of(const char *name)
{
	size_t len = strlen(name);

	return byte_lock(1 + (len < MARK_DIGITS ? 0 : strtoll(name + len - MARK_DIGITS, NULL, 16)));
}

int book_mark_under_way(const struct book *book, const struct strv *entries, struct err *err)
{
	auto_free char *path = path_join(book->dir, LOCK_FILE);
	auto_fd int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

	strv_each(entry, entries) {
		struct flock mark = mark_of(*entry);

		if (fd < 0 || fcntl(fd, F_OFD_SETLK, &mark) < 0)
			return cannot_lock(path, err);
	}
	return take_fd(&fd);
}

bool book_is_under_way(const struct book *book, const struct booking *booking)
{
	struct flock mark = mark_of(booking->name);

	return fcntl(book->lock, F_OFD_GETLK, &mark) < 0 || mark.l_type != F_UNLCK;
}
