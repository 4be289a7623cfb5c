AC_PREREQ([2.69])
AC_INIT([sjail], [0.2.0])
AC_CONFIG_SRCDIR([src/base/err.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
PKG_PROG_PKG_CONFIG

dnl SJAIL_TRY_FLAGS(VARIABLE, FLAGS): append each flag that compiles and links without a warning.
AC_DEFUN([SJAIL_TRY_FLAGS], [
	for sjail_flag in $2; do
		AC_MSG_CHECKING([whether $CC accepts $sjail_flag])
		sjail_cflags=$CFLAGS
		CFLAGS="$CFLAGS -Werror $sjail_flag"
		AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <string.h>
				int main(void) { return 0; }]])],
			[AC_MSG_RESULT([yes]); $1="$$1 $sjail_flag"], [AC_MSG_RESULT([no])])
		CFLAGS=$sjail_cflags
	done
])

SJAIL_TRY_FLAGS([WARN_CFLAGS], [-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes \
	-Wstrict-prototypes -Wswitch-enum -Wundef])
SJAIL_TRY_FLAGS([HARDEN_CFLAGS], [-fstack-protector-strong -fstack-clash-protection \
	-ftrivial-auto-var-init=zero -fcf-protection])
SJAIL_TRY_FLAGS([HARDEN_LDFLAGS], [-Wl,-z,relro,-z,now -Wl,-z,noexecstack -Wl,--as-needed])

AC_MSG_CHECKING([whether to define _FORTIFY_SOURCE])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if defined(_FORTIFY_SOURCE) || !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__)
#error already set, or of no use
#endif
int fortify;]])],
	[AC_MSG_RESULT([yes]); HARDEN_CFLAGS="$HARDEN_CFLAGS -D_FORTIFY_SOURCE=2"],
	[AC_MSG_RESULT([no])])

dnl The shim starts once for each Slurm command. Where there is a static libc, it is spared the
dnl loader and its search along the user's LD_LIBRARY_PATH. Sanitizers need the loader.
AS_CASE(["$CFLAGS"], [*-fsanitize*], [], [
	sjail_cc=$CC CC="$CC -fPIE"
	SJAIL_TRY_FLAGS([SHIM_LDFLAGS], [-static-pie])
	CC=$sjail_cc
])
AS_IF([test -z "$SHIM_LDFLAGS"], [SHIM_LDFLAGS=-pie])
AC_SUBST([SHIM_LDFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])
AC_SUBST([HARDEN_CFLAGS])
AC_SUBST([HARDEN_LDFLAGS])

PKG_CHECK_MODULES([JSON], [json-c >= 0.13])
PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 1.1.1])
AC_ARG_WITH([ca-bundle],
	[AS_HELP_STRING([--with-ca-bundle=FILE],
		[for an OpenSSL that is not the system's: trust FILE, and read none of its own files])],
	[AS_CASE([$withval], [/*], [], [AC_MSG_ERROR([--with-ca-bundle needs a file's full path])])
	 AC_DEFINE_UNQUOTED([CA_BUNDLE], ["$withval"], [The system's certificate authorities.])])

dnl llhttp is http-parser's maintained successor, which older distributions lack.
AC_ARG_WITH([llhttp],
	[AS_HELP_STRING([--with-llhttp], [parse HTTP with llhttp, not http-parser (default: if found)])],
	[], [with_llhttp=check])
AS_IF([test "x$with_llhttp" != xno], [
	PKG_CHECK_MODULES([HTTP], [libllhttp >= 9], [with_llhttp=yes], [
		AS_IF([test "x$with_llhttp" = xyes],
			[AC_MSG_ERROR([llhttp 9 is missing: install libllhttp-dev or llhttp-devel])])
		with_llhttp=no])
])
AS_IF([test "x$with_llhttp" = xyes],
	[AC_DEFINE([WITH_LLHTTP], [1], [Define to parse HTTP with llhttp, not http-parser.])],
	[AC_CHECK_LIB([http_parser], [http_parser_execute], [HTTP_LIBS=-lhttp_parser],
		[AC_MSG_ERROR([no HTTP parser: install libllhttp-dev, llhttp-devel, libhttp-parser-dev or http-parser-devel])])])

AC_SUBST([RELEASE_DATE], [2026-12-31])
AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown], [false])
AM_CONDITIONAL([WITH_MAN_PAGES], [test "$LOWDOWN" != false || test -e "$srcdir/man/sjail.1"])
AM_COND_IF([WITH_MAN_PAGES], [], [AC_MSG_NOTICE([no man pages will be installed: lowdown is missing])])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "x$have_cmocka" = xyes])

AC_ARG_WITH([slurm],
	[AS_HELP_STRING([--with-slurm=PREFIX],
		[where Slurm is installed; --without-slurm builds the jail alone])],
	[], [with_slurm=yes])
slurm_bindir=/usr/bin
AS_CASE([$with_slurm], [yes|no], [], [
	slurm_bindir=$with_slurm/bin
	slurm_libdir=$with_slurm/lib
	AS_IF([test -e "$with_slurm/lib64/libslurm.so"], [slurm_libdir=$with_slurm/lib64])
	SLURM_CFLAGS="-isystem $with_slurm/include"
	SLURM_LIBS="-L$slurm_libdir -Wl,-rpath,$slurm_libdir"
])
AS_IF([test "x$with_slurm" != xno], [
	SLURM_LIBS="$SLURM_LIBS -lslurm"
	sjail_cppflags=$CPPFLAGS sjail_libs=$LIBS
	CPPFLAGS="$CPPFLAGS $SLURM_CFLAGS" LIBS="$LIBS $SLURM_LIBS"
	AC_MSG_CHECKING([for libslurm])
	AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <slurm/slurm.h>
			#include <slurm/spank.h>]], [[slurm_init(0);]])],
		[AC_MSG_RESULT([yes])],
		[AC_MSG_RESULT([no])
		 AC_MSG_ERROR([libslurm is missing: install libslurm-dev or slurm-devel, name it with --with-slurm=PREFIX, or pass --without-slurm])])
	CPPFLAGS=$sjail_cppflags LIBS=$sjail_libs
	AC_DEFINE([WITH_SLURM], [1], [Define to build the chaperon, the shims and the plugin.])
])
AC_DEFINE_UNQUOTED([SLURM_BINDIR], ["$slurm_bindir"], [Where Slurm's clients were at build time.])
AC_SUBST([SLURM_CFLAGS])
AC_SUBST([SLURM_LIBS])
AM_CONDITIONAL([WITH_SLURM], [test "x$with_slurm" != xno])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
