"""Keys and certificates, made with the openssl program."""

import subprocess
from pathlib import Path
from typing import NamedTuple


class Identity(NamedTuple):
    certificate: Path
    key: Path


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


def issue(folder, name, authority=None, key_type=("ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
          ip="127.0.0.1"):
    """An identity for `ip` and `name`. With no authority, it is one itself."""
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    signer = ["-CA", authority.certificate, "-CAkey", authority.key] if authority else []
    openssl("req", "-x509", "-newkey", *key_type, "-noenc", "-subj", f"/CN={name}", *signer,
            "-addext", f"subjectAltName=IP:{ip},DNS:{name}",
            # From 3.13, Python refuses an authority that does not state its key's uses.
            "-addext", "keyUsage=digitalSignature,keyEncipherment,keyCertSign",
            "-out", made.certificate, "-keyout", made.key)
    return made
