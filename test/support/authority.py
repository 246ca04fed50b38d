"""Certificates for tests, made by the openssl program."""

import itertools
import ssl
from dataclasses import dataclass
from pathlib import Path

from support.commands import command

P256 = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("rsa:2048",)
LOOPBACK = "IP:127.0.0.1,IP:::1,DNS:api.localhost"
_numbers = itertools.count()


@dataclass
class Pair:
    cert: Path
    key: Path

    @property
    def der(self):
        return ssl.PEM_cert_to_DER_cert(self.cert.read_text())

    def issue(self, key_type=P256, names=LOOPBACK):
        """A server's pair, by default for the loopback addresses, signed by this CA."""
        return _make(
            self.cert.parent, key_type, "-CA", self.cert, "-CAkey", self.key,
            "-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}")

    def intermediate(self):
        return _make(self.cert.parent, P256, "-CA", self.cert, "-CAkey", self.key)


def _make(folder, key_type, *options):
    name = f"pair-{next(_numbers)}"
    pair = Pair(folder / f"{name}.crt", folder / f"{name}.key")
    command("openssl", "req", "-x509", "-newkey", *key_type, "-nodes", "-days", 3650,
            "-subj", f"/CN={name}", "-keyout", pair.key, "-out", pair.cert, *options)
    return pair


def new_authority(folder, key_type=P256):
    return _make(folder, key_type)
