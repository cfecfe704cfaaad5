"""Notes in the record what the source says about its manifest."""

from dataclasses import replace

from emr_reconciler.planning.context import Context, Fallback
from emr_reconciler.state.record import Declared, LastValid, Loss, Lost, Record, Rename, RenameState


def note_declaration(ctx: Context) -> Record:
    record = replace(ctx.record, sending_until=None)
    if ctx.declared is None:
        return _note_removal(ctx, record)
    record = replace(record, name=ctx.declared.name, removed_at=None)
    if not record.declared:
        if ctx.situation.head.rebuilding and not record.loss:
            record = replace(record, loss=Loss(Lost.LEDGER))
        if ctx.guard.dispute:  # until that is settled, it may be another ledger's job flow
            return record
    return replace(record, declared=_declared(ctx), rename=_rename(ctx))


def _note_removal(ctx: Context, record: Record) -> Record:
    if record.declared and ctx.guard.fallback is not Fallback.NOTHING:
        record = replace(record, declared=replace(record.declared, last_valid=None))
    if not (ctx.guard.source_trouble or record.removed_at):
        record = replace(record, removed_at=ctx.now)
    return record


def _declared(ctx: Context) -> Declared:
    manifest = ctx.manifest
    last_valid = ctx.record.last_valid
    if not last_valid or (last_valid.digest, last_valid.file) != (manifest.digest, manifest.file):
        job_files = {name: file.path for name, file in manifest.job_files.items()}
        last_valid = LastValid(manifest.digest, manifest.file, manifest.masked_document(), job_files)
    return Declared(
        revision=ctx.situation.revision,
        work_digest=manifest.work_digest,
        transient=manifest.transient,
        suspended=manifest.lifecycle.suspend,
        absent=manifest.lifecycle.state == "absent",
        drain_timeout=manifest.lifecycle.drain_timeout,
        secret_ids=tuple(sorted({*ctx.record.secret_ids, *manifest.secret_ids})),
        last_valid=last_valid,
    )


def _rename(ctx: Context) -> Rename | None:
    """An outdated manifest cannot show that a likeness is gone, so it ends no hold."""
    earlier = ctx.record.rename
    old_id = ctx.guard.renamed_from
    if earlier and earlier.state is RenameState.SETTLED:
        return earlier
    if old_id:
        return replace(earlier, old_id=old_id) if earlier else Rename(old_id)
    return earlier if ctx.guard.may_be_outdated else None
