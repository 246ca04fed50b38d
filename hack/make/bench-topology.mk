# The benchmark of the choice of devices; docs/topology.md has its method.

.PHONY: bench-topology

$(BUILD)/bench/choice: $(BUILD)/obj/test/bench/choice.o $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

bench-topology: $(BUILD)/bench/choice ## Time the choice of 8 devices from 64, and print Markdown
	@$<
