"""A command whose every option may also come from a STREAMNB_* variable or a TOML file.

A flag outranks a variable, which outranks the file.
"""

import tomllib
from pathlib import Path
from typing import Any

import click

from ..errors import UsageError, nearest
from . import log_lines


class Command(click.Command):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings["auto_envvar_prefix"] = "STREAMNB"
        self.params += [
            click.Option(
                ["--config"],
                type=click.Path(exists=True, dir_okay=False),
                is_eager=True,
                callback=_read,
                help="A TOML file of options, shared by all commands.",
            ),
            click.Option(
                ["--log-format"],
                type=click.Choice(["text", "json"]),
                expose_value=False,
                callback=lambda _context, _option, style: log_lines.start(style),
                help="[default: text]",
            ),
        ]


def _read(context: click.Context, _option: object, path: str | None) -> str | None:
    if path is None:
        return None
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: {error}") from None
    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {
        flag[2:]: option
        for command in (*commands, context.command)
        for option in command.params
        for flag in option.opts
        if flag.startswith("--") and flag != "--config"
    }
    context.default_map = {}
    for key, value in table.items():
        if (option := known.get(key.replace("_", "-"))) is None:
            raise UsageError(f"{path}: unknown key {key!r}{nearest(key, known)}")
        if option in context.command.params:
            context.default_map[option.name] = _as_flags(value, option, f"{path}: {key}")
    return path


def _as_flags(value: object, option: click.Parameter, place: str) -> object:
    """The text that the same value would have on the command line."""
    if isinstance(value, dict) and option.name in ("limit", "property"):
        return _pairs(value, "")
    values = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in values):
        raise UsageError(f"{place} takes a value or a list of values")
    if option.multiple:
        return list(map(_text, values))
    # A flag that takes a list, such as -b, takes it with commas.
    if len(values) != 1 and not (option.metavar or "").endswith(",..."):
        raise UsageError(f"{place} takes one value")
    return ",".join(map(_text, values))


def _pairs(table: dict[str, Any], prefix: str) -> list[str]:
    """TOML reads a dotted key as nested tables."""
    return [
        pair
        for key, value in table.items()
        for pair in (
            _pairs(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [f"{prefix}{key}={_text(value)}"]
        )
    ]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
