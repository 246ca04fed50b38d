# The series of Debian 12's kernel that the guest of test/driver runs: 6.1 or 6.12.
KERNEL ?= 6.1
export KUBEFPGA_KERNEL = $(KERNEL)
FILES_driver.pods := test/driver/test_pods.py
FILES_driver.cards := test/driver --ignore=$(FILES_driver.pods)

.PHONY: test-driver

test-driver: setup ## Test against Linux's own FPGA driver, in QEMU; KERNEL=6.12 picks that kernel
	@$(MAKE) $(PARALLEL) all image
	@$(MAKE) $(PARALLEL) --keep-going --output-sync=recurse pytest/driver.pods pytest/driver.cards

# The guest's module compiles only against a kernel's headers, which the other linters lack.
build/lint/hack/vm/%.c.ok: hack/vm/%.c .clang-format
	@clang-format --dry-run --Werror $<
	@mkdir -p $(@D) && touch $@
