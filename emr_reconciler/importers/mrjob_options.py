"""The `emr` runner's options in an mrjob.conf and the files that it includes, under their newest names."""

import os
from pathlib import Path
from typing import Any

from emr_reconciler.aliases import Json
from emr_reconciler.errors import UserError
from emr_reconciler.importers.input_file import read_documents

MAX_FILES = 50
_RENAMED = {
    "ami_version": "image_version",
    "aws_availability_zone": "zone",
    "aws_region": "region",
    "aws_security_token": "aws_session_token",
    "bootstrap_cmds": "bootstrap",
    "ec2_slave_instance_type": "core_instance_type",
    "emr_api_params": "extra_cluster_params",
    "emr_applications": "applications",
    "emr_tags": "tags",
    "iam_job_flow_role": "iam_instance_profile",
    "pool_emr_job_flows": "pool_clusters",
    "s3_log_uri": "cloud_log_dir",
    "s3_scratch_uri": "cloud_tmp_dir",
    "s3_tmp_dir": "cloud_tmp_dir",
}
_APPENDED = ("applications", "bootstrap", "bootstrap_actions", "emr_configurations")
_SHAPES: dict[type, str] = {str: "a single value", list: "a list", dict: "a map"}


def is_conf(documents: list[Any]) -> bool:
    if len(documents) != 1 or not isinstance(documents[0], dict):
        return False
    return "runners" in documents[0] or list(documents[0]) == ["include"]


class Options:
    """Remembers which options were asked for, so that the rest can be named."""

    def __init__(self, file: Path, conf: Json) -> None:
        self.file = file
        self._values: Json = {}
        self._written: dict[str, str] = {}
        self._used: set[str] = set()
        self._files = {file.resolve()}
        self._add(file, conf)
        if not self._written:
            raise UserError(f"{file} has no options under runners.emr; only the emr runner describes a cluster")

    def _add(self, file: Path, conf: Json) -> None:
        includes = conf.get("include") or []
        for include in includes if isinstance(includes, list) else [includes]:
            path = (file.parent / os.path.expandvars(str(include))).resolve()
            path = Path.home() / include[2:] if str(include).startswith("~/") else path
            if path not in self._files:
                self._files.add(path)
                if len(self._files) > MAX_FILES:
                    raise UserError(f"{self.file} includes more than {MAX_FILES} files; merge some of them")
                if not (path.is_file() and is_conf(documents := read_documents(path))):
                    raise UserError(f"{file} includes {path}, which is missing or no mrjob.conf; mend `include`")
                self._add(path, documents[0])
        runners = conf.get("runners")
        emr = runners.get("emr") if isinstance(runners, dict) else None
        for written, value in emr.items() if isinstance(emr, dict) else ():
            self._set(written, value)

    def _set(self, written: str, value: Any) -> None:
        name = _RENAMED.get(written) or (written.replace("ec2_", "") if "instance" in written else written)
        earlier = self._values.get(name)
        self._written[name] = written
        if name in _APPENDED and value:
            value = (earlier or []) + (value if isinstance(value, list) else [value])
        elif isinstance(earlier, dict) and isinstance(value, dict):
            value = earlier | value
        if value:
            self._values[name] = value

    def get(self, name: str, *shapes: type) -> Any:
        self._used.add(name)
        value = self._values.get(name)
        shapes = shapes or (str,)
        if value is not None and not isinstance(value, shapes):
            raise self.error(name, f"must be {_SHAPES[shapes[0]]}")
        return value

    def texts(self, name: str) -> list[str]:
        items: list[str] = self.get(name, list) or []
        if not all(isinstance(item, str) for item in items):
            raise self.error(name, "must be a list of text; quote an item that holds `: `")
        return items

    def is_on(self, name: str) -> bool:
        value = (self.get(name) or "false").lower()
        if value not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
            raise self.error(name, "must be true or false")
        return value in ("true", "yes", "on", "1")

    def number(self, name: str) -> float | None:
        text = self.get(name)
        try:
            number = None if text is None else float(text)
        except ValueError:
            number = -1
        if number is not None and not 0 <= number < 1e9:
            raise self.error(name, "must be a number such as 2 or 0.15")
        return number

    def count(self, name: str) -> int | None:
        number = self.number(name)
        if number is not None and not number.is_integer():
            raise self.error(name, "must be a whole number")
        return None if number is None else int(number)

    def error(self, name: str, rule: str) -> UserError:
        return UserError(f"{self.file}: runners.emr.{self._written[name]} {rule}")

    def unused(self) -> dict[str, str]:
        """By name, as each was written."""
        return {name: self._written[name] for name in self._values if name not in self._used}
