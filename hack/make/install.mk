PREFIX ?= /usr/local

.PHONY: install uninstall

install: $(BINARY) ## Install the binary under PREFIX (/usr/local); DESTDIR is honoured
	install -D -m 755 $< "$(DESTDIR)$(PREFIX)/bin/kubefpga"
	ln -sf kubefpga "$(DESTDIR)$(PREFIX)/bin/fpga_tool"

uninstall: ## Remove what install put there
	rm -f "$(DESTDIR)$(PREFIX)/bin/kubefpga" "$(DESTDIR)$(PREFIX)/bin/fpga_tool"
