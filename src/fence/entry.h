/* What the fence and the seccomp filter agree on, and kernel names that old headers lack. */
#pragma once

#include <linux/seccomp.h>
#include <linux/types.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* The byte that waits on the control socket for every fence_enter() to peek at. */
enum entry_flag {
	ENTER_NOTIFY = 1 << 0, /* seccomp sends calls to the fence, rather than refuse them */
	ENTER_FREE_DATAGRAMS = 1 << 1, /* the jail makes its own Unix datagram sockets */
	ENTER_SCOPED = 1 << 2,	       /* have Landlock keep them from outside abstract sockets */
};

/* The frames that fence_enter() sends there. */
enum entry_frame {
	ENTRY_FILTER, /* with the descriptor on which its calls arrive */
	ENTRY_DOOR,   /* with DOOR_DIR and DOOR_BELL */
};

bool landlock_has_scopes(void);
/* Keeps the calling thread, which needs no_new_privs, from abstract sockets made outside. */
int landlock_scope_sockets(void);

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#endif

/* libseccomp's header supplies these too, under the same condition. */
#ifndef SECCOMP_RET_USER_NOTIF
#define SECCOMP_RET_USER_NOTIF 0x7fc00000U
struct seccomp_notif {
	__u64 id;
	__u32 pid, flags;
	struct seccomp_data data;
};
struct seccomp_notif_resp {
	__u64 id;
	__s64 val;
	__s32 error;
	__u32 flags;
};
#endif
#ifndef SECCOMP_IOCTL_NOTIF_RECV
#define SECCOMP_FILTER_FLAG_NEW_LISTENER (1UL << 3)
#define SECCOMP_IOCTL_NOTIF_RECV _IOWR('!', 0, struct seccomp_notif)
#define SECCOMP_IOCTL_NOTIF_SEND _IOWR('!', 1, struct seccomp_notif_resp)
#define SECCOMP_IOCTL_NOTIF_ID_VALID _IOW('!', 2, __u64)
#endif
#ifndef SECCOMP_USER_NOTIF_FLAG_CONTINUE
#define SECCOMP_USER_NOTIF_FLAG_CONTINUE (1UL << 0)
#endif
#ifndef SECCOMP_IOCTL_NOTIF_ADDFD
struct seccomp_notif_addfd {
	__u64 id;
	__u32 flags, srcfd, newfd, newfd_flags;
};
#define SECCOMP_IOCTL_NOTIF_ADDFD _IOW('!', 3, struct seccomp_notif_addfd)
#endif
#ifndef SECCOMP_ADDFD_FLAG_SEND
#define SECCOMP_ADDFD_FLAG_SEND (1UL << 1)
#endif
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS _IOW('!', 4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP (1UL << 0)
#endif
