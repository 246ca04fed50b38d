# The admission benchmark; docs/performance.md has its method.

BENCH_TOOLS := $(BUILD)/bench/baseline $(BUILD)/bench/load

.PHONY: bench bench-tools

$(BENCH_TOOLS): $(BUILD)/bench/%: $(BUILD)/obj/test/bench/%.o $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

bench-tools: $(BINARY) $(BENCH_TOOLS)

bench: ## Measure the webhook, and print Markdown; BENCH_FLAGS=--help lists the options
	@hack/setup.sh >&2
	@$(MAKE) $(PARALLEL) bench-tools >&2
	@cd test && KUBEFPGA_BINARY=$(abspath $(BINARY)) $(PYTHON) -m bench.main $(BENCH_FLAGS)
