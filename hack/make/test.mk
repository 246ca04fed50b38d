# Debian's Python, for which hack/setup.sh installs pytest. Another one may be first on PATH.
PYTHON ?= /usr/bin/python3
PYTEST = $(PYTHON) -m pytest --quiet --no-header -p no:cacheprovider $(PYTEST_FLAGS)

# Every folder of test/ with pytest files is a suite. The longest go first.
FOUND_SUITES := $(sort $(patsubst test/%/,%,$(dir $(wildcard test/*/test_*.py))))
LONG_SUITES := node apiserver cluster operator
SUITES := $(LONG_SUITES) $(filter-out $(LONG_SUITES),$(FOUND_SUITES))
SANITIZED_SUITES := $(filter cli webhook apiserver,$(SUITES))
TEST_PARTS ?= $(SUITES:%=pytest/%) test-unit test-unit-sanitized \
	$(SANITIZED_SUITES:%=pytest-sanitized/%) fuzz-brief

.PHONY: setup test test-unit test-unit-sanitized sanitized-build

setup: ## Install what the demo, the tests and the linters need
	@hack/setup.sh

# The suites mostly wait, so two more run than there are cores. Each prints once it has ended.
test: setup ## Set up, build, and run every test
	@$(MAKE) $(PARALLEL) all image
	@[ "$$(id -u)" = 0 ] || echo "Without root, the tests on the one-node cluster are left out."
	@echo "Running $(TEST_PARTS)"
	@$(MAKE) --no-print-directory --silent --keep-going --output-sync=recurse \
		-j$$(($(JOBS) + 2)) $(TEST_PARTS)
	@echo "No test failed."

test-unit:
	@echo "==== unit$(if $(SANITIZE), under ASan and UBSan)"; $(MAKE) unit
	@if grep -H '^\[  SKIPPED \]' $(UNIT_TESTS:=.log); then \
		[ "$$CI" != true ] || [ -z "$$KUBEFPGA_SAMPLES" ]; \
	fi

sanitized-build:
	@$(MAKE) SANITIZE=1 all >/dev/null

test-unit-sanitized: sanitized-build
	@$(MAKE) SANITIZE=1 test-unit

pytest/%: $(BINARY)
	@echo "==== test/$*"; $(PYTEST) test/$*

pytest-sanitized/%: sanitized-build
	@echo "==== test/$* under ASan and UBSan"; \
		KUBEFPGA_BINARY=build/sanitize/kubefpga $(PYTEST) test/$*
