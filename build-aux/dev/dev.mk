# Rules for ./dev, read after the project's own Makefile.

print-compile-flags:
	$(info $(DEFS) -I$(abs_builddir) $(subst -I$(top_srcdir),-I$(abs_top_srcdir),$(AM_CPPFLAGS)))

fuzzers/%: $(top_srcdir)/tests/fuzz/%.c $(noinst_LIBRARIES)
	$(MKDIR_P) fuzzers
	$(COMPILE) -Wno-missing-prototypes -c -o $@.o $<
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $@.o \
		$(EVERY_LAYER)
