/*
 * A start asks for some 200 names that do not exist, and on a shared filesystem each is a request
 * to a server. Within a scope, one listing of a directory answers for all that it lacks.
 */
#pragma once

#include <stdbool.h>

/*
 * Answers are as old as the outermost scope of this thread. So a scope is one look at the files:
 * it holds no wait, makes nothing that it then asks for, and forks no process that stays.
 */
int listing_begin(void);
void listing_end(const int *scope);
#define auto_listing __attribute__((cleanup(listing_end), unused))

/* Many names will be asked of the directory @path, so it is listed at the first. */
void listing_expect(const char *path);
/* Some names, such as .snapshot, are in no listing. Those of @path will always be looked up. */
void listing_exempt(const char *path);

/*
 * True, with errno ENOENT, if a look-up of the absolute @path would meet no link and end in ENOENT.
 * False says nothing, and is the only answer outside a scope.
 */
bool listing_lacks(const char *path);
