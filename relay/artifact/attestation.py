"""Signs an artifact, and checks a signature: an in-toto statement in a DSSE envelope.

The Ed25519 key is the one in `RELAY_SIGNING_KEY`, or else one that is made on first use.
"""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import SecretStr
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error
from securesystemslib.signer import CryptoSigner, SSlibKey

from relay.chain import sha256
from relay.errors import Unavailable
from relay.report import report
from relay.runtime.machine.scratch import locked
from relay.state import State
from relay.text import decode

PAYLOAD_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "urn:reprorelay:run:v1"


def new_secret() -> tuple[str, str]:
    """A key on one line, as GitLab needs it for masking, and its fingerprint."""
    key = Ed25519PrivateKey.generate()
    der = key.private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return base64.b64encode(der).decode(), sha256(key.public_key().public_bytes_raw())


def key_in(secret: SecretStr) -> Ed25519PrivateKey:
    """Read a key from `new_secret`'s one line, from PEM with any line ends, or from a file that holds either."""
    text = secret.get_secret_value().strip()
    text = decode(Path(text).read_bytes()) if os.path.isfile(text) else text
    try:
        der = base64.b64decode(re.sub(r"-----[A-Z ]+-----|\\[rn]", "", text))
        key = serialization.load_der_private_key(der, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Unavailable("RELAY_SIGNING_KEY is not an Ed25519 key without a password. `relay keygen` makes one.")
    return key


def private_key(home: Path) -> Ed25519PrivateKey:
    file = home / "signing-key.pem"
    with locked(home / "locks/key"):
        if not file.exists():
            pem = Ed25519PrivateKey.generate().private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            with open(
                partial := file.with_suffix(".partial"), "wb", opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as new:
                new.write(pem)
                os.fsync(new.fileno())
            partial.rename(file)
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Unavailable(
            f"{file} is not an Ed25519 key without a password. Restore it, or remove it to get a new one."
        )
    return key


def public_key(hex: str) -> SSlibKey:
    """The key with these bytes. Its id is its fingerprint: the SHA-256 of its 32 bytes."""
    return SSlibKey(sha256(bytes.fromhex(hex)), "ed25519", "ed25519", {"public": hex})


def statement(state: State, key: str) -> dict[str, Any]:
    """What is signed: each file's hash, the verdicts, and the last event's hash, which stands for the whole log."""
    assert state.seal
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": name, "digest": {"sha256": digest.removeprefix("link:")}}
            for name, digest in sorted(state.seal.files.items())
        ],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "run": state.run,
            "head": state.sealed_head,
            "events": state.sealed_at,
            "verdicts": {task.id: task.verdict for task in report(state.as_finished()).tasks},
            "publicKey": key,
        },
    }


def encode(envelope: Envelope) -> bytes:
    return json.dumps(envelope.to_dict(), sort_keys=True).encode() + b"\n"


def sign(state: State, home: Path, secret: SecretStr | None = None) -> tuple[bytes, str]:
    """The envelope, and the signer's fingerprint."""
    private = key_in(secret) if secret else private_key(home)
    public = private.public_key().public_bytes_raw().hex()
    envelope = Envelope(json.dumps(statement(state, public)).encode(), PAYLOAD_TYPE, {})
    envelope.sign(CryptoSigner(private, public_key(public)))
    return encode(envelope), public_key(public).keyid


def verified(content: bytes) -> tuple[dict[str, Any], str] | None:
    """The statement and its signer's fingerprint; none unless the signature holds."""
    try:
        envelope = Envelope.from_dict(json.loads(content))
        signed = json.loads(envelope.payload)
        key = public_key(signed["predicate"]["publicKey"])
        envelope.verify([key], 1)
    except (ValueError, LookupError, TypeError, AttributeError, Error):
        return None
    return (signed, key.keyid) if encode(envelope) == content and len(envelope.signatures) == 1 else None
