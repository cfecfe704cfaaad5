"""The arguments and options that commands share. Each option is also read from EMR_RECONCILER_<FLAG>."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from emr_reconciler.times import parse_duration


def option(flag: str, help: str, **more: Any) -> Any:
    variable = "EMR_RECONCILER_" + flag.removeprefix("--").upper().replace("-", "_")
    return typer.Option(flag, help=help, envvar=variable, show_envvar=False, **more)


class NamingVariables(TyperCommand):
    """Blames a bad value on the variable that it came from, rather than on a flag that nobody typed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = {word.partition("=")[0] for word in args}
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param and error.param.envvar and typed.isdisjoint(error.param.opts):
                error.param_hint = str(error.param.envvar)
            raise


def duration(flag: str, help: str, zero: bool = False) -> Any:
    def parse(text: str) -> float:
        try:
            seconds = parse_duration(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        if not (seconds or zero):
            raise typer.BadParameter("it must be longer than 0")
        return seconds

    return option(flag, help, parser=parse, metavar="DURATION")


def _matching(pattern: str, rule: str) -> Any:
    def check(value: str | None) -> str | None:
        if value is not None and not re.fullmatch(pattern, value):
            raise typer.BadParameter(rule)
        return value

    return check


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


SourceArgument = Annotated[str, typer.Argument(metavar="SOURCE", help="A directory of manifests, or a Git URL.")]
NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The job flow's name or id.")]
Ref = Annotated[str | None, option("--ref", "Git branch, tag or commit. Default: the remote's HEAD.", metavar="REF")]
SubPath = Annotated[
    str | None, option("--path", "The folder in the Git repository that holds the manifests.", metavar="DIR")
]
Signers = Annotated[
    Path | None,
    option(
        "--verify-signatures",
        "Apply only commits signed by a key in this SSH allowed-signers file or GPG keyring.",
        metavar="FILE",
    ),
]
State = Annotated[
    str | None,
    option(
        "--state",
        "The ledger: a file, or s3://bucket/prefix. Default: in your state folder, by account, region and owner.",
        metavar="FILE|URL",
        callback=_matching(r"s3://[^/]+.*|(?![a-zA-Z0-9]+://).+", "give a file's path, or s3://bucket/prefix"),
    ),
]
Owner = Annotated[
    str,
    option(
        "--owner",
        "Names this environment in cluster tags. Other owners' clusters are never touched.",
        metavar="NAME",
        callback=_matching(
            r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "use up to 64 letters, digits, dots, dashes or underscores"
        ),
    ),
]
Prune = Annotated[bool, option("--prune", "Terminate clusters whose manifest was removed.")]
PruneAfter = Annotated[
    float | None,
    duration("--prune-after", "How long a manifest must be gone. Default: 2m for a directory, 0 for Git.", zero=True),
]
Staging = Annotated[
    str | None,
    option(
        "--staging",
        "Where job code from the source is uploaded.",
        metavar="URL",
        callback=_matching(
            r"s3://[a-z0-9][a-z0-9.-]+(/[\w!.=@+/-]*)?", "give s3://bucket/prefix, without spaces or commas"
        ),
    ),
]
MaxInstances = Annotated[
    int | None, option("--max-instances", "Refuse a manifest that could grow past this.", min=1, metavar="N")
]
QuotaScale = Annotated[
    float, option("--quota-scale", "Multiplies the EMR quotas that we assume.", min=0.01, max=10**9, metavar="X")
]
Output = Annotated[Format, option("--output", "The output format.")]
