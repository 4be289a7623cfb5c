/* Text that no shell splits, expands or runs, however often it is read without quotes. */
#pragma once

/* Writes each byte that could matter as "_xHH_", and nothing as "_x00_". Returns a new string. */
char *inert_encode(const char *text) __attribute__((returns_nonnull));
/* Undoes that, in place. */
void inert_decode(char *text);
