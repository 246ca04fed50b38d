# For test/cli/test_xocl.py.
$(BUILD)/shim/clear_memory: $(BUILD)/obj/test/shim/clear_memory.o $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)
