"""Turns the addresses by which Label Studio knows images into files."""

import collections
import filecmp
import os
import re
import unicodedata
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.images import folder_walk
from remixmatch_tf.support import console
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.table_paths import Finder

_ROOT_VARIABLES = ("LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT", "LOCAL_FILES_DOCUMENT_ROOT")
_SITE = r"(?:[a-z][a-z0-9]*://[^/]*)"
_LOCAL_FILE = re.compile(rf"{_SITE}?[^?]*/data/local-files/?\?d=(.+)")
_UPLOAD = re.compile(rf"(?:{_SITE}[^?]*)?/?(?:data/)?upload/\d+/([0-9a-f]{{8}}-([^/]+))")
_REMOTE = re.compile(rf"{_SITE}/([^?]+).*")


def document_root() -> Path:
    """Where the addresses of local files start. Label Studio reads the same variables."""
    return Path(next(filter(None, map(os.getenv, _ROOT_VARIABLES)), os.sep)).resolve()


def find_files(export: Path, addresses: Sequence[str], image_root: Path | None) -> list[Path]:
    """The file of each address. Only a remote or local file's may be missing."""
    uploads, served, plain = {}, {}, []
    for each in dict.fromkeys(addresses):
        if (found := _UPLOAD.fullmatch(each)) and not os.path.exists(each):
            uploads[each] = _unquoted(found[1]), _unquoted(found[2])
        elif found := _LOCAL_FILE.fullmatch(each) or _REMOTE.fullmatch(each):
            served[each] = _unquoted(found[1])
        else:
            plain.append(each)
    files = dict(zip(plain, Finder(export, image_root).locate(plain), strict=True))
    if served:
        files |= zip(served, _served_files(export, [*served.values()], image_root), strict=True)
    if uploads:
        folder = image_root or export.parent
        files |= zip(uploads, _uploaded_files(export, [*uploads.values()], folder), strict=True)
    return [files[each] for each in addresses]


def _unquoted(text: str) -> str:
    return os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(text)))


def _served_files(export: Path, paths: Sequence[str], image_root: Path | None) -> list[Path]:
    near = [export.resolve().parent, Path.cwd()]
    likely = [image_root or document_root(), document_root(), *near]
    starts = dict.fromkeys([*likely, *near[0].parents, *near[1].parents])
    if not (files := Finder(export, image_root).moved(paths, list(starts))):
        raise UserError(
            f"Cannot find the images of {export}, such as {paths[0]}. Give the folder where that "
            f"path starts as --image_root, or set {_ROOT_VARIABLES[0]} to it."
        )
    return files


def _uploaded_files(export: Path, uploads: Sequence[tuple[str, str]], folder: Path) -> list[Path]:
    """An upload keeps only its name, behind a random prefix. Each is given with and without it."""
    namesakes = collections.defaultdict(list)
    for path in folder_walk.images_among(folder_walk.walk(folder)):
        namesakes[_as_uploaded(path.name)].append(path)
    matches = [
        namesakes[_as_uploaded(stored)] or namesakes[_as_uploaded(name)] for stored, name in uploads
    ]
    if lost := [name for (_, name), found in zip(uploads, matches, strict=True) if not found]:
        heading = (
            f"{export} has only the names of images that were uploaded to Label Studio. Give as "
            f"--image_root a folder that holds the originals, at any depth. {folder} lacks:"
        )
        raise UserError(console.listing(heading, lost))
    for (stored, _), (first, *others) in zip(uploads, matches, strict=True):
        if rival := next((x for x in others if not filecmp.cmp(first, x, shallow=False)), None):
            raise UserError(
                f"The upload {stored} in {export} could be {first} or {rival}. Give as "
                "--image_root Label Studio's folder media/upload, where names are unique."
            )
    return [found[0] for found in matches]


def _as_uploaded(name: str) -> str:
    """Label Studio turns a name's spaces into underscores, and drops most punctuation."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFD", name).strip().replace(" ", "_"))
