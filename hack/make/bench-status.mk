.PHONY: bench-status

bench-status: setup ## Measure mappings' statuses with 10,000 mappings and 4,000 devices
	@$(MAKE) --no-print-directory --silent all
	@PYTHONPATH=test $(PYTHON) -m bench.mapping_status
