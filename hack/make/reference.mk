REFERENCE_DIR ?= docs/reference

.PHONY: reference

reference: $(BINARY) ## Write docs/reference afresh, after a change to a flag, CRD, value or metric
	@$(PYTHON) hack/reference.py $< "$(REFERENCE_DIR)"
