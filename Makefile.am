# One non-recursive build. Each directory's Local.am appends to the variables below.

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir) \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DLIBDIR='"$(libdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	$(JSON_CFLAGS) $(SECCOMP_CFLAGS) $(OPENSSL_CFLAGS) $(SLURM_CFLAGS) \
	$(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -fPIE $(WARN_CFLAGS) $(HARDEN_CFLAGS)
AM_LDFLAGS = -pie $(HARDEN_LDFLAGS)
ARFLAGS = cr

# libsjail.a holds base, policy, jail and job; a program takes only the objects that it uses.
noinst_LIBRARIES = libsjail.a libproxy.a
libsjail_a_SOURCES =
libproxy_a_SOURCES =
CORE_LIBS = libsjail.a $(JSON_LIBS) $(SECCOMP_LIBS) -lpthread
PROXY_LIBS = libproxy.a $(CORE_LIBS) $(OPENSSL_LIBS) $(HTTP_LIBS)

if WITH_SLURM
noinst_LIBRARIES += libchaperon.a
libchaperon_a_SOURCES =
CHAPERON_LIBS = libchaperon.a $(CORE_LIBS) $(SLURM_LIBS) -ldl
endif

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
dist_man_MANS =
EXTRA_DIST = LICENSE README.md .clang-format
CLEANFILES =

# A unit test is one line, `UNIT_TESTS += tests/unit/NAME`, beside the code that it tests.
UNIT_TESTS =
LDADD = $(CHAPERON_LIBS) $(PROXY_LIBS) $(CMOCKA_LIBS)
if HAVE_CMOCKA
check_PROGRAMS = $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)
endif

include src/base/Local.am
include src/policy/Local.am
include src/jail/Local.am
include src/jail/plan/Local.am
include src/jail/fence/Local.am
include src/jail/net/Local.am
include src/job/Local.am
include src/proxy/Local.am
include src/cli/Local.am
include shims/Local.am
if WITH_SLURM
include chaperon/Local.am
include chaperon/grammar/Local.am
include chaperon/query/Local.am
include spank/Local.am
endif
include packaging/Local.am
include tests/e2e/Local.am
