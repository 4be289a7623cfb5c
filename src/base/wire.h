/*
 * Frames on a Unix stream socket: versioned, length-prefixed, bounded and byte-clean, each with
 * optional descriptors. A frame's body is a sequence of fields that both ends read in one order.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/strv.h"

#define WIRE_VERSION 1
#define WIRE_BODY_MAX (16U << 20)
#define WIRE_LIST_MAX (1U << 18) /* strings in one list */
#define WIRE_FDS_MAX 16

struct frame {
	uint16_t type;
	struct buf body;
	size_t at;   /* where the next field starts */
	bool broken; /* a field was missing or malformed */
	/* Owned by a received frame: take_fd() those to keep. */
	int fds[WIRE_FDS_MAX];
	size_t fd_count;
};

void frame_free(struct frame *frame);
#define auto_frame __attribute__((cleanup(frame_free)))

void wire_put_int(struct buf *body, int64_t value);
void wire_put_bytes(struct buf *body, const void *data, size_t len);
void wire_put_str(struct buf *body, const char *text);
/* @array is NULL-terminated, or NULL. */
void wire_put_list(struct buf *body, char *const *array);

/* After a fault these return empty values; check frame_done() once, before using any of them. */
int64_t frame_int(struct frame *frame);
void frame_bytes(struct frame *frame, struct buf *out);
char *frame_str(struct frame *frame) __attribute__((returns_nonnull));
void frame_list(struct frame *frame, struct strv *out);
/* Was every field well formed, with nothing left over? */
bool frame_done(const struct frame *frame);

/* Sends a frame; @body may be NULL. Never raises SIGPIPE. Returns -1 with errno set. */
int wire_send(int socket, uint16_t type, const struct buf *body, const int *fds, size_t fd_count);
/* Sends a frame whose body is one integer. */
int wire_send_int(int socket, uint16_t type, int64_t value);
/*
 * Answers a peer that waits for descriptors. If there are none, or they cannot be sent, it still
 * gets a frame, whose type is errno in place of 0.
 */
int wire_answer(int socket, const int *fds, size_t fd_count);
/*
 * Receives a frame into @frame, which is zeroed or holds an earlier one, within @timeout_ms (-1: no
 * limit). Returns 1, or 0 if the peer closed between frames, or -1.
 */
int wire_receive(int socket, struct frame *frame, int timeout_ms, struct err *err);
