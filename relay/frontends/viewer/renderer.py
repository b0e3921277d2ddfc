"""Renders the viewer's templates."""

from functools import partial

from relay.artifact.html.renderer import render_from

render = partial(render_from, __package__)
