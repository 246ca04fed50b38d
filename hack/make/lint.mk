# Each file has a stamp under build/lint, so that a second run checks only what changed.

# For the targets that run their parts in parallel by themselves.
JOBS ?= $(shell nproc)
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

LINT_FOLDERS := $(wildcard src include test hack .ci)
FILES ?= $(shell find $(LINT_FOLDERS) -name '*.[ch]' -o -name '*.sh' -o -name '*.py') \
	$(wildcard .ci/run charts/*/Chart.yaml)
LINTED := $(filter %.c %.h %.sh .ci/run %/Chart.yaml,$(FILES))
LINTED_PYTHON := $(filter %.py,$(FILES))
TYPED_PYTHON := $(filter hack/%,$(LINTED_PYTHON))

TIDY_FLAGS = $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -fno-caret-diagnostics
# cppcheck does not model cleanup attributes, so leaks are left to LeakSanitizer.
CPPCHECK_FLAGS := --quiet --error-exitcode=1 --std=c11 --inline-suppr --template=gcc \
	--enable=warning,performance,portability --suppress=memleak --suppress=resourceLeak \
	--library=hack/cppcheck.cfg --library=posix -D__GNUC__ -DKUBEFPGA_VERSION='""' -Iinclude -Isrc

.PHONY: lint lint-files lint-python lint-layers format

lint: ## Run every linter; FILES="..." checks only those files
	@$(MAKE) $(PARALLEL) --keep-going --output-sync lint-files

lint-files: lint-python $(if $(filter src/% include/%,$(FILES)),lint-layers) \
		$(LINTED:%=build/lint/%.ok)
	@echo "lint: $(words $(LINTED) $(LINTED_PYTHON)) files are clean"

lint-python:
	@$(if $(LINTED_PYTHON),flake8 --jobs=1 $(LINTED_PYTHON))
	@$(if $(TYPED_PYTHON),mypy --strict --ignore-missing-imports --no-error-summary \
		--cache-dir=build/lint/mypy $(TYPED_PYTHON))

lint-layers:
	@$(PYTHON) hack/layers.py

build/lint/%.h.ok: %.h .clang-format
	@clang-format --dry-run --Werror $<
	@mkdir -p $(@D) && touch $@

build/lint/%.c.ok: %.c .clang-format .clang-tidy hack/cppcheck.cfg \
		| libraries $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	@$(CC) $(ALL_CPPFLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@status=0; \
	clang-format --dry-run --Werror $< || status=1; \
	clang-tidy --quiet $< -- $(TIDY_FLAGS) || status=1; \
	$(if $(filter src/%,$<),cppcheck $(CPPCHECK_FLAGS) $< || status=1;) \
	exit $$status
	@touch $@

$(patsubst %,build/lint/%.ok,$(filter %.sh .ci/run,$(FILES))): build/lint/%.ok: % hack/lib.sh
	@shellcheck --external-sources $<
	@mkdir -p $(@D) && touch $@

build/lint/charts/%/Chart.yaml.ok: $(shell find $(wildcard charts crds))
	@mkdir -p $(@D)
	@PATH="$${K8S_BIN:+$$K8S_BIN:}$(CURDIR)/.tools/bin:$$PATH" \
		helm lint --strict --quiet --kube-version 1.32.0 charts/$* >$@ 2>&1 || { cat $@; exit 1; }

format: ## Format the C files in place; FILES="..." formats only those
	clang-format -i $(filter %.c %.h,$(FILES))

-include $(shell find build/lint -name '*.c.d' 2>/dev/null)
