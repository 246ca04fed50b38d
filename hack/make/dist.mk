DIST_DIR ?= build

.PHONY: dist deb

dist: ## Write the source tarball and the packaged chart into build/
	@hack/dist.sh kubefpga-$(VERSION) "$(DIST_DIR)"

deb: $(BINARY) $(BUILD)/kubefpga.1 ## Write a Debian package of the command line into build/
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && \
		$(MAKE) --no-print-directory --silent install DESTDIR="$$stage" PREFIX=/usr \
			ZSH_COMPLETION_DIR=/usr/share/zsh/vendor-completions && \
		hack/deb.sh "$$stage" $(VERSION) "$(DIST_DIR)"
