"""ReproRelay. The modules here are the pure core and the public API; docs/architecture.md has the layers."""

import sys

from relay.moved import MovedModules

sys.meta_path.insert(0, MovedModules())
