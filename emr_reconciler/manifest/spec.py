"""The documents that users write. `spec` is the RunJobFlow request, plus `lifecycle` and `extends`."""

import re
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import AfterValidator, Field

from emr_reconciler.manifest.base import (
    ON,
    SWITCHABLE,
    AnyCase,
    Count,
    Duration,
    Filled,
    Model,
    Off,
    OneOrMany,
    Short,
    Text,
)
from emr_reconciler.manifest.instances import Configuration, Instances, Role
from emr_reconciler.manifest.scaling import AutoTerminationPolicy, ManagedScalingPolicy
from emr_reconciler.manifest.schedule import check_cron, check_time_zone
from emr_reconciler.manifest.step_types import (
    Args,
    Command,
    HadoopJarStep,
    Hive,
    MrJob,
    Pig,
    Resize,
    S3DistCp,
    Script,
    Spark,
    StepType,
    Streaming,
)

API_VERSION = "emr-reconciler/v1"
DEFAULT_ROLES = {"serviceRole": "EMR_DefaultRole", "jobFlowRole": "EMR_EC2_DefaultRole"}  # by convention only
IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")

Cron: TypeAlias = Annotated[str, Field(max_length=1024), AfterValidator(check_cron)]
TimeZone: TypeAlias = Annotated[Short, AfterValidator(check_time_zone)]
Retries: TypeAlias = Annotated[int, Field(ge=0, le=100)]
ActionOnFailure: TypeAlias = Annotated[
    Literal["TERMINATE_JOB_FLOW", "TERMINATE_CLUSTER", "CANCEL_AND_WAIT", "CONTINUE"], AnyCase
]


class S3Monitoring(Model):
    log_uri: Text | None = None
    encryption_key_arn: Text | None = None


class StepMonitoring(Model):
    s3_monitoring_configuration: S3Monitoring | None = None


class DeclaredStep(Model):
    name: Filled = Field(description="Unique in its manifest. It is the step's identity.")
    hadoop_jar_step: HadoopJarStep | None = None
    command: Args = ()
    script: Script | None = None
    spark: Spark | None = None
    hive: Hive | None = None
    pig: Pig | None = None
    streaming: Streaming | None = None
    mrjob: MrJob | None = None
    s3_dist_cp: S3DistCp | None = None
    resize: Resize | None = None
    action_on_failure: ActionOnFailure | None = None
    run: Annotated[Literal["once", "perCluster"], AnyCase] = Field(
        "once", description="perCluster repeats the step on each new cluster, for set-up."
    )
    run_id: Filled | None = Field(None, description="A new value runs the step again.")
    retries: Retries = Field(0, description="Further attempts after a failure.")
    timeout: Duration | None = Field(None, description="The step is cancelled once it has run this long.")
    schedule: Cron | None = Field(None, description="Five cron fields. Each slot runs once.")
    time_zone: TimeZone | None = Field(None, description="By default lifecycle.timeZone, or else UTC.")
    on_unknown: Annotated[Literal["hold", "retry"], AnyCase] = Field(
        "hold", description="What to do when nothing shows whether the step ran."
    )
    step_monitoring_configuration: StepMonitoring | None = None

    def bodies(self) -> dict[str, StepType | Resize]:
        """The step types that are set, by field. A valid step has exactly one."""
        found = {field: value for field, value in vars(self).items() if isinstance(value, StepType | Resize)}
        return found | ({"command": Command.model_construct(argv=self.command)} if self.command else {})

    @property
    def body(self) -> StepType | Resize:
        return next(iter(self.bodies().values()))


def step_types() -> dict[str, type[StepType] | type[Resize]]:
    """By the key that declares each. `command` is a list, and so not among them."""
    return {
        str(info.validation_alias): kind
        for info in DeclaredStep.model_fields.values()
        for kind in get_args(info.annotation)
        if isinstance(kind, type) and issubclass(kind, StepType | Resize)
    }


class BootstrapAction(Model):
    name: Short | None = None
    script_bootstrap_action: Script | None = None
    commands: OneOrMany = Field((), description="Lines for bash, which stops at the first that fails.")
    configure_hadoop: OneOrMany = Field((), description="Options with values, as in `-m mapred.map.tasks=101`.")


class Application(Model):
    name: str
    version: str | None = None
    args: tuple[str, ...] = ()
    additional_info: dict[str, str] | None = None


class SupportedProduct(Model):
    name: Short
    args: Args = ()


class KerberosAttributes(Model):
    realm: Short
    kdc_admin_password: Short
    cross_realm_trust_principal_password: Short | None = None
    ad_domain_join_user: Short | None = None
    ad_domain_join_password: Short | None = None


class PlacementGroup(Model):
    instance_role: Role
    placement_strategy: Annotated[Literal["SPREAD", "PARTITION", "CLUSTER", "NONE"], AnyCase] | None = None


