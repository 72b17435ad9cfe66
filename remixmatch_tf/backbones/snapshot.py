"""Finds a backbone's files: in its folder, or in one snapshot of Hugging Face's cache.

The hub is asked only for files that the cache lacks.
"""

from pathlib import Path

from remixmatch_tf.support.console import say
from remixmatch_tf.support.errors import UserError

HUB = "hf://"

_WEIGHTS = (".safetensors", ".h5")
FROM_SCRATCH = "To train from scratch instead, give --preset=quickstart --image_size=32."
NEEDS_EXTRA = (
    f'--backbone needs keras-hub. In a checkout, run pip install ".[pretrained]". {FROM_SCRATCH}'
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
    for fetch in (huggingface_hub.try_to_load_from_cache, _download):
        for name in names:
            try:
                if isinstance(found := fetch(repository, name, revision=revision or None), str):
                    return Path(found)
            except RemoteEntryNotFoundError:
                pass
            except Exception as error:  # the hub passes on whatever its HTTP library raises
                raise _explained(source, error) from error
    return None


def _download(repository: str, name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    if name.endswith(_WEIGHTS):
        size = hf_hub_download(repository, name, revision=revision, dry_run=True).file_size
        say(f"Downloading {size / 1e6:,.0f} MB of {repository} from Hugging Face, once.")
    return hf_hub_download(repository, name, revision=revision)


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
        f"--backbone=FOLDER. {FROM_SCRATCH}"
    )
