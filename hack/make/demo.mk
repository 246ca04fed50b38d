.PHONY: demo

demo: ## Set up, and run a pod on an emulated card in a real cluster; KEEP=1 leaves the cluster up
	@hack/setup.sh demo
	@echo "Building kubefpga and its image"
	@$(MAKE) $(PARALLEL) --silent image >/dev/null
	@hack/demo.sh $(if $(filter-out 0,$(KEEP)),--keep)
