#pragma once

#include "base/err.h"

/* Becomes the program at @path, which can then start no other. Returns only on failure. */
int exec_once(const char *path, char *const *argv, char *const *env, struct err *err);
