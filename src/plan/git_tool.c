/*
 * Runs outside the jail. Git gets the jail's text on its stdin, with no repository, no config of
 * anyone's and no variable of the user's. It cannot start a process, make a socket or send a
 * signal; while it parses the jail's text, it cannot make, remove or write a file either.
 */
#include "plan/git_tool.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/bpf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"

#define OUTPUT_MAX (4U << 20)
#define TIMEOUT_MS 10000

/* clang-format off */
static const uint32_t reading_calls[] = {
	SYS_execve, SYS_exit_group, SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_close, SYS_fstat,
	SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat, SYS_getcwd, SYS_brk, SYS_mmap,
	SYS_mremap, SYS_mprotect, SYS_munmap, SYS_futex, SYS_rt_sigaction, SYS_rt_sigprocmask,
	SYS_rt_sigreturn, SYS_set_tid_address, SYS_set_robust_list, SYS_getrandom, SYS_getpid,
	SYS_getuid, SYS_geteuid, SYS_clock_gettime,
#ifdef __x86_64__
	SYS_arch_prctl, SYS_access, SYS_stat, SYS_lstat, SYS_readlink,
#endif
};

static const uint32_t editing_calls[] = {
	SYS_openat, SYS_renameat, SYS_unlinkat, SYS_fchmodat, SYS_fsync,
#ifdef __x86_64__
	SYS_rename, SYS_unlink, SYS_chmod,
#endif
};

static char *const variables[] = {
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_DIR=/dev/null", "LC_ALL=C", NULL,
};
/* clang-format on */

static void allow(struct bpf_rules *rules, const uint32_t *calls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bpf_add(rules, &(struct bpf_row){ .call = calls[i], .action = BPF_ALLOW });
}

static int confine(const struct spawn *spawn, struct err *err)
{
	bool edits = *(const bool *)spawn->context;
	auto_bpf_rules struct bpf_rules rules = { 0 };
	auto_bpf_rules struct bpf_rules other_abi = { 0 };
	auto_buf struct buf program = { 0 };

	allow(&rules, reading_calls, ARRAY_LEN(reading_calls));
	allow(&rules, editing_calls, edits ? ARRAY_LEN(editing_calls) : 0);
	/* Git opens /dev/null for writing, so it is the size limit that keeps files as they are. */
	bpf_add(&rules,
		&(struct bpf_row){ SYS_openat, BPF_ALLOW, { ARG_LACKS(2, O_CREAT | O_TRUNC) } });
	bpf_add_range(&rules, 0, UINT32_MAX, BPF_FAIL(ENOSYS));
	bpf_add_range(&other_abi, 0, UINT32_MAX, BPF_FAIL(ENOSYS));
	bpf_assemble(&program, &rules, &other_abi);
	if ((!edits && setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0 }) < 0) ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || bpf_load(&program, 0) < 0)
		return err_errno(err, "cannot confine git");
	return 0;
}

/* Without @input, git edits a file. */
static int run(const char *const *argv, int input, struct buf *out)
{
	bool edits = input < 0;
	struct spawn spawn = { .path = access("/usr/bin/git", X_OK) == 0 ? "/usr/bin/git" :
									   "/usr/local/bin/git",
			       .argv = (char *const *)argv,
			       .env = variables,
			       .fds = &input,
			       .fd_count = 1,
			       .prepare = confine,
			       .context = &edits };
	struct err ignored;

	return spawn_capture(&spawn, out, OUTPUT_MAX, TIMEOUT_MS, &ignored) == 0 ? 0 : -1;
}

struct json_object *git_tool_list(const struct buf *text)
{
	static const char *const argv[] = { "git",    "config", "--file=-", "--no-includes",
					    "--null", "--list", NULL };
	auto_fd int input = fd_from_memory("config", buf_str(text), text->len);
	auto_strv struct strv entries = { 0 };
	auto_buf struct buf out = { 0 };
	struct json_object *settings;

	if (input < 0 || run(argv, input, &out) < 0)
		return NULL;
	settings = json_object_new_object();
	strv_split_nul(&entries, buf_str(&out), out.len);
	strv_each(entry, &entries) {
		char *value = *entry;
		const char *name = strsep(&value, "\n");

		if (!json_get(settings, name, json_type_array))
			json_object_object_add(settings, name, json_object_new_array());
		json_object_array_add(json_get(settings, name, json_type_array),
				      json_object_new_string(value ? value : "true"));
	}
	return settings;
}

int git_tool_set(const char *file, const char *name, struct json_object *values)
{
	const char *argv[] = { "git", "config", "--file", file, "--unset-all",
			       "--",  name,	NULL,	  NULL };
	auto_buf struct buf out = { 0 };

	if (!values)
		return run(argv, -1, &out);
	for (size_t i = 0; i < json_object_array_length(values); i++) {
		argv[4] = i ? "--add" : "--replace-all";
		argv[7] = json_as_str(json_object_array_get_idx(values, i));
		if (run(argv, -1, &out) < 0)
			return -1;
	}
	return 0;
}
