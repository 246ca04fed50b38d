"""Builds xclbin files section by section, apart from the product's own writer."""

import struct

U55C_PLATFORM = "xilinx_u55c_gen3x16_xdma_3_202210_1"
U55C_INTERFACE = "b7ac1abe1e3e1cb686d5a81232452676"
UUID = "0123456789abcdef0011223344556677"
LOGIC, XML, BANKS, UNITS, CLOCKS, VERSAL_LOGIC, DEVICE_TREE = 0, 2, 6, 8, 11, 19, 20
HEADER_SIZE, RECORD_SIZE = 456, 40


def argument(name, number, offset, size=4):
    return f'<arg name="{name}" id="{number}" offset="{offset}" size="{size}"/>'


def kernel(*arguments, name="add", registers=64):
    return (f'<kernel name="{name}"><port mode="slave" range="{registers}"/>{"".join(arguments)}'
            f'<instance name="{name}_1"><addrRemap base="0"/></instance></kernel>')


def xml(*kernels):
    return ('<?xml version="1.0" encoding="UTF-8"?>\n<project><platform><device><core>\n'
            f'{"".join(kernels)}\n</core></device></platform></project>\n').encode()


def device_tree(*interfaces, parent="interfaces"):
    def padded(data):
        return data + bytes(-len(data) % 4)

    def node(name, contents):
        begin, end = struct.pack(">I", 1), struct.pack(">I", 2)
        return begin + padded(name.encode() + b"\0") + contents + end

    def uuid(text):
        return struct.pack(">III", 3, len(text) + 1, 0) + padded(text.encode() + b"\0")

    children = b"".join(node(f"@{index}", uuid(each)) for index, each in enumerate(interfaces))
    structure = node("", node(parent, children)) + struct.pack(">I", 9)
    names, start = b"interface_uuid\0", 56
    header = struct.pack(">10I", 0xd00dfeed, start + len(structure) + len(names), start,
                         start + len(structure), 40, 17, 16, 0, len(names), len(structure))
    return header.ljust(start, b"\0") + structure + names


def banks(*rows):
    """Each row is a type, whether it is used, a size in KiB, a base and a tag."""
    return struct.pack("<Q", len(rows)) + b"".join(struct.pack("<BB6xQQ16s", *row) for row in rows)


def units(*rows):
    """Each row is a type, a protocol and a name."""
    return struct.pack("<Q", len(rows)) + b"".join(
        struct.pack("<IxB2x8x64s", *row) for row in rows)


def xclbin(changes=None, uuid=UUID, mode=1, timestamp=0, major=2, platform=U55C_PLATFORM):
    """`changes` replaces sections by their kinds; None leaves one out. No section is aligned."""
    sections = {
        LOGIC: b"no logic at all", XML: xml(kernel(argument("a", 0, 16), argument("b", 1, 24))),
        BANKS: banks((6, 1, 1 << 18, 1 << 38, b"HBM[0]"), (1, 0, 1 << 24, 0, b"bank0"),
                     (9, 1, 2**64 - 1, 2**64 - 1, b"stream")),
        UNITS: units((1, 0, b"add:add_1"), (4, 0, b"ddr4_mem00")),
        CLOCKS: struct.pack("<HHB5x128s", 1, 300, 1, b"DATA_CLK"),
        DEVICE_TREE: device_tree(U55C_INTERFACE), **(changes or {})}
    sections = {kind: data for kind, data in sections.items() if data is not None}
    offset, table = HEADER_SIZE + RECORD_SIZE * len(sections), b""
    for kind, data in sections.items():
        table += struct.pack("<I20xQQ", kind, offset, len(data))
        offset += len(data)
    header = struct.pack("<8si292xQ8xQHBBH18x64s16s16xI4x", b"xclbin2", -1, offset, timestamp, 7,
                         major, 14, mode, platform.encode(), bytes.fromhex(uuid), len(sections))
    return header + table + b"".join(sections.values())
