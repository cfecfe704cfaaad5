"""Bootstrap actions as EMR takes them. `configureHadoop` becomes configurations on a release label."""

import re

from emr_reconciler.aliases import Json
from emr_reconciler.manifest.spec import BootstrapAction, Spec
from emr_reconciler.placeholders import REGION

CONFIGURE_HADOOP = f"s3://{REGION}.elasticmapreduce/bootstrap-actions/configure-hadoop"
SHELL = "file:///bin/bash"
CLASSIFICATIONS = {
    option: f"{site}-site"
    for site in ("core", "hdfs", "mapred", "yarn")
    for option in (f"-{site[0]}", f"--{site}-key-value")
}
# A value may hold spaces and dashes, as Java options do. Only an option followed by `key=` ends it.
_NEXT_OPTION = re.compile(r"\s(?=(?:-[a-z]|--[a-z]+-key-value)\s+[\w.-]+=)")


def hadoop_options(action: BootstrapAction) -> list[str]:
    """Options and values in turn, whether written as `[-m a=1]`, `[-m, a=1]` or `-m a=1 -m b=2`."""
    parts = (part.strip() for entry in action.configure_hadoop for part in _NEXT_OPTION.split(entry))
    return [word for part in parts if part for word in (part.split(None, 1) if part[0] == "-" else [part])]


def shell_script(action: BootstrapAction) -> str:
    return "\n".join(["set -e", *action.commands])


def bootstrap_actions(spec: Spec) -> list[Json]:
    actions = []
    for action in spec.bootstrap_actions:
        if script := action.script_bootstrap_action:
            name = script.path.rpartition("/")[2][:256]
            call = script.to_api()
        elif action.commands:
            name = "Run commands"
            call = {"Path": SHELL, "Args": ["-c", shell_script(action)]}
        elif spec.ami_version:
            name = "Configure Hadoop"
            call = {"Path": CONFIGURE_HADOOP, "Args": hadoop_options(action)}
        else:
            continue
        actions.append({"Name": action.name or name, "ScriptBootstrapAction": call})
    return actions


def configurations(spec: Spec) -> list[Json]:
    merged = [configuration.to_api() for configuration in spec.configurations]
    words = [] if spec.ami_version else [w for action in spec.bootstrap_actions for w in hadoop_options(action)]
    for option, setting in zip(words[::2], words[1::2], strict=True):
        classification = CLASSIFICATIONS[option]
        entry = next((entry for entry in merged if entry["Classification"] == classification), None)
        if entry is None:
            merged.append(entry := {"Classification": classification})
        key, _, value = setting.partition("=")
        entry.setdefault("Properties", {})[key] = value
    return merged
