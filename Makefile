# Plain `make` builds build/kubefpga and installs nothing; `make help` lists the other targets.

VERSION := 0.1.0

# SANITIZE=1 builds the same things with ASan and UBSan, and SANITIZE=thread with ThreadSanitizer,
# each in a folder of its own.
ifeq ($(SANITIZE),thread)
BUILD := build/threads
CFLAGS ?= -O1 -g
VARIANT_CFLAGS := -fsanitize=thread -fno-omit-frame-pointer
VARIANT_LDFLAGS := -fsanitize=thread
else ifdef SANITIZE
BUILD := build/sanitize
CFLAGS ?= -O1 -g
VARIANT_CFLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
VARIANT_LDFLAGS := -fsanitize=address,undefined
else
BUILD := build
CFLAGS ?= -O2 -g
VARIANT_CFLAGS := -fPIE -fno-plt -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection
VARIANT_LDFLAGS := -pie -Wl,-z,relro,-z,now,-z,noexecstack
endif

# Each library's pkg-config name, and the Debian package that has it.
LIBRARIES := libmicrohttpd:libmicrohttpd-dev gnutls:libgnutls28-dev libcrypto:libssl-dev \
	jansson:libjansson-dev yaml-0.1:libyaml-dev libcurl:libcurl4-openssl-dev \
	libnghttp2:libnghttp2-dev libprotobuf-c:libprotobuf-c-dev libelf:libelf-dev zlib:zlib1g-dev \
	expat:libexpat1-dev libfdt:libfdt-dev
# Debian 12's libfdt has no pkg-config file.
PKG_CONFIG_LIBRARIES := $(filter-out libfdt:%,$(LIBRARIES))
PACKAGES := $(foreach pair,$(PKG_CONFIG_LIBRARIES),$(firstword $(subst :, ,$(pair))))

# Packagers whose compiler is newer than ours can build with WERROR= .
WERROR ?= -Werror
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla

# These ask pkg-config when used, since `make test` installs the libraries as it runs.
ALL_CPPFLAGS = -D_GNU_SOURCE -DKUBEFPGA_VERSION='"$(VERSION)"' -Iinclude -Isrc \
	-isystem build/generated $(shell pkg-config --cflags $(PACKAGES)) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(WERROR) $(VARIANT_CFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed $(VARIANT_LDFLAGS) $(LDFLAGS)
ALL_LDLIBS = $(shell pkg-config --libs $(PACKAGES)) -lfdt -lm $(LDLIBS)

PROTOS := $(wildcard src/kubelet/*.proto)
GENERATED_SOURCES := $(PROTOS:src/kubelet/%.proto=build/generated/%.pb-c.c)
GENERATED_HEADERS := $(GENERATED_SOURCES:.c=.h)
CLI_SOURCES := $(wildcard src/cli/*.c)
# src/clblast is a library for users' programs, and the only part that needs OpenCL.
LIB_SOURCES := $(filter-out $(CLI_SOURCES) src/clblast/%,$(wildcard src/*/*.c src/*/*/*.c))
UNIT_SOURCES := $(wildcard test/unit/*/*_test.c)
# Any other C file under test/unit is support code, which every unit test may use.
UNIT_SUPPORT_SOURCES := $(filter-out $(UNIT_SOURCES),$(wildcard test/unit/*/*.c))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

VERSION_STAMP := $(BUILD)/version
BINARY := $(BUILD)/kubefpga
LIBRARY := $(BUILD)/libkubefpga.a
UNIT_SUPPORT := $(BUILD)/libunit.a
UNIT_TESTS := $(UNIT_SOURCES:test/%.c=$(BUILD)/%)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all libraries unit clean help FORCE

all: $(BINARY) ## Build build/kubefpga

$(BINARY): $(call objects,$(CLI_SOURCES)) $(LIBRARY)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(LIBRARY): $(call objects,$(LIB_SOURCES) $(GENERATED_SOURCES))
$(UNIT_SUPPORT): $(call objects,$(UNIT_SUPPORT_SOURCES))
$(LIBRARY) $(UNIT_SUPPORT):
	@rm -f $@
	@$(AR) rcs $@ $^

# The stamp is rewritten only when VERSION differs from what it holds.
$(call objects,$(shell grep -l KUBEFPGA_VERSION $(CLI_SOURCES) $(LIB_SOURCES))): $(VERSION_STAMP)
$(VERSION_STAMP): FORCE
	@mkdir -p $(@D)
	@[ "$$(cat $@ 2>/dev/null)" = '$(VERSION)' ] || echo '$(VERSION)' >$@

# The folder's name would reach even a stripped binary, through its build ID.
$(BUILD)/obj/%.o: %.c Makefile | libraries $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -ffile-prefix-map="$$PWD"=. -MMD -MP -c -o $@ $<

build/generated/%.pb-c.c build/generated/%.pb-c.h: src/kubelet/%.proto | libraries
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

libraries:
	@missing=; \
	command -v pkg-config >/dev/null || missing=" pkg-config"; \
	command -v protoc-c >/dev/null || missing="$$missing protobuf-c-compiler"; \
	for pair in $(PKG_CONFIG_LIBRARIES); do \
		pkg-config --exists "$${pair%:*}" 2>/dev/null || missing="$$missing $${pair#*:}"; \
	done; \
	$(CC) $(CPPFLAGS) -include libfdt.h -E - </dev/null >/dev/null 2>&1 || \
		missing="$$missing libfdt-dev"; \
	[ -z "$$missing" ] || { \
		echo "Cannot build: libraries or tools are missing. On Debian, run:" >&2; \
		echo "  apt-get install$$missing" >&2; exit 1; }

$(BUILD)/unit/%: $(BUILD)/obj/test/unit/%.o $(UNIT_SUPPORT) $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS) -lcmocka

unit: $(UNIT_TESTS) ## Run the unit tests; with SANITIZE=1, under ASan and UBSan
	@for test in $^; do \
		"$$test" >"$$test.log" 2>&1 || { cat "$$test.log"; echo "FAILED $$test"; exit 1; }; \
		echo "$$test: $$(grep -c '^\[  *OK \]' "$$test.log") passed"; \
	done

clean: ## Remove everything that was built
	rm -rf build

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14

include $(sort $(wildcard hack/make/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
