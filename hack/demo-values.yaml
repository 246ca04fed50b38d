# The chart's values for the demo: an emulated card of each vendor.
agent:
  mode: dra
  emulate:
    cards:
      - {vendor: amd, interfaceId: b7ac1abe1e3e1cb686d5a81232452676} # Alveo U55C
      - {interfaceId: 69528db6eb31577a8c3668f9faa081f6} # Arria 10
