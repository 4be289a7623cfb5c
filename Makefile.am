# One non-recursive build. Each directory's Local.am appends to the variables below.

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir) \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DLIBDIR='"$(libdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	$(JSON_CFLAGS) $(SECCOMP_CFLAGS) $(OPENSSL_CFLAGS) $(SLURM_CFLAGS) \
	$(HTTP_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=gnu11 -fPIE $(WARN_CFLAGS) $(HARDEN_CFLAGS)
AM_LDFLAGS = -pie $(HARDEN_LDFLAGS)
ARFLAGS = cr

# Each layer is one directory and one archive. NAME_LAYER is that archive, then all that it may use.
LAYERS =
noinst_LIBRARIES =

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
EXTRA_DIST = CONTRIBUTING.md LICENSE NEWS README.md SECURITY.md .clang-format
CLEANFILES = layers.checked

# A unit test is one line, `UNIT_TESTS += tests/unit/NAME`, beside the code that it tests.
UNIT_TESTS =
EVERY_LAYER = $(CHAPERON_LAYER) $(PROXY_NETWORK_LAYER) $(PROXY_MONITOR_LAYER) $(RUN_LAYER) \
	$(SUPERVISOR_LAYER) $(JOB_LAYER)
LDADD = $(EVERY_LAYER) $(CMOCKA_LIBS)
if HAVE_CMOCKA
check_PROGRAMS = $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)
endif

include src/base/Local.am
include src/policy/Local.am
include src/plan/Local.am
include src/fence/Local.am
include src/jail/Local.am
include src/job/Local.am
include src/run/Local.am
include src/inside/Local.am
include src/proxy/Local.am
include src/cli/Local.am
include shims/Local.am
if WITH_SLURM
include chaperon/Local.am
include spank/Local.am
endif
include docs/Local.am
include packaging/Local.am
include tests/e2e/Local.am

# Links the whole of each layer against only those, so a call in the wrong direction fails the build.
all-local: layers.checked
layers.checked: $(noinst_LIBRARIES)
	$(AM_V_GEN)$(foreach layer,$(LAYERS), \
		echo 'int main(void) { return 0; }' | $(CCLD) $(CFLAGS) $(LDFLAGS) -o $@.new -x c - \
		-x none -Wl,--strip-all,--whole-archive $(firstword $($(layer)_LAYER)) \
		-Wl,--no-whole-archive $($(layer)_LAYER) &&) mv $@.new $@
