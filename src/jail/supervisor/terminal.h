/*
 * The relay between the user's terminal and the jail's own. The jail never holds the outer one,
 * so it cannot type into it, change it, or read from it once sjail has stopped or ended.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <termios.h>

#include "base/buf.h"

#define TERMINAL_POLL_COUNT 2

struct terminal {
	int outer, master; /* both -1 without a terminal */
	bool wanted;	   /* the task is to get the keyboard whenever sjail may read it */
	bool grabbed;	   /* the outer terminal is raw, and its input is being relayed */
	struct termios saved;
	struct buf input; /* read, but not yet taken by the jail's terminal */
	bool typed_interrupt, typed_suspend;
};

#define TERMINAL_NONE                     \
	{                                 \
		.outer = -1, .master = -1 \
	}

/* Finds the terminal on descriptors 0 to 2, and opens it afresh. False if there is none. */
bool terminal_open(struct terminal *terminal);
/* Takes @master, copies the outer settings, and returns the other side, or -1 with errno set. */
int terminal_attach(struct terminal *terminal, int master);
/* Writes out what is left, restores the outer settings, and closes both. */
void terminal_close(struct terminal *terminal);

/* Grabs the keyboard if it is wanted and sjail is in the foreground, and else lets it go. */
void terminal_update(struct terminal *terminal);
/* Writes out what is waiting and restores the outer settings, before sjail stops. */
void terminal_release(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal);

/* Fills TERMINAL_POLL_COUNT entries for poll(2), and acts on them after it. */
void terminal_watch(const struct terminal *terminal, struct pollfd *fds);
void terminal_relay(struct terminal *terminal, const struct pollfd *fds);
