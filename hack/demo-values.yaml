# The chart's values for the demo: two emulated cards of each of two kinds.
agent:
  mode: dra
  emulate:
    cards:
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6 # Arria 10
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
      - interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d # D5005
      - interfaceId: bfac4d851ee856fe8c95865ce1bbaa2d
