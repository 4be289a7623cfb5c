/*
 * An accented letter is one character, or a plain letter and a mark, as macOS tends to write it.
 * The two look the same, but name different files. This knows the Latin letters up to U+017F.
 */
#pragma once

#include "base/strv.h"

/* Appends @text, then its composed and its decomposed form where those differ from it. */
void accents_spellings(struct strv *list, const char *text);
