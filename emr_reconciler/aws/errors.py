"""SDK errors, sorted once by what they mean for us: was the request carried out, and will others fail too?"""

from botocore import exceptions

from emr_reconciler.model.problems import UserError

SDK_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError)


class AwsError(UserError):
    """A failed call. Unless it is a Refusal, it may have been carried out."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Refusal(AwsError):
    """Certainly not carried out."""


class Throttled(Refusal):
    pass


class Invalid(Refusal):
    pass


class Denied(Refusal):
    pass


class Unavailable(Refusal):
    """No call can succeed for now: there is no connection, or no usable credentials."""


class NoCredentials(Unavailable):
    pass


_THROTTLED = ("ThrottlingException", "Throttling", "RequestLimitExceeded", "TooManyRequestsException")
_INVALID = (
    *("ValidationException", "ValidationError", "InvalidRequestException", "ResourceNotFoundException"),
    *("UnknownOperationException", "InvalidAction", "RequestEntityTooLargeException", "MalformedHttpRequestException"),
)
_DENIED = ("AccessDeniedException", "AccessDenied", "UnauthorizedOperation", "NotAuthorized")
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "UnrecognizedClientException"),
    *("InvalidSignatureException", "SignatureDoesNotMatch", "IncompleteSignature", "InvalidAccessKeyId"),
)
_UNAVAILABLE = {
    "RequestExpired": "set this machine's clock",
    "OptInRequired": "enable the service and the region for this account",
}
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)


def translate(error: Exception, action: str) -> AwsError:
    """`action` is the call as IAM names it, such as elasticmapreduce:RunJobFlow."""
    operation = action.partition(":")[2]
    if isinstance(error, exceptions.ClientError):
        return _from_reply(error, action, operation)
    if isinstance(error, _NO_CREDENTIALS):
        return NoCredentials(
            f"no usable AWS credentials ({error}); set AWS_PROFILE, run `aws configure`, or attach a role"
        )
    if isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError):
        return Unavailable(f"cannot connect to AWS for {operation}; check the network, the region and AWS_ENDPOINT_URL")
    if isinstance(error, exceptions.ParamValidationError):  # its text quotes values, which may be secrets
        return Invalid(f"boto3 rejected the parameters of {operation}; upgrade boto3")
    return AwsError(f"{operation} got no reply ({type(error).__name__})")


def _from_reply(error: exceptions.ClientError, action: str, operation: str) -> AwsError:
    detail = error.response.get("Error", {})
    code, message = detail.get("Code", ""), " ".join((detail.get("Message") or "").split())[:1000].rstrip(".")
    # boto3 renews a role's credentials inside whichever call needs them, before it sends that call.
    if error.operation_name.startswith("AssumeRole"):
        cause = f"cannot assume the AWS role ({code}: {message})"
        if code in (*_DENIED, *_BAD_CREDENTIALS, "InvalidIdentityToken"):
            return NoCredentials(f"{cause}; check its trust policy and the credentials that assume it", code)
        return Unavailable(f"{cause}; try again later", code)
    if code == "501":
        return AwsError(f"this endpoint does not serve {action}; check the AWS_ENDPOINT_URL variables", code)
    if code in _THROTTLED:
        return Throttled(f"AWS keeps throttling {operation}; lower --quota-scale if others share the quota", code)
    if code in _INVALID:
        return Invalid(message, code)
    # EMR has one code for our own permissions and for a fault in the request's instance profile.
    if code in _DENIED and message.startswith("Failed to authorize instance profile"):
        return Invalid(f"{message}; jobFlowRole must hold a role that EC2 may assume and that we may pass", code)
    if code in _DENIED:
        return Denied(f"AWS denied {action}; allow it in this identity's IAM policy ({message})", code)
    if code in _BAD_CREDENTIALS:
        return NoCredentials(f"AWS rejected the credentials ({message}); renew them, or check AWS_PROFILE", code)
    if code in _UNAVAILABLE:
        return Unavailable(f"AWS refused {operation} ({message}); {_UNAVAILABLE[code]}", code)
    return AwsError(f"{operation} failed with {code}: {message[:200]}", code)
