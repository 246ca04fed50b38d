# Each test/fuzz/NAME_fuzz.c is a libFuzzer target, with seeds in test/fuzz/seeds/NAME.
# What it learns is kept in build/fuzz/corpus/NAME, and a failing input in build/fuzz/NAME-crash-*.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ ?= $(patsubst test/fuzz/%_fuzz.c,%,$(wildcard test/fuzz/*_fuzz.c))
FUZZ_BRIEF_RUNS := 20000

FUZZ_CFLAGS := -std=gnu11 -pthread -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,build/fuzz/obj/%.o,$(LIB_SOURCES) $(GENERATED_SOURCES))

.PHONY: fuzz fuzzers fuzz-brief

build/fuzz/obj/%.o: %.c | libraries $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@$(FUZZ_CC) $(ALL_CPPFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link,address,undefined \
		-MMD -MP -c -o $@ $<

build/fuzz/libkubefpga.a: $(FUZZ_OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

build/fuzz/%_fuzz: build/fuzz/obj/test/fuzz/%_fuzz.o build/fuzz/libkubefpga.a
	@$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer,address,undefined -o $@ $^ $(ALL_LDLIBS)

fuzzers: $(FUZZ:%=build/fuzz/%_fuzz)

# $(call run_fuzzer,CORPUS,FLAGS)
define run_fuzzer
	@mkdir -p $(1)
	@$< $(2) -timeout=60 -artifact_prefix=build/fuzz/$*- $(1) $(wildcard test/fuzz/seeds/$*) \
		>build/fuzz/$*.log 2>&1 || { tail -n 80 build/fuzz/$*.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' build/fuzz/$*.log)"
endef

fuzz: $(FUZZ:%=fuzz-long/%) ## Fuzz each parser for FUZZ_SECONDS (60); FUZZ="..." picks targets
fuzz-long/%: build/fuzz/%_fuzz
	$(call run_fuzzer,build/fuzz/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

# For `make test`: a fixed seed and count, from the committed seeds alone.
fuzz-brief: $(FUZZ:%=fuzz-brief/%)
fuzz-brief/%: build/fuzz/%_fuzz
	@rm -rf build/fuzz/brief/$*
	$(call run_fuzzer,build/fuzz/brief/$*,-seed=1 -runs=$(FUZZ_BRIEF_RUNS))

-include $(shell find build/fuzz/obj -name '*.d' 2>/dev/null)
