"""Data sets laid out as <set>/train/<class>/… and, optionally, <set>/test/<class>/…"""

from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.named.source import Records, Source
from remixmatch_tf.datasets.named.splits import mix_classes
from remixmatch_tf.images import choice, image_files
from remixmatch_tf.images.image_cache import ImageCache
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import ImageFlags, Preparation
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError, did_you_mean


def is_set(root: Path) -> bool:
    return (root / "train").is_dir()


def open_set(root: Path, flags: ImageFlags, storage: Storage) -> Source:
    train = _find(root / "train")
    test = _find(root / "test") if (root / "test").is_dir() else {}
    class_names = tuple(sorted(train))
    if empty := [name for name in class_names if not train[name]]:
        raise UserError(
            f"{root / 'train'} has class folders without images: {', '.join(empty)}. "
            "Fill or remove them."
        )
    if len(class_names) < 2:
        raise UserError(
            f"{root / 'train'} has the one class {class_names[0]}. "
            "Give it a folder of images for each of two or more classes."
        )
    if strangers := sorted(test.keys() - train.keys()):
        raise UserError(
            f"{root / 'test'} has classes that {root / 'train'} lacks: {', '.join(strangers)}. "
            f"Rename or remove those folders.{did_you_mean(strangers[0], class_names)}"
        )
    training, held_out = ([path for own in part.values() for path in own] for part in (train, test))
    paths = training + held_out
    preparation, warnings = choice.choose(flags, [training], [held_out], shaping=paths)
    for warning in warnings:
        warn(warning)
    streams = storage.streams(root.name, len(paths), preparation.shape)
    is_cached = streams or storage.caches_whole(root.name, len(paths), preparation.shape)
    cache = ImageCache(storage, preparation, streams) if is_cached else None
    return Source(
        _records(root / "train", train, class_names, preparation, cache),
        _records(root / "test", test, class_names, preparation, cache),
        class_names,
        preparation,
    )


def _find(folder: Path) -> dict[str, list[Path]]:
    classes = image_files.find_labeled(folder)
    if warning := image_files.left_out_warning(folder, has_classes=True):
        warn(warning)
    return classes


def _records(
    folder: Path,
    files: dict[str, list[Path]],
    class_names: tuple[str, ...],
    preparation: Preparation,
    cache: ImageCache | None,
) -> Records:
    if not files:
        return Records.empty(preparation.shape)
    by_class = [files.get(name, []) for name in class_names]
    paths = [path for own in by_class for path in own]
    labels = np.repeat(np.arange(len(by_class), dtype=np.int32), [len(own) for own in by_class])
    # Left sorted by class, the first records, which <set>-<valid> holds out, would be one class.
    order = mix_classes(labels)

    def read(numbers: np.ndarray) -> Images:
        if cache is None:
            return image_files.read_images([paths[n] for n in order[numbers]], preparation)
        decoded = cache.read(f"set {folder.resolve()}", paths)  # all, for every split to share
        if cache.warning and folder.name == "train":
            warn(cache.warning)
        if decoded.unreadable:
            raise image_files.unreadable_error(decoded.unreadable)
        return decoded.images[order[numbers]]

    return Records(labels[order], read)
