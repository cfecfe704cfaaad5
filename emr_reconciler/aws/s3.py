"""S3 addresses, and S3's errors in words for the ledger and for `logs`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from botocore.exceptions import ClientError

from emr_reconciler.aws.errors import SDK_ERRORS
from emr_reconciler.errors import UserError

_UNREACHABLE = "check the AWS credentials, region and network, then try again"


def bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix("s3://").partition("/")
    return bucket, key


@contextmanager
def s3_errors(failure: str, advice: Mapping[str, str], raised_as: type[UserError] = UserError) -> Iterator[None]:
    """Turns an SDK error into one line: what failed, why, and the advice for that error code."""
    try:
        yield
    except SDK_ERRORS as error:
        code = ""
        cause = str(error)
        if isinstance(error, ClientError):
            code, message = (error.response["Error"].get(field, "") for field in ("Code", "Message"))
            cause = f"{code} ({message})"
        raise raised_as(f"{failure}: {' '.join(cause.split())}; {advice.get(code, _UNREACHABLE)}") from error
