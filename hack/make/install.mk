PREFIX ?= /usr/local
BASH_COMPLETION_DIR ?= $(PREFIX)/share/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(PREFIX)/share/zsh/site-functions

MAN_PAGE := $(BUILD)/kubefpga.1
# The binary behaves by the name that it is called by.
OTHER_NAMES := kubectl-fpga fpga_tool

bin_dir = $(DESTDIR)$(PREFIX)/bin
man_dir = $(DESTDIR)$(PREFIX)/share/man/man1
bash_dir = $(DESTDIR)$(BASH_COMPLETION_DIR)
zsh_dir = $(DESTDIR)$(ZSH_COMPLETION_DIR)

.PHONY: install uninstall

$(MAN_PAGE): $(BINARY) hack/man.sh
	@hack/man.sh $< >$@

install: $(BINARY) $(MAN_PAGE) ## Install the commands, man page and completions; PREFIX, DESTDIR
	install -D -m 755 -t "$(bin_dir)" $(BINARY)
	install -m 755 hack/completion/complete.sh "$(bin_dir)/kubectl_complete-fpga"
	install -D -m 644 -t "$(man_dir)" $(MAN_PAGE)
	install -D -m 644 hack/completion/bash.sh "$(bash_dir)/kubefpga"
	install -D -m 644 hack/completion/_kubefpga "$(zsh_dir)/_kubefpga"
	ln -sf kubefpga "$(bash_dir)/fpga_tool"
	for name in $(OTHER_NAMES); do \
		ln -sf kubefpga "$(bin_dir)/$$name" && ln -sf kubefpga.1 "$(man_dir)/$$name.1" || exit; \
	done

uninstall: ## Remove what install put there
	for name in kubefpga $(OTHER_NAMES); do \
		rm -f "$(bin_dir)/$$name" "$(man_dir)/$$name.1" || exit; \
	done
	rm -f "$(bin_dir)/kubectl_complete-fpga" "$(bash_dir)/kubefpga" "$(bash_dir)/fpga_tool" \
		"$(zsh_dir)/_kubefpga"