class CloudWatchLogs(Model):
    enabled: bool
    log_group_name: Text | None = None
    log_stream_name_prefix: Text | None = None
    encryption_key_arn: Text | None = None
    log_types: dict[str, tuple[Text, ...]] | None = None


class S3Logging(Model):
    log_type_upload_policy: (
        dict[str, Annotated[Literal["emr-managed", "on-customer-s3only", "disabled"], AnyCase]] | None
    ) = None


class Monitoring(Model):
    cloud_watch_log_configuration: CloudWatchLogs | None = None
    s3_logging_configuration: S3Logging | None = None


class Lifecycle(Model):
    state: Annotated[Literal["present", "absent"], AnyCase] = Field(
        "present", description="absent terminates the cluster once its steps have ended."
    )
    suspend: bool = Field(False, description="Watch the cluster, but change nothing.")
    replace: Annotated[Literal["never", "recreate"], AnyCase] = Field(
        "never", description="recreate replaces the cluster when an immutable field changes."
    )
    run_id: Filled | None = Field(None, description="A new value runs a transient job again.")
    schedule: Cron | None = Field(None, description="Five cron fields. A transient job runs once in each slot.")
    time_zone: TimeZone = Field("UTC", description="For schedules and `slot` values, as in Europe/Paris.")
    retries: Retries = Field(0, description="Further attempts at a whole transient job.")
    adopt: Annotated[str, Field(pattern=r"^j-[0-9A-Z]{1,64}$")] | None = Field(
        None, description="The id of a live cluster to take over."
    )
    ignore: OneOrMany = Field((), description="Paths of fields that are sent at launch and never compared.")
    drain_timeout: Duration | None = Field(
        None, description="How long a termination waits for steps. By default, until they end."
    )


class Spec(Model):
    extends: OneOrMany = Field((), description="Templates to start from. Later ones win.")
    lifecycle: Lifecycle = Lifecycle.model_construct()
    name: Filled | None = Field(None, description="The name in EMR. By default metadata.name.")
    release_label: Short | None = None
    ami_version: Short | None = None
    os_release_label: Short | None = None
    applications: Annotated[tuple[Application, ...], Field(max_length=100)] = ()
    supported_products: tuple[Short, ...] = ()
    new_supported_products: tuple[SupportedProduct, ...] = ()
    log_uri: Text | None = None
    log_encryption_kms_key_id: Text | None = None
    debugging: bool = Field(False, description="Runs EMR's debugging set-up first. Needs logUri.")
    service_role: Text | None = Field(None, description="EMR needs it. Often EMR_DefaultRole.")
    job_flow_role: Text | None = Field(None, description="EMR needs it. Often EMR_EC2_DefaultRole.")
    auto_scaling_role: Text | None = None
    step_execution_role_arn: Annotated[str, Field(min_length=20, max_length=2048)] | None = None
    security_configuration: Text | None = None
    kerberos_attributes: KerberosAttributes | None = None
    tags: dict[str, str] | None = None
    visible_to_all_users: bool | None = None
    custom_ami_id: Short | None = None
    repo_upgrade_on_boot: Annotated[Literal["SECURITY", "NONE"], AnyCase] | None = None
    ebs_root_volume_size: Count | None = None
    ebs_root_volume_iops: Count | None = None
    ebs_root_volume_throughput: Count | None = None
    scale_down_behavior: (
        Annotated[Literal["TERMINATE_AT_INSTANCE_HOUR", "TERMINATE_AT_TASK_COMPLETION"], AnyCase] | None
    ) = None
    step_concurrency_level: Annotated[int, Field(ge=1, le=256)] | None = None
    extended_support: bool | None = None
    session_enabled: bool | None = None
    additional_info: Text | None = None
    monitoring_configuration: Monitoring | None = None
    placement_group_configs: tuple[PlacementGroup, ...] = ()
    managed_scaling_policy: Annotated[Annotated[ManagedScalingPolicy, ON] | Off, SWITCHABLE] | None = None
    auto_termination_policy: Annotated[Annotated[AutoTerminationPolicy, ON] | Off, SWITCHABLE] | None = None
    instances: Instances
    configurations: tuple[Configuration, ...] = ()
    bootstrap_actions: Annotated[tuple[BootstrapAction, ...], Field(max_length=16)] = ()
    steps: tuple[DeclaredStep, ...] = ()


class Metadata(Model):
    name: Filled
    id: Filled | None = Field(None, description="The identity, by default the name. To rename, pin the old one.")


class Document(Model):
    api_version: Literal["emr-reconciler/v1"]
    kind: Annotated[Literal["JobFlow", "Template"], AnyCase]
    metadata: Metadata
    vars: dict[str, str] | None = Field(None, description="Values for `${{ vars.name }}`.")
    spec: Spec
