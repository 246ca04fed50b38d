.PHONY: bench-fleet

bench-fleet: setup ## Measure placement on a real kubelet, and a simulated fleet of 5,000 nodes
	@$(MAKE) --no-print-directory --silent all
	@PYTHONPATH=test $(PYTHON) -m bench.fleet $(PARTS)
