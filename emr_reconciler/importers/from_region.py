"""Imports every live cluster into a folder, one file each, and overwrites nothing."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import Unavailable
from emr_reconciler.aws.scheduler import Task
from emr_reconciler.emr.ownership import Ownership
from emr_reconciler.emr.states import ACTIVE_STATES
from emr_reconciler.errors import UserError
from emr_reconciler.importers import from_cluster
from emr_reconciler.importers.secret_references import References
from emr_reconciler.importers.to_manifest import Imported, convert, identifier

_ADOPTED = re.compile(rb"\badopt\W+(j-[0-9A-Z]+)")


@dataclass
class RegionImport:
    emr: Emr
    references: References
    region: str
    folder: Path
    on_written: Callable[[Path, Imported], None]
    total: int = 0
    done: int = 0
    present: list[str] = field(default_factory=list)  # held by a job flow, or adopted by a manifest in the folder
    in_the_way: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def run(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            files = (file for file in self.folder.rglob("*") if file.suffix in (".yaml", ".yml") and file.is_file())
            adopted = {id.decode() for file in files for id in _ADOPTED.findall(file.read_bytes())}
            [live] = self.emr.scheduler.gather([self.emr.clusters(ACTIVE_STATES)])
            # Some file systems ignore case.
            names = Counter(identifier(cluster.name).lower() for cluster in live)
            self.present = [cluster.id for cluster in live if cluster.id in adopted]
            self.total = len(live) - len(self.present)
            self.emr.scheduler.gather(
                self._import(cluster.id, names[identifier(cluster.name).lower()] > 1)
                for cluster in live
                if cluster.id not in adopted
            )
        except OSError as error:
            raise UserError(f"cannot use {error.filename} ({error.strerror}); choose another --out") from None

    def _import(self, cluster_id: str, has_namesake: bool) -> Task[None]:
        try:
            seen = yield from from_cluster.observe(self.emr, cluster_id)
            if seen.cluster and Ownership.read(seen.cluster.tags):  # it has a manifest somewhere
                self.present.append(cluster_id)
                self.total -= 1
                return
            original = from_cluster.original_of(seen, self.references)
            imported = convert(original, self.region)
            if has_namesake:
                imported = convert(original, self.region, f"{imported.name}-{cluster_id}")
            path = self.folder / f"{imported.name}.yaml"
            with path.open("x", encoding="utf-8") as file:
                file.write(imported.text)
        except FileExistsError as error:
            self.in_the_way.append(f"{error.filename} exists, so {cluster_id} was not written; import it by its id")
        except Unavailable:
            raise
        except UserError as error:
            self.errors.append(f"{cluster_id}: {error}")
        else:
            self.on_written(path, imported)
        self.done += 1
