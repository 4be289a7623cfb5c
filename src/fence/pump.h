/* Copying between two TCP sockets, in both directions and in constant memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Sees, and may change, each piece before it is sent. False ends the connection instead. */
typedef bool pump_screen(void *context, unsigned char *data, size_t len);

/* True if both sides ended in good order. @screen, which may be NULL, is for what @near sends. */
bool pump(int near, int far, pump_screen *screen, void *context);
