/*
 * jail-without FEATURE,... COMMAND...: runs a command as if the host lacked those features. Run by
 * root it leaves setuid programs working.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_CALL 1023
#define NEW_LISTENER (1 << 3)

/* The calls from @first to @last fail; with @flag, only if the argument @arg has it. */
static const struct rule {
	const char *feature;
	unsigned int first, last, errnum, arg, flag;
} rules[] = {
	{ "openat2", 437, 437, ENOSYS, 0, 0 },
	{ "mount_setattr", 442, 442, ENOSYS, 0, 0 },
	{ "close_range", 436, 436, ENOSYS, 0, 0 },
	{ "pidfd", 424, 424, ENOSYS, 0, 0 },
	{ "pidfd", 434, 434, ENOSYS, 0, 0 },
	{ "pidfd", 438, 438, ENOSYS, 0, 0 },
	{ "notification", SYS_seccomp, SYS_seccomp, EINVAL, 1, NEW_LISTENER },
	{ "landlock", 444, 446, ENOSYS, 0, 0 },
	{ "calls-after-4.18", 424, LAST_CALL, ENOSYS, 0, 0 },
	{ "calls-after-4.18", SYS_seccomp, SYS_seccomp, EINVAL, 1, ~7U },
	{ "seccomp", SYS_seccomp, SYS_seccomp, ENOSYS, 0, 0 },
	{ "pivot_root", SYS_pivot_root, SYS_pivot_root, EINVAL, 0, 0 },
	{ "mount", SYS_mount, SYS_mount, EACCES, 0, 0 },
	{ "userns", SYS_clone, SYS_clone, EPERM, 0, CLONE_NEWUSER },
	{ "userns", SYS_unshare, SYS_unshare, EPERM, 0, CLONE_NEWUSER },
	{ "userns", 435, 435, ENOSYS, 0, 0 },
};

static void apply(const struct rule *rule)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, rule->first, 0, 4),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, rule->last, 3, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args) + rule->arg * sizeof(__u64)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, rule->flag, 0, rule->flag ? 1 : 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | rule->errnum),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	if ((geteuid() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		err(2, "cannot load a filter");
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: jail-without FEATURE,... COMMAND...");
	for (const char *name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
		int found = 0;

		for (size_t i = 0; i < sizeof(rules) / sizeof(rules[0]); i++) {
			if (strcmp(name, rules[i].feature) == 0) {
				apply(&rules[i]);
				found++;
			}
		}
		if (!found)
			errx(2, "there is no feature named %s", name);
	}
	execvp(argv[2], argv + 2);
	err(127, "%s", argv[2]);
}
