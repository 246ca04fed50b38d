# Debian's Python, for which hack/setup.sh installs pytest. Another one may be first on PATH.
PYTHON ?= /usr/bin/python3
PYTEST = $(PYTHON) -m pytest --quiet --no-header -p no:cacheprovider $(PYTEST_FLAGS)

# Every folder of test/ with pytest files is a suite. The longest go first, in parts.
FOUND_SUITES := $(sort $(patsubst test/%/,%,$(dir $(wildcard test/*/test_*.py))))
SHORT_SUITES := $(filter-out node multinode apiserver diagnose cluster operator,$(FOUND_SUITES))
TEST_PARTS ?= pytest/multinode pytest-sanitized/node.0of2 pytest-sanitized/node.1of2 \
	pytest-sanitized/apiserver.0of2 pytest-sanitized/apiserver.1of2 pytest-threads/node.races \
	pytest/cluster pytest-threads/apiserver.races pytest/operator pytest-sanitized/diagnose \
	$(SHORT_SUITES:%=pytest/%) pytest-sanitized/cli pytest-sanitized/webhook \
	pytest-threads/webhook test-unit test-unit-sanitized fuzz-brief

# Where threads meet most. One test is left out, since the sanitizer breaks its bound on memory.
RACES_node := churn faults holding placement delivery
RACES_apiserver := object_churn controller mapping_status lease mapping_cache own_ca tuned_pods \
	admission
race_files = $(RACES_$(1):%=test/$(1)/test_%.py) -k 'not parsed_form'

# The files of a part: "node" is the whole suite, and "node.1of2" every second file of it.
share = $(subst of, ,$(subst .,,$(suffix $(1))))
shared_files = $(if $(suffix $(1)),$(shell ls test/$(basename $(1))/test_*.py | \
	awk 'NR % $(word 2,$(call share,$(1))) == $(word 1,$(call share,$(1)))'),test/$(1))
part_files = $(if $(filter %.races,$(1)),$(call race_files,$(basename $(1))),$(call shared_files,$(1)))

.PHONY: setup test test-unit test-unit-sanitized sanitized-build threads-build

setup: ## Install what the demo, the tests and the linters need
	@hack/setup.sh

# The suites mostly wait, so three more run than there are cores. Each prints once it has ended.
test: setup ## Set up, build, and run every test
	@$(MAKE) $(PARALLEL) all image
	@$(MAKE) $(PARALLEL) sanitized-build
	@$(MAKE) $(PARALLEL) threads-build
	@[ "$$(id -u)" = 0 ] || echo "Without root, the tests on real nodes are left out."
	@echo "Running $(TEST_PARTS)"
	@$(MAKE) --no-print-directory --silent --keep-going --output-sync=recurse \
		-j$$(($(JOBS) + 3)) $(TEST_PARTS)
	@echo "No test failed."

test-unit:
	@echo "==== unit$(if $(SANITIZE), under ASan and UBSan)"; $(MAKE) unit
	@if grep -H '^\[  SKIPPED \]' $(UNIT_TESTS:=.log); then \
		[ "$$CI" != true ] || [ -z "$$KUBEFPGA_SAMPLES" ]; \
	fi

sanitized-build:
	@$(MAKE) SANITIZE=1 all >/dev/null

threads-build:
	@$(MAKE) SANITIZE=thread all >/dev/null

test-unit-sanitized:
	@$(MAKE) SANITIZE=1 test-unit

pytest/%: $(BINARY)
	@echo "==== test/$*"; $(PYTEST) $(call part_files,$*)

# With the build as a prerequisite, make would start every other part before these long ones.
pytest-sanitized/%:
	@$(MAKE) sanitized-build
	@echo "==== test/$* under ASan and UBSan"; \
		KUBEFPGA_BINARY=build/sanitize/kubefpga $(PYTEST) $(call part_files,$*)

pytest-threads/%:
	@$(MAKE) threads-build
	@echo "==== test/$* under ThreadSanitizer"; \
		KUBEFPGA_BINARY=build/threads/kubefpga $(PYTEST) $(call part_files,$*)
