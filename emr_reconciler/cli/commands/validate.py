"""The commands that need no AWS: validate, render and schema."""

import json
import sys
from typing import Annotated

import typer

from emr_reconciler.cli.manifests import NO_MANIFESTS, load, load_one, problem_lines
from emr_reconciler.cli.options import MaxInstances, Ref, SourceArgument, Staging, SubPath, option
from emr_reconciler.errors import UserError
from emr_reconciler.manifest.json_schema import manifest_schema
from emr_reconciler.placeholders import fill
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.text import counted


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
        raise UserError(NO_MANIFESTS)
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
    print(json.dumps(manifest_schema(), indent=1))


def _configured_region() -> str:
    import emr_reconciler.safe_crt  # noqa: F401

    # isort: split
    import botocore.exceptions
    import botocore.session

    try:
        region = botocore.session.get_session().get_config_variable("region")
    except botocore.exceptions.BotoCoreError as error:
        raise UserError(f"cannot read the AWS configuration: {error}") from None
    if not region:
        raise UserError("a step uses one of EMR's regional jars; pass --region, or set AWS_DEFAULT_REGION")
    return str(region)
