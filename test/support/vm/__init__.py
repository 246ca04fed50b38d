"""A virtual machine in which Linux's own FPGA driver is bound to a model of a card."""
