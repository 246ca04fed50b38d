# The helper for users' CLBlast programs. It is built apart, so that nothing else needs OpenCL, and
# it needs few of the main binary's libraries.

LIBDIR ?= $(PREFIX)/lib

CLBLAST_BUILD := build/clblast
CLBLAST_NAME := libkubefpga-clblast.so
CLBLAST_LIBRARY := $(CLBLAST_BUILD)/$(CLBLAST_NAME).0
CLBLAST_PACKAGES := clblast OpenCL jansson
CLBLAST_SOURCES := src/clblast/apply.c src/tuning/entry.c src/tuning/kernel.c \
	src/base/error.c src/base/json.c src/base/memory.c src/base/text.c
CLBLAST_CFLAGS = -std=gnu11 -D_GNU_SOURCE -Iinclude $(WARNINGS) $(WERROR) \
	$(shell pkg-config --cflags $(CLBLAST_PACKAGES)) -fstack-protector-strong $(CPPFLAGS) $(CFLAGS)

.PHONY: clblast clblast-libraries install-clblast uninstall-clblast

clblast: $(CLBLAST_LIBRARY) $(CLBLAST_BUILD)/sgemv ## Build the CLBlast helper and its example

clblast-libraries:
	@pkg-config --exists $(CLBLAST_PACKAGES) libcrypto || { \
		echo "Cannot build the CLBlast helper: libraries are missing. On Debian, run:" >&2; \
		echo "  apt-get install pkg-config libclblast-dev ocl-icd-opencl-dev libjansson-dev" \
			"libssl-dev" >&2; exit 1; }

# It exports one function. The linker drops what that does not use, and OpenSSL with it.
$(CLBLAST_LIBRARY): $(CLBLAST_SOURCES) $(wildcard include/kubefpga/clblast.h \
		include/kubefpga/base/*.h include/kubefpga/tuning/*.h) | clblast-libraries
	@mkdir -p $(@D)
	@echo "CC $@"
	@$(CC) $(CLBLAST_CFLAGS) -shared -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
		-Wl,--gc-sections,--no-undefined,-z,relro,-z,now,-soname,$(@F) $(LDFLAGS) -o $@ \
		$(CLBLAST_SOURCES) $(shell pkg-config --libs $(CLBLAST_PACKAGES))

$(CLBLAST_BUILD)/sgemv: src/clblast/sgemv_example.c $(CLBLAST_LIBRARY)
	@echo "CC $@"
	@$(CC) $(CLBLAST_CFLAGS) -Wl,-rpath,'$$ORIGIN' $(LDFLAGS) -o $@ $^ \
		$(shell pkg-config --libs clblast OpenCL)

install-clblast: $(CLBLAST_LIBRARY) ## Install the CLBlast helper and its header under PREFIX
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/kubefpga" include/kubefpga/clblast.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $<
	ln -sf $(<F) "$(DESTDIR)$(LIBDIR)/$(CLBLAST_NAME)"
	install -d "$(DESTDIR)$(LIBDIR)/pkgconfig"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		src/clblast/kubefpga-clblast.pc.in >"$(DESTDIR)$(LIBDIR)/pkgconfig/kubefpga-clblast.pc"

uninstall-clblast:
	rm -f "$(DESTDIR)$(PREFIX)/include/kubefpga/clblast.h" \
		"$(DESTDIR)$(LIBDIR)/$(CLBLAST_NAME)" "$(DESTDIR)$(LIBDIR)/$(notdir $(CLBLAST_LIBRARY))" \
		"$(DESTDIR)$(LIBDIR)/pkgconfig/kubefpga-clblast.pc"
