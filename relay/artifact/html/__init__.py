"""A run as HTML: the artifact's `report.html`, and the parts of it that the viewer's pages use too."""
