"""Builds GBS and AOCX files, sound and unsound, with none of the product's code."""

import gzip
import hashlib
import json
import struct
import uuid

from support.cards import INTERFACE, NLB3

GBS_MAGIC = b"XeonFPGA\xb7GBSv001"
PAYLOAD = bytes(n % 253 for n in range(5001))
HASH = "0123456789abcdef0123456789abcdef01234567"


def metadata(interface_id=INTERFACE, afu_id=NLB3, **image):
    """Further keys of afu-image are given with _ for -."""
    def dashed(text):
        return str(uuid.UUID(text)) if text in (INTERFACE, NLB3) else text

    cluster = {"name": "test", "accelerator-type-uuid": dashed(afu_id)}
    return {"version": 1, "afu-image": {
        "interface-uuid": dashed(interface_id), "accelerator-clusters": [cluster],
        **{key.replace("_", "-"): value for key, value in image.items()}}}


def gbs(meta=None, payload=PAYLOAD):
    text = meta if isinstance(meta, bytes) else json.dumps(meta or metadata()).encode()
    return GBS_MAGIC + struct.pack("<I", len(text)) + text + payload


def payload_of(gbs_file):
    return gbs_file[20 + struct.unpack_from("<I", gbs_file, 16)[0]:]


def pacsign(content):
    """An Arria 10 payload with a signature block that has no keys."""
    content += bytes(-len(content) % 128)
    block = struct.pack("<IIB7x", 0xB6EAFD19, len(content), 2) + hashlib.sha256(content).digest()
    return block.ljust(1024, b"\0") + content


def elf(sections):
    """A 32-bit ELF file as Intel's compiler writes them: no type, and the section table last."""
    header_size, entry_size, progbits, strtab = 52, 40, 1, 3
    names = b"\0.shstrtab\0" + b"".join(name.encode() + b"\0" for name in sections)
    table, body = bytes(entry_size), b""
    for name, data in {".shstrtab": names, **sections}.items():
        table += struct.pack(
            "<10I", names.index(name.encode() + b"\0"), strtab if data is names else progbits,
            0, 0, header_size + len(body), len(data), 0, 0, 1, 0)
        body += data
    body += bytes(-len(body) % 4)
    header = struct.pack(
        "<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", 0, 62, 1, 0, 0, header_size + len(body), 0,
        header_size, 0, 0, entry_size, len(sections) + 2, 1)
    return header + body + table


def aocx(gbs_file=None, rand_hash=HASH, board="pac_a10", inner=None):
    """`inner` replaces the sections of the inner ELF file."""
    inner = inner or {".acl.gbs.gz": gzip.compress(gbs_file or gbs(), mtime=0)}
    return elf({".acl.board": board.encode(), ".acl.rand_hash": rand_hash.encode(),
                ".acl.fpga.bin": elf(inner)})
