"""Opens the ledger that the command line names."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from emr_reconciler.errors import UserError
from emr_reconciler.ledger.ledger import Ledger
from emr_reconciler.ledger.sqlite import SqliteStore
from emr_reconciler.ledger.store import Store
from emr_reconciler.state.record import Record

if TYPE_CHECKING:
    from emr_reconciler.aws.session import Aws


def open_store(state: str | None, owner: str, aws: "Aws | None" = None) -> Store:
    """A ledger file that is named outright needs no AWS."""
    if state and not state.startswith("s3://"):
        return SqliteStore(Path(state).expanduser())
    import platformdirs

    from emr_reconciler.aws.session import Aws
    from emr_reconciler.ledger.s3 import S3Store

    aws = aws or Aws()
    if state:
        return S3Store(aws, state, aws.clock)
    return SqliteStore(platformdirs.user_state_path("emr-reconciler") / f"{aws.account}-{aws.region}-{owner}.db")


@contextmanager
def existing_ledger(state: str | None, owner: str) -> Iterator[Ledger]:
    """For the commands that have no source. They take no lock."""
    with closing(open_store(state, owner)) as store:
        ledger = Ledger(store)
        ledger.refresh()
        if ledger.head is None:
            raise UserError(
                f"there is no ledger at {store.location}; run `reconcile` first, or pass its --state and --owner"
            )
        yield ledger


def records_for_masking(location: str | None, owner: str, aws: "Aws") -> dict[str, Record]:
    """Without a ledger more is masked, so its absence stops nothing."""
    with closing(open_store(location, owner, aws)) as store:
        ledger = Ledger(store)
        try:
            ledger.refresh()
        except UserError as error:
            print(f"note: {error}", file=sys.stderr)
    return ledger.records
