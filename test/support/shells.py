"""The names under which AMD's device plugin offers Alveo cards, and what becomes of them."""

U55C = "amd.com/xilinx_u55c_gen3x16_xdma_base_3-0"
U55C_SHELL = "xilinx-u55c-gen3x16-xdma-base-3-0"
U55C_MAPPING = f"{U55C_SHELL}.amd.com"
