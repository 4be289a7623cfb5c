/* Text that no shell splits, expands or runs, however often it is read without quotes. */
#pragma once

/* Writes each byte that could matter as "_sjxHH_", and nothing as "_sjx00_", in a new string. */
char *inert_encode(const char *text) __attribute__((returns_nonnull));
/* For trusted text, which a wrapper must be able to use: changes only what decoding would. */
char *inert_protect(const char *text) __attribute__((returns_nonnull));
/* Undoes either, in place. */
void inert_decode(char *text);
