"""Chooses images to label, and shows them in the pages of `label` and `suggest`.

**The live page** reads images in the background, and the guide after the first 2,000. To keep up
with a person, its model learns from at most 1,000 labels and 1,500 other images; the final run has
no such limit. More labels "have stopped helping" if the second half of them changed under 3% of the
guesses, or gained nothing on an audit of 50 or more. If a spreadsheet saves an older table, the
missing answers come back from a hidden copy, by the column `answer_number`.

**Picks** without a model are the middles of the largest clusters that have no label yet. With one,
half are such typical images, and half are the middles of clusters among the closest calls between
two classes. Up to a fifth go first to groups that are unlike every class. Copies of an image that
has a label or a role are neither picked nor drawn.

**An audit** of `suggest` has up to 1,000 images, drawn before the picks and without a model.
`label` reserves a random fifth of the images for it, up to 200, and none if there are under 50. The
draw follows a hash of each file's name, so it is repeatable, and a further `--audit` first catches
up on new files. A run says if its audit lacks a class, or if over a fifth of the pool is newer than
it.

**The page as a file** has pictures of up to 800 pixels a side, which shrink to take at most 48 MB.
Its saved table can be given from any folder. The paths are looked for from that folder and the
working directory, then above `--unlabeled`, `--cache_dir` and those two, and in the home folder.
That wider search needs the header and encoding that the page wrote. Otherwise give `--image_root`.
"""
