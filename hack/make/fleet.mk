.PHONY: bench-fleet

bench-fleet: setup ## Measure placement on a real kubelet, and the controller at 1,000 nodes
	@$(MAKE) --no-print-directory --silent all
	@PYTHONPATH=test $(PYTHON) -m bench.fleet $(PARTS)
