"""The `import` command."""

import io
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress_bar import ProgressBar

from emr_reconciler.cli.ledgers import records_for_masking
from emr_reconciler.cli.options import Owner, QuotaScale, State
from emr_reconciler.cli.progress import spinner
from emr_reconciler.clock import SystemClock
from emr_reconciler.errors import UserError
from emr_reconciler.importers import from_mrjob, from_request, input_file, mrjob_options
from emr_reconciler.importers.to_manifest import Imported, convert
from emr_reconciler.manifest.spec import IDENTIFIER
from emr_reconciler.reports.exit_codes import Exit
from emr_reconciler.state.record import Record

if TYPE_CHECKING:
    from emr_reconciler.aws.session import Aws
    from emr_reconciler.importers.secret_references import References


def import_(
    what: Annotated[
        str | None, typer.Argument(metavar="WHAT", help="A cluster id, a RunJobFlow file or an mrjob.conf.")
    ] = None,
    select: Annotated[
        str | None, typer.Option("--select", metavar="KEY", help="Which request, if the file has several.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The manifest's name. Default: the cluster's.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every live cluster in the region. Needs --out.")] = False,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="The folder for --all. Nothing is overwritten.")
    ] = None,
    state: State = None,
    owner: Owner = "default",
    quota_scale: QuotaScale = 1.0,
) -> None:
    """Print a manifest for a cluster, a RunJobFlow request (JSON or YAML) or an mrjob.conf. Changes nothing in AWS.

    What was left out is listed on standard error. Exits 3 if the manifest needs filling in before it validates.

    For a cluster that emr-reconciler launched, the ledger says which values to print as ${{ secrets.ID }}. Without
    --state it is found by the cluster's owner tag, or by --owner if the cluster was released.

    \b
    Examples:
      emr-reconciler import j-2AXXXXXXGAPLF > manifests/warehouse.yaml
      emr-reconciler import launcher.yaml --select us-east-1
      emr-reconciler import --all --out manifests/
    """
    if every and out and not (what or select or name):
        raise typer.Exit(_import_region(out, state, owner, quota_scale))
    if every or out or not what:
        raise typer.BadParameter("give either WHAT, or --all --out DIR and nothing else")
    if name and not IDENTIFIER.fullmatch(name):
        raise typer.BadParameter("--name takes ASCII letters, digits, `.`, `_` and `-`")
    is_cluster = re.fullmatch(r"(?:arn:[\w:-]+:cluster/)?(j-[0-9A-Z]+)", what)
    if is_cluster and select:
        raise typer.BadParameter("--select is for a file with several requests")
    with spinner(lambda: f"Reading {what}"):
        if is_cluster:
            imported = _cluster(is_cluster[1], name, state, owner, quota_scale)
        else:
            imported = _file(Path(what), select, name)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a manifest is UTF-8, whatever the locale
    print(imported.text, end="")
    _tell(imported)
    raise typer.Exit(Exit.of(error=False, needs_a_person=bool(imported.to_do)))


def _cluster(cluster_id: str, name: str | None, state: str | None, owner: str, quota_scale: float) -> Imported:
    from emr_reconciler.aws.emr import Emr
    from emr_reconciler.aws.session import Aws
    from emr_reconciler.importers import from_cluster

    aws = Aws()
    emr = Emr(aws, SystemClock(), quota_scale)
    [seen] = emr.scheduler.gather([from_cluster.observe(emr, cluster_id)])
    return convert(from_cluster.original_of(seen, _references(aws, state, owner)), aws.region, name)


def _references(aws: "Aws", state: str | None, owner: str) -> "References":
    from emr_reconciler.aws.secrets import Secrets
    from emr_reconciler.importers.secret_references import References

    @cache
    def records(tagged_owner: str | None) -> dict[str, Record]:
        # Anyone can write a tag, and this one becomes part of a file's name.
        usable = tagged_owner and re.fullmatch(r"[\w.-]{1,64}", tagged_owner)
        return records_for_masking(state, usable[0] if usable else owner, aws)

    return References(Secrets(aws), records)


def _file(file: Path, select: str | None, name: str | None) -> Imported:
    documents = input_file.read_documents(file)
    region = None
    if mrjob_options.is_conf(documents):
        if select:
            raise typer.BadParameter("--select is for a file with several requests")
        return convert(from_mrjob.original_of(file, documents[0]), region, name)
    original = from_request.original_of(file, documents, select)
    if ".elasticmapreduce/" in str(original.request):
        from emr_reconciler.aws.session import Aws

        with suppress(UserError):  # without a region, steps that use a regional jar stay as they are
            region = Aws().region
    return convert(original, region, name)


def _import_region(folder: Path, state: str | None, owner: str, quota_scale: float) -> Exit:
    from emr_reconciler.aws.emr import Emr
    from emr_reconciler.aws.session import Aws
    from emr_reconciler.importers.from_region import RegionImport

    aws = Aws()
    written = dict[Path, Imported]()
    emr = Emr(aws, SystemClock(), quota_scale)
    job = RegionImport(emr, _references(aws, state, owner), aws.region, folder, written.__setitem__)
    try:
        with spinner(
            lambda: f"At the pace of EMR's quota: {job.done} of {job.total} clusters",
            lambda: ProgressBar(job.total or None, job.done, width=50),
        ):
            job.run()
    finally:
        for path, imported in sorted(written.items()):
            print(path)
            _tell(imported, f"{path}: ")
    for line in [*job.in_the_way, *(f"error: {error}" for error in job.errors)]:
        print(line, file=sys.stderr)
    live = job.total + len(job.present)
    present = f"; {len(job.present)} already there" if job.present else ""
    print(f"wrote {len(written)} of {live} live clusters in {aws.region}{present}", file=sys.stderr)
    return Exit.of(bool(job.errors), bool(job.in_the_way) or any(each.to_do for each in written.values()))


def _tell(imported: Imported, prefix: str = "") -> None:
    for kind, lines in (("note", imported.notes), ("to do", imported.to_do)):
        for line in lines:
            print(f"{prefix}{kind}: {line}", file=sys.stderr)
