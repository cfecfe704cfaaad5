"""What each of AWS's error replies is taken to mean."""

from datetime import datetime

import pytest
from botocore.exceptions import ClientError, LoginRefreshRequired
from botocore.stub import Stubber

from emr_reconciler.aws.emr import Emr
from emr_reconciler.aws.errors import AwsError, Denied, Invalid, NoCredentials, Refusal, Unavailable, translate
from emr_reconciler.aws.secrets import Secrets
from emr_reconciler.aws.session import Aws
from emr_reconciler.aws.staging import Staging
from emr_reconciler.emr.observed import Observed, Part
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.simulator import ManualClock
from tests.support.world import quick_session


@pytest.fixture
def aws(moto_url):
    return Aws(quick_session(), moto_url)


@pytest.mark.parametrize(
    ("operation", "code", "message", "kind", "advice"),
    [
        ("RunJobFlow", "ValidationError", "Bad", Invalid, "Bad"),
        ("RunJobFlow", "RequestEntityTooLargeException", "Large", Invalid, "Large"),
        ("RunJobFlow", "RequestExpired", "Late", Unavailable, "clock"),
        ("RunJobFlow", "OptInRequired", "No", Unavailable, "enable"),
        ("RunJobFlow", "AccessDeniedException", "User: x is not authorized", Denied, "IAM policy"),
        ("RunJobFlow", "AccessDeniedException", "Failed to authorize instance profile x", Invalid, "jobFlowRole"),
        ("AssumeRole", "AccessDenied", "No", NoCredentials, "cannot assume"),
        ("AssumeRoleWithWebIdentity", "IDPCommunicationError", "Down", Unavailable, "cannot assume"),
        ("RunJobFlow", "InvalidParameterValue", "Bad", Invalid, "Bad"),
        ("RunJobFlow", "InvalidSignatureException", "Signature expired: now", Unavailable, "clock"),
        ("RunJobFlow", "NotYetInventedException", "No", Refusal, "NotYetInvented"),
        ("RunJobFlow", "407", "", Unavailable, "proxy"),
        ("RunJobFlow", "403", "Forbidden", AwsError, "403"),
        ("CreateOAuth2Token", "InternalServerException", "Down", Unavailable, "try again"),
        ("RunJobFlow", "InternalFailure", "", AwsError, "InternalFailure"),
        ("RunJobFlow", "RequestAbortedException", "", AwsError, "RequestAborted"),
    ],
)
def test_only_a_launch_that_cannot_have_happened_counts_as_refused(operation, code, message, kind, advice):
    status = {"HTTPStatusCode": 500 if code.startswith("Internal") else 400}
    reply = ClientError({"Error": {"Code": code, "Message": message}, "ResponseMetadata": status}, operation)
    error = translate(reply, "elasticmapreduce:RunJobFlow")
    assert (type(error), advice in str(error)) == (kind, True)


def test_an_expired_login_is_a_definite_refusal():
    assert isinstance(translate(LoginRefreshRequired(), "elasticmapreduce:RunJobFlow"), NoCredentials)


def test_only_an_unknown_id_means_that_a_cluster_is_gone(aws):
    emr, seen = Emr(aws, ManualClock()), Observed("j-1")
    with Stubber(aws.emr) as replies:
        replies.add_client_error("describe_cluster", "InvalidRequestException", "Something else.")
        replies.add_client_error("describe_cluster", "InvalidRequestException", "Cluster id 'j-1' is not valid.")
        with pytest.raises(Invalid):
            emr.scheduler.gather([emr.observe(seen, Part.CLUSTER)])
        assert not seen.read
        emr.scheduler.gather([emr.observe(seen, Part.CLUSTER)])
    assert (list(seen.read), seen.cluster) == ([Part.CLUSTER], None)


@pytest.mark.parametrize(
    ("code", "known"),
    [
        ("ResourceNotFoundException", True),
        ("AccessDeniedException", True),
        ("ThrottlingException", False),
        ("InternalServiceError", False),
    ],
)
def test_a_secret_is_not_known_while_its_previous_value_may_yet_be_read(aws, code, known):
    with Stubber(aws.secrets_manager) as replies:
        replies.add_response("get_secret_value", {"SecretString": "current", "CreatedDate": datetime(2020, 1, 1)})
        replies.add_client_error("get_secret_value", code)
        assert Secrets(aws).learn(["db"], 1_800_000_000) is known


def test_staging_names_the_cause_that_a_head_request_hides(aws, monkeypatch):
    scheduler = Emr(aws, ManualClock()).scheduler
    staging = Staging(aws, "s3://bucket/staging", scheduler.workers)
    with Stubber(aws.s3) as replies:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")  # so that there are no fresh credentials to be had
        replies.add_client_error("head_object", "400", "Bad Request")
        replies.add_client_error("put_object", "ExpiredToken", "The provided token has expired.")
        with pytest.raises(Invalid, match=r"token has expired.*renew"):
            scheduler.gather([staging.ensure("hash/job.py", JobFile("job.py", "hash", id))])
