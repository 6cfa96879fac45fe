"""A tensor in a notebook: a small table and a thumbnail. It needs no plotting library."""

import base64
import html
import struct
import zlib

import numpy as np

from sparsa.core.tensor import SparseTensor
from sparsa.dense import arrays
from sparsa.ops.operands import on_host
from sparsa.plot import binning, captions
from sparsa.plot.binning import Grid

SIDE = 160  # of the thumbnail, in CSS pixels
CELL = 2  # pixels, so that a lone entry can be seen


def to_html(a: SparseTensor) -> str:
    """The HTML that `SparseTensor._repr_html_` returns."""
    height, width = map(round, binning.fitted(binning.aspect_of(a), SIDE, SIDE))
    shown = a if arrays.device_of(a._storage.values) is None else on_host(a, "display")
    grid = binning.binned(shown, height / CELL, width / CELL)
    image = base64.b64encode(_png(grid)).decode()
    note = html.escape(captions.overlay(a))
    style = 'style="text-align:left;padding:2px 8px"'
    rows = "".join(
        f"<tr><th {style}>{html.escape(name)}</th><td {style}>{html.escape(text)}</td></tr>"
        for name, text in captions.facts(a).items()
    )
    return (
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:center">'
        f'<table style="margin:0;width:auto"><thead><tr><th colspan="2" {style}>SparseTensor</th>'
        f'</tr></thead><tbody>{rows}</tbody></table><div style="text-align:center">'
        f'<img alt="The stored positions" src="data:image/png;base64,{image}" '
        f'width="{width}" height="{height}" style="width:{width}px;height:{height}px;'
        'display:block;image-rendering:pixelated;border:1px solid #999">'
        f"<small>{note}</small></div></div>"
    )


def _png(grid: Grid) -> bytes:
    """A pixel for each cell, as an 8-bit RGB image."""
    shades = grid.shades()
    stops = np.linspace(0, 1, len(binning.PALETTE))
    channels = [np.interp(shades, stops, channel) for channel in np.transpose(binning.PALETTE)]
    pixels = np.where(np.isnan(shades)[..., None], 255, np.stack(channels, axis=-1)).astype("u1")
    height, width = shades.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
