"""The sets that `--dataset` names, and Google's splits of them.

**Splits.** Seed 0 labels each class's first records, and other seeds shuffle each class first. For
validation, the classes take turns in proportion to their sizes, and the first images are held out,
less any labelled ones. The rest is the pool, whose true labels only feed TensorBoard. With all
labels, the labelled images also serve as the pool. `--pool_skew` changes neither the labelled nor
the validation images.

**Folders** number their classes by name, and their records follow the file names. `test` may be
missing or lack classes, but not add any.

**TFDS** sets are named `name[/config][:version]`. The test part is the first of the splits `test`,
`validation`, `valid` and `val` that has all its labels. For the papers' sets, TFDS's shuffle is
undone; others keep its order. Once a set is prepared, `downloads` can be deleted and `--data_dir`
can be read-only. Decoded, SVHN takes 1.8 GiB and STL-10 2.9 GiB. STL-10's 100,000 unlabelled images
always go to the pool, and its folds are read from `stl10/fold_indices.txt`.

Community names such as `huggingface:`, a `--data_dir` such as `gs://`, `imagenet2012_fewshot`,
`cifar10_n` and `cifar100_n` are refused, because they would reach a remote store or unpickle a
file. Prepared copies on Google Cloud Storage are never used.
"""
