.PHONY: soak

PODS ?= 200
MODE ?= dra
SEED ?= 1

soak: setup ## Run PODS pods on three nodes in MODE dra or region, killing daemons and cutting links
	@$(MAKE) --no-print-directory --silent all image
	@GOGC=300 PYTHONPATH=test $(PYTHON) -m soak.soak --pods=$(PODS) --mode=$(MODE) --seed=$(SEED)
