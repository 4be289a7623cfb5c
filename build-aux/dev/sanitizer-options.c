/*
 * Linked into every program by `./dev test --sanitize`. sjail's programs run with a fixed
 * environment, so ASAN_OPTIONS would not reach them.
 */

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/*
 * LeakSanitizer stops the program with ptrace, which a jail forbids. Tests set LD_PRELOAD on
 * purpose, and send signals whose default action they check.
 */
const char *__asan_default_options(void)
{
	return "detect_leaks=0:verify_asan_link_order=0:handle_segv=0:exitcode=99";
}

const char *__ubsan_default_options(void)
{
	return "print_stacktrace=1:exitcode=99";
}
