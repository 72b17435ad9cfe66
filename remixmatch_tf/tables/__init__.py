"""Reads tables of labels and class folders.

**Columns.** `file`, `filename`, `filepath`, `image`, `image_path` and `photo` also name the path,
and `labels`, `class`, `class_name` and `category` the label. A table of just those two columns may
have any header, or none. Without `group`, a column such as `patient`, `subject`, `video`, `case_id`
or `lesion_id` is used. A table may have up to 1 GB.

**Splits** are the values `train`, `val`, `valid`, `validation`, `dev`, `test` and `unlabeled` under
any heading, or a column `is_valid`, `is_test` or `is_train`, where false means the test. Held-out
rows are never trained on, even if `--unlabeled` contains them.

**Paths** may have `/` or `\\`, and their case counts only where two files differ in it. If no
absolute path leads to a file, as after a move, the leading folders that they share are dropped
until the files are found. `suggest` and `predict` write a line break or a byte that is not UTF-8 as
`\\x0a` or `\\xe9`.

**Labels** stop the run if they differ only in case, spacing or number format, if a cell seems to
hold several, or if one may mean "none", such as NA. One cell between apostrophes settles that name
for the whole table.

**Folders** with two readings, such as SITE/CLASS, stop the run too. If the top folders are the
classes, put an image directly in each. `x_mask.png`, `x_seg.png` or `x_gt.png` beside `x.png` is a
mask, and so is a namesake with only a few flat areas. To train on masks, list them in a table.

**Label Studio's** tied annotations give no label, and several classes or regions are an error. Its
Skip button gives the role `skip`, in JSON exports only. Its exports leave out unannotated tasks by
default, and with them their groups and roles. An image's address is looked for from `--image_root`,
the document root, the export's folder, the working directory and the folders above them.
"""
