"""An artifact: where its parts stand, how its values are read, and how it is signed and written."""
