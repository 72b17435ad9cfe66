"""The flags that say which images to train on, and the loading of those images."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from remixmatch_tf.datasets import checks, own_images
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.named import catalog
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import (
    PROTOCOL_FLAGS,
    Protocol,
    spelled_classes,
    spelled_skew,
)
from remixmatch_tf.images.preparation import AUTO, BACKGROUNDS, FRAMINGS, ImageFlags
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting
from remixmatch_tf.tables.hints import IMAGE_ROOT_HELP, Hints

DEFAULT_DATA_DIR = "~/tensorflow_datasets"
OWN_IMAGES = ("labeled", "unlabeled", "valid", "test", "image_root")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataOptions(Settings):
    """Where a run's images come from, and the size that they are brought to."""

    heading: ClassVar[str] = "Data"

    dataset: str = setting(
        "cifar10.3@250-5000",
        "A data set, its split and its number of labels, as <set>.<seed>@<labels>-<validation "
        "images>. Leave out .<seed>@<labels> to use all its labels.",
    )
    label_skew: str = setting(
        "",
        "Give the labels of --dataset a long tail: the first class gets this many times the last "
        "one's. 1/100 reverses the tail.",
        spelling=spelled_skew,
    )
    pool_skew: str = setting(
        "",
        "Give the pool of --dataset such a tail, or with 1 equal classes. The pool then holds no "
        "labelled image.",
        spelling=spelled_skew,
    )
    pool_largest: int = setting(
        0,
        "The number of images in the largest class of a pool with --pool_skew. 0 takes as many as "
        "the set has.",
        at_least=0,
    )
    known_classes: str = setting(
        "",
        "Label only these classes of --dataset, such as cat,dog or 2-7, or with one number the "
        "first so many. The others stay in the pool and the test set, as unknown images.",
        spelling=spelled_classes,
    )
    data_dir: str = setting(
        "",
        f"The folder that holds data sets. The default is $ML_DATA, or else {DEFAULT_DATA_DIR}.",
        neutral=True,
    )
    labeled: str = setting(
        "", "Your labelled images, as class folders or a CSV. Replaces --dataset.", neutral=True
    )
    unlabeled: str = setting(
        "", "Your unlabelled images (the pool), as a folder or a CSV.", neutral=True
    )
    pool_sample: int = setting(
        0,
        "Read only this many of the --unlabeled images, drawn at random. 0 reads them all, or with "
        "the photos preset as many as its graph takes and --time_budget could cover.",
        at_least=0,
        neutral=True,
    )
    valid: str = setting(
        "", "Labelled images on which to choose the best checkpoint.", neutral=True
    )
    test: str = setting("", "Labelled images that serve only to measure accuracy.", neutral=True)
    image_root: str = setting("", IMAGE_ROOT_HELP, neutral=True)
    cache_dir: str = setting(
        "",
        "Where to keep decoded images and features. The default is the folder cache in "
        "--train_dir.",
        neutral=True,
    )
    stream: bool | None = setting(
        None,
        "Read images from --cache_dir as they are needed, instead of holding them in memory. By "
        "default, only large sets stream.",
        neutral=True,
    )
    image_size: int = setting(
        0,
        "Bring images to a square of this side. 0 keeps their size or, with --backbone, "
        "picks one that suits the model, the images and the budget.",
        at_least=0,
        at_most=4096,
    )
    channels: int = setting(
        0, "1 is grey, 3 is colour, and 0 follows the images.", choices=(0, 1, 3)
    )
    framing: str = setting(
        "crop",
        "How an image of other proportions is fitted: crop keeps its centre, pad adds grey "
        "margins, and squash stretches it. For your own images the default is pad.",
        choices=FRAMINGS,
    )
    value_range: str = setting(
        AUTO,
        "LOW,HIGH: the stored values that become black and white in images deeper than 8 bits. "
        "auto estimates one range from the training images. full takes the whole range of each "
        "file's type.",
    )
    bands: str = setting(
        "",
        "Up to three bands or pages to read from each file, counted from 1, such as 4,3,2. By "
        "default all are read, and a file may have up to three.",
    )
    background: str = setting(
        AUTO,
        "What transparency is laid on. auto takes white, or grey or black for an image whose "
        "outline white would hide.",
        choices=BACKGROUNDS,
        neutral=True,  # the data's fingerprint covers what it changes
    )
    labeled_in_pool: bool = setting(True, "Put the labelled images into the pool as well.")
    shuffle_buffer: int = setting(
        0,
        "Draw images through a shuffle buffer of this size, as the original does with 8192. With "
        "few labels that is nearly with replacement. 0 shows every image once in each pass.",
        at_least=0,
        at_most=2**16,
    )
    whiten: bool = setting(False, "Scale each colour channel to mean 0 and deviation 1.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.image_flags()  # refuses a malformed range or list of bands
        if not self.labeled and (stray := [flag for flag in OWN_IMAGES if getattr(self, flag)]):
            raise UserError(
                f"--{stray[0]} goes with --labeled, not with --dataset. Give --labeled."
            )
        self._check_protocol()

    def _check_protocol(self) -> None:
        if not (given := [flag for flag in PROTOCOL_FLAGS if getattr(self, flag)]):
            return
        if self.labeled or not (name := self.name):
            raise UserError(
                f"--{given[0]} draws from a --dataset, not from your own images. Drop it, or "
                "arrange the images as a data set, in <data_dir>/<set>/train/<class>/…"
            )
        if name.labels is None:
            raise UserError(
                f"--{given[0]} needs a split with a number of labels, and --dataset={name} has "
                f"none. Give one such as --dataset={name.set}.1@250-{name.valid}."
            )
        if self.pool_largest and not self.pool_skew:
            raise UserError(
                "--pool_largest goes with --pool_skew. Add that; 1 gives equal classes."
            )

    def protocol(self) -> Protocol:
        return Protocol(**{flag: getattr(self, flag) for flag in PROTOCOL_FLAGS})

    @property
    def name(self) -> DatasetName | None:
        """The parsed --dataset; None if the images are the user's own."""
        return DatasetName.parse(self.dataset) if self.dataset else None

    def image_flags(self) -> ImageFlags:
        names = self.flags().keys() & {field.name for field in dataclasses.fields(ImageFlags)}
        return ImageFlags(**{name: getattr(self, name) for name in names})

    def hints(self) -> Hints:
        given = [flag for flag in ("unlabeled", "valid", "test") if getattr(self, flag)]
        return Hints(
            image_root=Path(self.image_root) if self.image_root else None,
            other_folders={flag: Path(getattr(self, flag)) for flag in given},
            cache_dir=Path(self.cache_dir) if self.cache_dir else None,
        )

    def load(
        self,
        tell: Callable[[str], None] | None = None,
        reduces_jpegs: bool = False,
        is_read_once: bool = False,
        usual_sample: Callable[[int], int] = lambda _: 0,
    ) -> Data:
        """Reads the images. `tell` gets their value range, and any counts by class.

        The others apply to the user's own images. Two are as in `Preparation` and `Storage`, and
        `usual_sample` gives the default of --pool_sample for a number of classes.
        """
        data = self._read(tell, reduces_jpegs, is_read_once, usual_sample)
        if tell and data.preparation and data.preparation.value_range:
            origin = ", estimated from the training images" if self.value_range == AUTO else ""
            tell(f"Deep images are read with --value_range={data.preparation.range_flag}{origin}.")
        for warning in checks.faint_images(data):
            warn(warning)
        return data

    def _read(
        self,
        tell: Callable[[str], None] | None,
        reduces_jpegs: bool,
        is_read_once: bool,
        usual_sample: Callable[[int], int],
    ) -> Data:
        if self.labeled:
            unlabeled, valid, test = (
                Path(path) if path else None for path in (self.unlabeled, self.valid, self.test)
            )
            own = own_images.load(
                Path(self.labeled),
                unlabeled,
                valid,
                test,
                flags=dataclasses.replace(self.image_flags(), reduces_jpegs=reduces_jpegs),
                labeled_in_pool=self.labeled_in_pool,
                cache_dir=Path(self.cache_dir),
                stream=self.stream,
                is_read_once=is_read_once,
                pool_sample=lambda class_count: self.pool_sample or usual_sample(class_count),
                hints=self.hints(),
            )
            if tell:
                tell(own.summary)
            for warning in own.warnings:
                warn(warning)
            return own.data
        if self.name is None:
            raise UserError("--dataset is empty. Name a data set, such as mnist5k.1@40-1.")
        named = catalog.load(
            self.name,
            Path(self.data_dir),
            Storage(Path(self.cache_dir), self.stream),
            flags=self.image_flags(),
            labeled_in_pool=self.labeled_in_pool,
            protocol=self.protocol(),
            tell=tell,
        )
        return dataclasses.replace(named, is_named=True)
