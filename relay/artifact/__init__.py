"""An artifact: where its parts go, how its values are read, and how it is signed and written."""
