"""Commands for an author who publishes an artifact."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from relay.frontends.cli.app import Artifact, Json, app


@app.command()
def deposit(
    artifact: Artifact,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The zip file to write. [default: NAME-artifact.zip]")
    ] = None,
    citation: Annotated[
        Path | None, Option(metavar="FILE", help="A CITATION.cff to use instead of the source's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Verify an artifact and zip it for Zenodo, with its authors and licence. Uploads nothing."""
    from relay.operations.deposit import deposit
    from relay.text import one_line

    made = deposit(artifact, out, citation)
    for warning in made.warnings:
        print(one_line(warning), file=sys.stderr)
    if as_json:
        print(json.dumps(made._asdict(), indent=2))
        return
    print(f"Wrote {one_line(made.zip, 4096)}.\n  SHA-256: {made.sha256}\n  Signed by: {made.signer}")
    if made.metadata:
        print("Upload it to Zenodo. Its .zenodo.json has the record's title, authors and licence.")


@app.command()
def keygen() -> None:
    """Print a new signing key, to keep as the secret RELAY_SIGNING_KEY. Stores nothing."""
    from relay.artifact.attestation import new_secret

    secret, fingerprint = new_secret()
    print(secret)
    print(f"Keep the key secret, and publish its fingerprint: {fingerprint}", file=sys.stderr)
