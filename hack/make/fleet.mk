.PHONY: bench-fleet soak

bench-fleet: setup ## Measure placement on a real kubelet, and the controller at 1,000 nodes
	@$(MAKE) --no-print-directory --silent all
	@PYTHONPATH=test $(PYTHON) -m bench.fleet $(PARTS)

SOAK_PODS ?= 200
SOAK_SEED ?= 1

soak: setup ## Churn 200 pods on a real kubelet while killing daemons at random
	@$(MAKE) --no-print-directory --silent all
	@KUBEFPGA_CHURN_PODS=$(SOAK_PODS) KUBEFPGA_CHURN_SEED=$(SOAK_SEED) \
		$(PYTEST) --timeout=0 -rP --show-capture=stdout test/node/test_churn.py
