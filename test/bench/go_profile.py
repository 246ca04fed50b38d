"""Reads the CPU profile that a Go program serves, since Kubernetes' binaries have no symbols."""

import collections
import gzip

# The numbers of the fields in pprof's profile.proto.
SAMPLES, LOCATIONS, FUNCTIONS, STRINGS = 2, 4, 5, 6
SAMPLE_LOCATIONS, SAMPLE_VALUES = 1, 2
ID, FUNCTION_NAME, LOCATION_LINES = 1, 2, 4


def read_number(data, at):
    number = shift = 0
    while data[at] & 0x80:
        number |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


def read_message(data):
    """Each field's values by its number. A profile has only numbers and runs of bytes."""
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = read_number(data, at)
        value, at = read_number(data, at)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def numbers(values):
    """Of a repeated field, which may be packed."""
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = read_number(value, at)
            yield number


def read_stacks(compressed):
    """Counts the samples of each stack, which is a tuple of names with the innermost first."""
    profile = read_message(gzip.decompress(compressed))
    names = {function[ID][0]: profile[STRINGS][function[FUNCTION_NAME][0]].decode()
             for function in map(read_message, profile[FUNCTIONS])}
    places = {location[ID][0]: [names[read_message(line)[ID][0]]
                                for line in location[LOCATION_LINES]]
              for location in map(read_message, profile[LOCATIONS])}
    stacks = collections.Counter()
    for sample in map(read_message, profile[SAMPLES]):
        stack = tuple(name for place in numbers(sample[SAMPLE_LOCATIONS]) for name in places[place])
        stacks[stack] += next(numbers(sample[SAMPLE_VALUES]))
    return stacks
