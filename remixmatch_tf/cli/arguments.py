"""Turns the command line's words, flagfiles and presets into typed values."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from remixmatch_tf.runs import migrate
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.places import PATH_FLAGS, RUN
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.support.meant_flags import meant_flags
from remixmatch_tf.support.settings import Assignment, Flag, Spec

_PARSERS: dict[type, tuple[Any, str]] = {
    bool: (absl_flags.BooleanParser(), "true or false"),
    int: (absl_flags.IntegerParser(), "a whole number"),
    float: (absl_flags.FloatParser(), "a number"),
    str: (absl_flags.ArgumentParser(), "text"),
}
_INCLUDING = {name: Flag(name, str, "", Spec()) for name in ("flagfile", "preset")}
_LARGEST_FLAGFILE = 2**20
_DEEPEST_NESTING = 100


@dataclasses.dataclass(frozen=True)
class Argument:
    """One flag as it was written: `--name=text`, `--name text` or `--name`.

    A word that follows no flag is an argument with an empty name.
    """

    name: str
    text: str | None
    source: Path | None = None
    """The flagfile that held it."""

    @property
    def place(self) -> str:
        return f" (in {self.source})" if self.source else ""


def presets() -> dict[str, Path]:
    """The shipped flagfiles by name.

    They lie inside the package once it is installed, and beside it in a checkout.
    """
    package = Path(__file__).parent.parent
    folder = package / "flags" if (package / "flags").is_dir() else package.parent / "flags"
    paths = sorted(folder.rglob("*.cfg"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def expand(words: Sequence[str], within: tuple[Path, ...] = ()) -> list[Argument]:
    """Replaces each --flagfile and --preset by the flags that it holds.

    absl can do this too, but it forgets which file each flag came from.
    """
    expanded = []
    for argument in _paired(words, within[-1] if within else None):
        if argument.name not in _INCLUDING:
            expanded.append(argument)
            continue
        path = _locate(argument)
        lines = _lines(path)
        if os.path.realpath(path) in map(os.path.realpath, within):
            raise UserError(f"{path} includes itself{argument.place}. Remove that line.")
        if len(within) == _DEEPEST_NESTING:
            raise UserError(f"{path} lies {len(within)} flagfiles deep. Merge some of them.")
        expanded += _with_paths_located(expand(lines, (*within, path)), path)
    return expanded


def _with_paths_located(arguments: list[Argument], flagfile: Path) -> list[Argument]:
    """A run's flagfile gives paths from the run's folder, which may have moved since."""
    run = RunFolder(Path(os.path.realpath(flagfile)).parent)
    own = [each for each in arguments if each.source == flagfile]
    if not run.is_run:
        paths = (each for each in own if each.name in PATH_FLAGS)
        if lost := next((each for each in paths if (each.text or "").startswith(RUN)), None):
            raise UserError(
                f"--{lost.name}={lost.text}{lost.place} starts at a run's folder, and this file is "
                "not in one. Give the run's own flags.cfg, followed by the flags that you change."
            )
        return arguments
    now = run.located(migrate.flagfile_values({each.name: each.text for each in own}))
    return [
        dataclasses.replace(each, text=now[each.name]) if each in own else each
        for each in arguments
    ]


def parse(arguments: Sequence[Argument], flags: Mapping[str, Flag]) -> list[Assignment]:
    """Gives each argument its flag's type, keeping their order. Settings check the ranges later."""
    assignments, preset_names = [], presets().keys()
    for argument in arguments:
        name, text = argument.name, argument.text
        if not name:
            raise UserError(f"{text}{argument.place} is not a flag. Write flags as --name=value.")
        if name not in flags and name[2:] in flags and name.startswith("no") and text is None:
            name, text = name[2:], "false" if flags[name[2:]].kind is bool else None
        if name not in flags:
            hint = meant_flags(name, {**_INCLUDING, **flags}) or " See --help."
            raise UserError(f"There is no flag --{name}{argument.place}.{hint}")
        if not flags[name].is_typable:
            raise UserError(f"--{name} is no number, text or switch. Set it in its class instead.")
        if text is None and flags[name].kind is not bool:
            raise UserError(f"--{name}{argument.place} needs a value. Write --{name}=VALUE.")
        parser, described = _PARSERS[flags[name].kind]
        try:
            value = parser.parse("true" if text is None else text)
        except ValueError:
            raise UserError(f"--{name}={text}{argument.place}: must be {described}.") from None
        is_from_preset = argument.source is not None and argument.source.stem in preset_names
        assignments.append(Assignment(name, value, argument.source, is_from_preset))
    return assignments


def wants_help(arguments: Sequence[Argument]) -> bool:
    return any(each.name in ("h", "help", "helpfull", "helpshort") for each in arguments)


def _paired(words: Sequence[str], source: Path | None) -> Iterator[Argument]:
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        if not _is_flag(word):
            yield Argument("", word, source)
            continue
        name, equals, text = word.lstrip("-").partition("=")
        if not equals and pending and not _is_flag(pending[-1]):
            yield Argument(name, pending.pop(), source)
        else:
            yield Argument(name, text if equals else None, source)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def _locate(argument: Argument) -> Path:
    """The file that a --flagfile or --preset names. Paths in a flagfile start at its folder."""
    if not argument.text:
        raise UserError(f"--{argument.name} needs a value. Write --{argument.name}=VALUE.")
    if argument.name == "flagfile":
        base = argument.source.parent if argument.source else Path()
        return base / os.path.expanduser(argument.text)
    known = presets()
    if argument.text not in known:
        folder = argument.text.removesuffix("/") + "/"
        if inside := [name.removeprefix(folder) for name in known if name.startswith(folder)]:
            raise UserError(
                f"Give --preset={folder}NAME, where NAME is one of {', '.join(inside)}."
            )
        hint = did_you_mean(argument.text, known) or " `remixmatch train --help` lists them."
        raise UserError(f"--preset={argument.text}{argument.place}: no such preset.{hint}")
    return known[argument.text]


def _lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FLAGFILE + 1)
    except OSError as error:
        raise UserError(f"--flagfile={path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"--flagfile={path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise UserError(f"--flagfile={str(path)!r} is not a path. Correct it.") from error
    if len(text) > _LARGEST_FLAGFILE:
        raise UserError(f"--flagfile={path} is over 1 MiB. Give a file with one flag a line.")
    lines = [line.strip() for line in text.splitlines()]
    return [line for line in lines if line and not line.startswith(("#", "//"))]
