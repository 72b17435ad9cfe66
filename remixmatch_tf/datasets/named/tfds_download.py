"""Downloads and prepares a tensorflow-datasets set, or says which files to fetch by hand."""

import functools
import inspect
from pathlib import Path
from unittest import mock

import filelock
import requests
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import download_manager, downloader

from remixmatch_tf.datasets.named.tfds_builders import Builder, summary
from remixmatch_tf.support.console import listing, shows_bars
from remixmatch_tf.support.errors import UserError

# Left alone, TFDS retries a refused connection for minutes and waits for ever on a silent one.
_TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes
_FILES_LISTED = 12
_FAILED_DOWNLOAD = (
    requests.RequestException,
    tfds.download.DownloadError,
    download_manager.NonMatchingChecksumError,
)


def is_prepared(builder: Builder) -> bool:
    # The builder's own method logs a warning whenever the answer is no.
    return Path(builder.data_dir, "dataset_info.json").is_file()


def prepare(builder: Builder) -> None:
    downloads = Path(builder.data_dir_root) / "downloads"
    # A folder per set, because MNIST and its look-alikes use the same file names.
    manual_dir = downloads / "manual" / builder.name
    instructions = inspect.cleandoc(builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "")
    if instructions and not any(manual_dir.glob("*")):
        raise UserError(
            f"{builder.name} cannot be downloaded automatically. Follow its instructions, with "
            f"{manual_dir} as the manual_dir, and run again:\n{instructions}"
        )
    tfds.display_progress_bar(shows_bars())
    try:
        manual_dir.mkdir(parents=True, exist_ok=True)
        with (
            # Runs that start together, one per seed, wait for the first to prepare the set.
            filelock.FileLock(downloads / f"{builder.name}.lock"),
            mock.patch.multiple(
                downloader,
                MAX_RETRIES=0,
                _open_url=functools.partial(downloader._open_url, timeout=_TIMEOUT_SECONDS),
            ),
        ):
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(
                    manual_dir=manual_dir, try_download_gcs=False
                )
            )
    except Exception as error:  # builders raise whatever they like
        raise UserError(_explain(error, builder, manual_dir)) from error
    if not is_prepared(builder):
        raise UserError(f"{builder.data_dir} holds no prepared data. Delete it and run again.")


def _explain(error: Exception, builder: Builder, manual_dir: Path) -> str:
    if isinstance(error, _FAILED_DOWNLOAD):
        # TFDS looks in the manual_dir for each file that the builder has a checksum of.
        known = builder.url_infos or {}
        files = [
            f"{url}\n    as {manual_dir / x.filename}" for url, x in known.items() if x.filename
        ]
        heading = f"Cannot download {builder.name}: {_cause(error)} Check the network"
        by_hand = f"{heading}, or save the following by hand, still packed, and run again:"
        return listing(by_hand, files, _FILES_LISTED) if files else f"{heading}."
    if isinstance(error, ImportError):
        remedy = "Install the package that it needs with pip."
    else:
        remedy = (
            f"Check that --data_dir={builder.data_dir_root} is a writable folder with free space, "
            f"and any files in {manual_dir}."
        )
    return f"Cannot prepare {builder.name}: {summary(error)} {remedy}"


def _cause(error: BaseException) -> str:
    """The innermost error, such as a refused connection, without the HTTP libraries' wrapping."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return summary(error)
