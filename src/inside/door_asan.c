/* Without this, a program built with AddressSanitizer will not start beside a preloaded library. */
#include "inside/door_client.h"

EXPORTED const char *door_asan_options(void) __asm__("__asan_default_options");

__attribute__((weak)) const char *door_asan_options(void)
{
	return "verify_asan_link_order=0";
}
