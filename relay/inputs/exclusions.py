"""The files of a source that are never stored: secrets, and clutter such as caches and installed environments."""

import re
from pathlib import Path

CLUTTER = {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", "node_modules", ".DS_Store", "__MACOSX"}
SECRET_NAME = re.compile(
    r"""\.env(\.(?!example|sample|template).*)? | .+\.env | \.envrc | \.(ssh|aws|gnupg|kube|docker|kaggle)
      | [._]netrc | \.(pypirc|npmrc|pgpass|git-credentials|Renviron) | id_(rsa|dsa|ecdsa|ed25519)
      | .+\.(p12|pfx|jks|ppk)
      | (\.?credentials|secrets?|client_secret.*|service[-_]account.*|kaggle)\.(json|ya?ml|toml|ini) | credentials""",
    re.VERBOSE | re.IGNORECASE,
)
SECRET_CONTENT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----"
    rb"|MC4CAQAwBQYDK2VwBCIEI[\w+/]{43}"  # as `relay keygen` prints one
    rb"|(?<![\w+/-])(AKIA[0-9A-Z]{16}|gh[pousr]_[A-Za-z0-9]{36}|hf_[A-Za-z]{34}|AIza[\w-]{35}"
    rb"|sk-(ant|proj)-[\w-]{32,}|xox[bp]-[\w-]{24,})(?![\w+/-])"
)
GIT_TOKEN = re.compile(
    rb"(?:git\+https?://|(?:url\s*=|clone\b[^\n]{0,80}?)\s*https?://|https?://(?=[^\s'\"]{1,300}\.git\b))"
    rb"(?:[\w.%-]{1,100}:(?=[\w.%+=-]*\d)[\w.%+=-]{8,300}|(?=[\w-]*\d)[\w-]{20,300})(?::[\w-]{0,20})?@"
)
"""A password or token in a git URL. A placeholder such as `user:password` or `$TOKEN` is none."""
SCANNED = 1 << 20


def why_left_out(path: Path) -> str | None:
    """A reason to list, the empty string for clutter that is not worth listing, or none to keep the path."""
    if path.name in CLUTTER:
        return ""
    if (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists():
        return "an installed environment"
    if (path / "relay.json").exists() and (path / "provenance").exists():
        return "an earlier artifact"
    if SECRET_NAME.fullmatch(path.name):
        return "its name suggests that it holds secrets"
    if path.is_symlink() or path.is_dir():
        return None
    if not path.is_file():
        return "not a regular file"
    content = path.read_bytes() if path.stat().st_size <= SCANNED else b""
    if SECRET_CONTENT.search(content) or (b"://" in content and GIT_TOKEN.search(content)):
        return "it holds a private key or an access token"
    return None
