# The chart's values for the cluster tests: four emulated Arria 10 cards (DCP 1.2).
agent:
  mode: region
  emulate:
    cards:
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
      - interfaceId: 69528db6eb31577a8c3668f9faa081f6
