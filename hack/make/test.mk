# Debian's Python, for which hack/setup.sh installs pytest. Another one may be first on PATH.
PYTHON ?= /usr/bin/python3
# Kubernetes' programs and Helm live briefly here, so they may collect their garbage less often.
PYTEST = GOGC=300 $(PYTHON) -m pytest --quiet --no-header -p no:cacheprovider $(PYTEST_FLAGS)

# Every folder of test/ with pytest files is a suite. The longest go first, in parts.
FOUND_SUITES := $(sort $(patsubst test/%/,%,$(dir $(wildcard test/*/test_*.py))))
LONG_SUITES := driver node multinode dra apiserver diagnose registry cluster operator
SHORT_SUITES := $(filter-out $(LONG_SUITES),$(FOUND_SUITES))
# Each of these keeps a core busy, so they run first and one to a core. With less than half of one,
# the guest's kubelet spends it on chores, and takes minutes to start a pod.
BUSY_PARTS := pytest/driver.pods test-unit-sanitized test-unit fuzz-brief
TEST_PARTS ?= $(BUSY_PARTS) pytest/driver.cards \
	pytest/multinode pytest-sanitized/node.0of2 pytest-sanitized/node.1of2 \
	pytest-sanitized/apiserver.0of2 pytest-sanitized/apiserver.1of2 pytest-threads/node.races \
	pytest-sanitized/dra.0of2 pytest-sanitized/dra.1of2 \
	pytest/cluster pytest-threads/apiserver.races pytest/operator pytest-sanitized/diagnose \
	pytest-sanitized/registry $(SHORT_SUITES:%=pytest/%) pytest-sanitized/cli \
	pytest-sanitized/webhook pytest-threads/webhook

# Where threads meet most. One test is left out, since the sanitizer breaks its bound on memory.
FILES_node.races := $(patsubst %,test/node/test_%.py,churn faults holding delivery)
FILES_apiserver.races := -k 'not parsed_form' $(patsubst %,test/apiserver/test_%.py,object_churn \
	controller mapping_status lease mapping_cache own_ca tuned_pods admission)

# The files of any other part: "node" is the whole suite, and "node.1of2" every second file of it.
share = $(subst of, ,$(subst .,,$(suffix $(1))))
shared_files = $(if $(suffix $(1)),$(shell ls test/$(basename $(1))/test_*.py | \
	awk 'NR % $(word 2,$(call share,$(1))) == $(word 1,$(call share,$(1)))'),test/$(1))
part_files = $(or $(FILES_$(1)),$(call shared_files,$(1)))

.PHONY: setup test test-unit test-unit-sanitized sanitized-build threads-build

setup: ## Install what the demo, the tests and the linters need
	@hack/setup.sh

# $(call run_parts,JOBS,PARTS). Each part prints once it has ended.
run_parts = $(if $(2),$(MAKE) --no-print-directory --silent --keep-going --output-sync=recurse \
	-j$(1) $(2),true)

# The other parts mostly wait, so three more run than there are cores.
test: setup ## Set up, build, and run every test
	@$(MAKE) $(PARALLEL) all image
	@$(MAKE) $(PARALLEL) sanitized-build
	@$(MAKE) $(PARALLEL) threads-build
	@[ "$$(id -u)" = 0 ] || echo "Without root, the tests on real nodes are left out."
	@echo "Running $(TEST_PARTS)"
	@status=0; \
	$(call run_parts,$(JOBS),$(filter $(BUSY_PARTS),$(TEST_PARTS))) || status=1; \
	$(call run_parts,$$(($(JOBS) + 3)),$(filter-out $(BUSY_PARTS),$(TEST_PARTS))) || status=1; \
	exit $$status
	@echo "No test failed."

test-unit:
	@echo "==== unit$(if $(SANITIZE), under ASan and UBSan)"; $(MAKE) unit
	@if grep -H '^\[  SKIPPED \]' $(UNIT_TESTS:=.log); then \
		[ "$$CI" != true ] || [ -z "$$KUBEFPGA_SAMPLES" ]; \
	fi

# Other vendors' DRA driver and device plugin, for test/dra.
$(BUILD)/dra/idle_driver $(BUILD)/dra/idle_plugin: $(BUILD)/dra/%: $(BUILD)/obj/test/dra/%.o $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

sanitized-build:
	@$(MAKE) SANITIZE=1 all >/dev/null

threads-build:
	@$(MAKE) SANITIZE=thread all >/dev/null

test-unit-sanitized:
	@$(MAKE) SANITIZE=1 test-unit

# With a build as its prerequisite, make would start a part only after all those that have none.
pytest/%:
	@$(MAKE) all >/dev/null
	@echo "==== test/$*"; $(PYTEST) $(call part_files,$*)

pytest-sanitized/%:
	@$(MAKE) sanitized-build
	@echo "==== test/$* under ASan and UBSan"; \
		KUBEFPGA_BINARY=build/sanitize/kubefpga $(PYTEST) $(call part_files,$*)

pytest-threads/%:
	@$(MAKE) threads-build
	@echo "==== test/$* under ThreadSanitizer"; \
		KUBEFPGA_BINARY=build/threads/kubefpga $(PYTEST) $(call part_files,$*)
