"""Downloads and prepares a tensorflow-datasets set, or says which files to fetch by hand."""

import functools
import inspect
import posixpath
import urllib.parse
from pathlib import Path
from typing import Any
from unittest import mock

import filelock
import promise
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums, download_manager, downloader

from remixmatch_tf.datasets.named.tfds_builders import Builder, summary
from remixmatch_tf.support.console import shows_bars
from remixmatch_tf.support.errors import UserError

# Left alone, TFDS retries a refused connection for minutes and waits for ever on a silent one.
_TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes
_FILES_LISTED = 12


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
    missing: dict[str, Path] = {}
    tfds.display_progress_bar(shows_bars())
    try:
        manual_dir.mkdir(parents=True, exist_ok=True)
        with (
            # Runs that start together, one per seed, wait for the first to prepare the set.
            filelock.FileLock(downloads / f"{builder.name}.lock"),
            mock.patch.object(
                download_manager.DownloadManager, "_download", _fetcher(manual_dir, missing)
            ),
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
        raise UserError(_explain(error, builder, manual_dir, missing)) from error
    if not is_prepared(builder):
        raise UserError(f"{builder.data_dir} holds no prepared data. Delete it and run again.")


def _fetcher(manual_dir: Path, missing: dict[str, Path]) -> Any:
    """Stands in for TFDS's download of one file, and notes in `missing` what it cannot get."""
    download = download_manager.DownloadManager._download

    def fetch(manager: Any, resource: Any) -> promise.Promise:
        url = resource.url
        registered_name = getattr(manager._url_infos.get(url), "filename", None)
        file = manual_dir / (registered_name or posixpath.basename(urllib.parse.urlparse(url).path))
        if file.is_file():  # TFDS itself looks only for files whose names it has registered
            manager._register_or_validate_checksums(url, checksums.compute_url_info(file), file)
            return promise.Promise.resolve(tfds.core.Path(file))
        failure: Exception = ConnectionError("an earlier download failed")
        if not missing:
            try:
                return promise.Promise.resolve(download(manager, resource).get())
            except Exception as error:
                failure = error
        # Raising would stop the builder before it has named its other files.
        missing[url] = file
        return promise.Promise.reject(failure)

    return fetch


def _explain(error: Exception, builder: Builder, manual_dir: Path, missing: dict[str, Path]) -> str:
    if missing:
        lines = [f"  {url}\n    as {file}" for url, file in missing.items()]
        if len(lines) > _FILES_LISTED:
            lines[_FILES_LISTED:] = [f"  and {len(lines) - _FILES_LISTED:,} more"]
        return (
            f"Cannot download {builder.name}: {_cause(error)} "
            "Check the network, or save the following by hand and run again:\n" + "\n".join(lines)
        )
    if isinstance(error, download_manager.NonMatchingChecksumError):
        return (
            f"Cannot prepare {builder.name}: {str(error).splitlines()[0].rstrip(':')}. "
            "The file is incomplete or another one: download it again, and leave it packed."
        )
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
    if isinstance(error, download_manager.NonMatchingChecksumError):
        return "the server sent a file with the wrong checksum."
    while inner := error.__cause__ or error.__context__:
        error = inner
    return summary(error)
