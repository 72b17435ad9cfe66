"""Reads image files, and prepares them for a network.

A file counts as an image by its extension or its first bytes, and its content decides how it is
read. Links are followed, but no folder is entered twice. The cache has one file for each flag,
source folder and image shape, and later runs decode only the files that have changed.

**Deep images** share one range of values, because brightness may be the class. Values beyond it are
clipped, 8-bit files stay as they are, and NaN and a GeoTIFF's no-data value (or a lowest value of
−9999) become black. The range is estimated from up to 100 labelled and 100 pool images, apart from
hot pixels and the 2% most extreme images:

- Values that fill half of a depth of 8 to 14 bits, or a quarter of 16 bits or of 0 to 1, get the
  range of that depth. If a set mixes such types, each file gets its type's whole range.
- Values in a narrower band, or below zero, get that band, widened by 5% and rounded.

`--value_range=full` always takes each type's whole range, which signed and 32-bit integers lack. A
model of 8-bit images keeps a deep file's top byte, and refuses one that would come out nearly flat.
A model of deep files alone, with a range other than 0,1, 0,255 or 0,65535, warns of an 8-bit file,
and its `serving_default` refuses one.

**Bands**, or a TIFF's pages of one size and type, become the channels. Two become red and green. A
fourth band is transparency only if the file marks it so. Infrared is often marked so by mistake;
`--bands=1,2,3` then ignores it, and `--bands=4,1,2` uses it.

**Transparency** is laid on white, unless over 5% of the outline would come within 32 levels of
that. It is then laid on mid-grey, or failing that on black.

**Framing** warns if a crop drops over a third of a typical image, or most of any. On photos whose
subject is in the middle, the three framings score within a point of each other. There is also a
warning if any image comes out flat, or a typical one spans 32 levels or fewer.
"""
