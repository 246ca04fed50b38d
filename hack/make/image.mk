IMAGE_ARCHIVE := $(BUILD)/kubefpga-image.tar

.PHONY: image

image: $(IMAGE_ARCHIVE) ## Write build/kubefpga-image.tar, an OCI archive of localhost/kubefpga:dev

$(IMAGE_ARCHIVE): $(BINARY) hack/image.sh
	@hack/image.sh $< localhost/kubefpga:dev $@
