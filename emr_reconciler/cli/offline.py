"""The commands that need no AWS: validate, render and schema."""

import gc
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emr_reconciler.cli.exits import Exit
from emr_reconciler.cli.options import MaxInstances, Ref, SourceArgument, Staging, SubPath, option
from emr_reconciler.cli.progress import spinner
from emr_reconciler.model.problems import UserError
from emr_reconciler.model.wording import counted

if TYPE_CHECKING:
    from emr_reconciler.model.manifest import Manifest
    from emr_reconciler.sources.loading import Snapshot

_NO_MANIFESTS = "the source holds no JobFlow manifests (.yaml, .yml or .json); check the path"
_QUICK_BYTES = 1 << 20  # of manifests; for less, starting a spinner takes a good part of the wait


def validate(source: SourceArgument, ref: Ref = None, path: SubPath = None, max_instances: MaxInstances = None) -> None:
    """Check every manifest, and report all errors as file:line:column. Needs no AWS.

    \b
    Example:
      emr-reconciler validate manifests/
    """
    snapshot = load(source, ref, path, max_instances)
    count = len(snapshot.manifests)
    for line in problem_lines(source, snapshot):
        print(line)
    if snapshot.problems:
        print(f"{counted(len(snapshot.problems), 'error')}; {count} valid", file=sys.stderr)
        raise typer.Exit(Exit.ERROR)
    if not count:
        raise UserError(_NO_MANIFESTS)
    print(f"{count} job flow{'s are' if count > 1 else ' is'} valid")


def render(
    source: SourceArgument,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Needed if the source has several job flows.")
    ] = None,
    ref: Ref = None,
    path: SubPath = None,
    staging: Staging = None,
    region: Annotated[
        str | None, option("--region", "For EMR's own jars. Default: the AWS configuration's.", metavar="REGION")
    ] = None,
) -> None:
    """Print a job flow's RunJobFlow request as JSON, steps included. Needs no AWS.

    Passwords are masked. Secrets and slots, which are filled in at send time, stay as they are written.

    \b
    Example:
      emr-reconciler render manifests/ --name warehouse
    """
    from emr_reconciler.model.placeholders import fill

    manifest = load_one(source, ref, path, name)

    def lookup(placeholder: str) -> str | None:
        if placeholder == "region":
            return region or _configured_region()
        return (staging or "s3://STAGING").rstrip("/") if placeholder == "staging" else None

    print(json.dumps(fill(manifest.redactor.data(manifest.whole_request()), lookup), indent=2, ensure_ascii=False))


def schema() -> None:
    """Print the manifests' JSON Schema, for completion in editors.

    \b
    Example:
      emr-reconciler schema > manifests/.schema.json
    """
    from emr_reconciler.model.schema import manifest_schema

    print(json.dumps(manifest_schema(), indent=1))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """What loading makes lives until the command exits, so searching it for garbage only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@_collector_paused()
def load(source: str, ref: str | None, path: str | None, max_instances: int | None = None) -> "Snapshot":
    from emr_reconciler.sources.directory import DirectorySource
    from emr_reconciler.sources.loading import Loader
    from emr_reconciler.sources.opening import open_source

    opened = open_source(source, ref=ref, path=path)
    with nullcontext() if isinstance(opened, DirectorySource) else spinner(lambda: f"Fetching {opened.label}"):
        tree = opened.fetch()
    quick = sum(map(len, tree.files.values())) < _QUICK_BYTES
    with nullcontext() if quick else spinner(lambda: f"Checking {len(tree.files):,} files"):
        return Loader(max_instances).load(tree)


def load_one(source: str, ref: str | None, path: str | None, name: str | None) -> "Manifest":
    snapshot = load(source, ref, path)
    try:
        if name is None and not snapshot.manifests:
            raise UserError("mend the errors above" if snapshot.problems else _NO_MANIFESTS)
        if name is None and (len(snapshot.manifests) > 1 or snapshot.problems):
            names = [*snapshot.manifests][:20] + ["..."] * (len(snapshot.manifests) > 20)
            raise UserError(f"pass --name; the valid job flows are: {', '.join(names)}")
        return snapshot.named(name or next(iter(snapshot.manifests)))
    except UserError:
        for line in problem_lines(source, snapshot):
            print(line, file=sys.stderr)
        raise


def problem_lines(source: str, snapshot: "Snapshot") -> list[str]:
    """With paths that an editor can open from here, if the source is on this disk."""
    given = Path(source)
    folder = given if os.path.isdir(given) else given.parent if os.path.isfile(given) else Path()  # noqa: PTH112, PTH113
    return [f"{folder / problem.file}{str(problem).removeprefix(problem.file)}" for problem in snapshot.problems]


def _configured_region() -> str:
    import botocore.exceptions
    import botocore.session

    try:
        region = botocore.session.get_session().get_config_variable("region")
    except botocore.exceptions.BotoCoreError as error:
        raise UserError(f"cannot read the AWS configuration: {error}") from None
    if not region:
        raise UserError("a step uses one of EMR's regional jars; pass --region, or set AWS_DEFAULT_REGION")
    return str(region)
