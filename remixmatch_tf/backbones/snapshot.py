"""Finds a backbone's files: in its folder, or in one snapshot of Hugging Face's cache.

The hub is asked only for files that the cache lacks.
"""

from pathlib import Path

from remixmatch_tf.support.errors import UserError

HUB = "hf://"

_FROM_SCRATCH = "To train from scratch instead, give --preset=quickstart --image_size=32."
NEEDS_EXTRA = (
    f'--backbone needs keras-hub. In a checkout, run pip install ".[pretrained]". {_FROM_SCRATCH}'
)


def revision_of(source: str) -> str:
    """Returns the commit that `hf://OWNER/NAME[@REVISION]` stands for. A folder has none."""
    config = find(source, "config.json") if source.startswith(HUB) else None
    return config.parent.name if config else ""  # the cache names each snapshot by its commit


def at_revision(source: str, revision: str) -> str:
    return (
        f"{source.partition('@')[0]}@{revision}" if revision and source.startswith(HUB) else source
    )


def find(source: str, *names: str) -> Path | None:
    """Returns the local path of one of these files, or None if the model has none of them."""
    if not source.startswith(HUB):
        return next((path for name in names if (path := Path(source, name)).is_file()), None)
    try:
        import huggingface_hub
        from huggingface_hub.errors import RemoteEntryNotFoundError
    except ImportError as error:
        raise UserError(NEEDS_EXTRA) from error
    repository, _, revision = source.removeprefix(HUB).partition("@")
    for fetch in (huggingface_hub.try_to_load_from_cache, huggingface_hub.hf_hub_download):
        for name in names:
            try:
                if isinstance(path := fetch(repository, name, revision=revision or None), str):
                    return Path(path)
            except RemoteEntryNotFoundError:
                pass
            except Exception as error:  # the hub passes on whatever its HTTP library raises
                raise _explained(source, error) from error
    return None


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."


def _explained(source: str, error: BaseException) -> UserError:
    from huggingface_hub import errors

    page = f"https://huggingface.co/{source.removeprefix(HUB).partition('@')[0]}"
    if isinstance(error, errors.GatedRepoError):
        return UserError(
            f"--backbone={source} is gated: its publisher gives it only to accounts that accept "
            f"its terms. Ask for access at {page}, and then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return UserError(
            f"Hugging Face has no public model for --backbone={source}. Check its name. If it is "
            "private, run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(
            f"--backbone={source} names no revision of that model. After the @, give a branch, a "
            f"tag or a commit from {page}."
        )
    if error.__cause__:
        return _explained(source, error.__cause__)
    return UserError(
        f"Cannot download --backbone={source}. {type(error).__name__}: {first_line(error)} Check "
        "its name, the network and any proxy in HTTPS_PROXY, or download it elsewhere and give "
        f"--backbone=FOLDER. {_FROM_SCRATCH}"
    )
