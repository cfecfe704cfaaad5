"""SDK errors, sorted once by what they mean for us: was the request carried out, and will others fail too?"""

from botocore import exceptions

from emr_reconciler.errors import UserError

SDK_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError)


class TooSlow(exceptions.BotoCoreError):  # type: ignore[misc]
    fmt = "no whole reply within {seconds:g} s"


class NeverSent(exceptions.BotoCoreError):  # type: ignore[misc]
    """Wraps an error that came before any byte of the request had left."""

    fmt = "{error}"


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
    *("InvalidParameterValue", "InvalidParameterCombination", "MissingParameter", "SerializationException"),
)
_DENIED = ("AccessDeniedException", "AccessDenied", "UnauthorizedOperation", "NotAuthorized")
_BAD_CREDENTIALS = (
    *("ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "UnrecognizedClientException"),
    *("InvalidSignatureException", "SignatureDoesNotMatch", "IncompleteSignature", "InvalidAccessKeyId"),
    *("InvalidToken", "TokenRefreshRequired", "MissingAuthenticationToken", "MissingAuthenticationTokenException"),
)
_UNAVAILABLE = {
    "OptInRequired": "enable the service and the region for this account",
}
_WRONG_CLOCK = ("RequestExpired", "RequestTimeTooSkewed")
# These come with the error code of a bad signature.
_WRONG_CLOCK_TEXTS = ("Signature expired", "Signature not yet current")
_MAY_HAVE_RUN = ("RequestAbortedException", "RequestTimeout", "RequestTimeoutException")  # despite a 4xx status
_FETCHING_CREDENTIALS = ("AssumeRole", "GetRoleCredentials", "CreateToken", "CreateOAuth2Token")
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
    exceptions.LoginError,
)


def translate(error: Exception, action: str) -> AwsError:
    """`action` is the call as IAM names it, such as elasticmapreduce:RunJobFlow."""
    operation = action.partition(":")[2]
    if isinstance(error, exceptions.ClientError):
        return _from_reply(error, action, operation)
    cause = error.kwargs["error"] if isinstance(error, NeverSent) else error
    if isinstance(cause, _NO_CREDENTIALS):
        return NoCredentials(
            f"no usable AWS credentials ({cause}); set AWS_PROFILE, run `aws configure`, or attach a role"
        )
    if isinstance(cause, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError):
        return Unavailable(f"cannot connect to AWS for {operation}; check the network, the region and AWS_ENDPOINT_URL")
    if isinstance(cause, exceptions.ParamValidationError):  # its text quotes values, which may be secrets
        return Invalid(f"boto3 rejected the parameters of {operation}; upgrade boto3")
    # Only the type is shown, since the text of a proxy's error can hold its password.
    what = str(cause) if isinstance(cause, TooSlow) else type(cause).__name__
    if isinstance(error, NeverSent):
        return Unavailable(f"{operation} could not be sent ({what}); {_advice_on_sending(cause)}")
    return AwsError(f"{operation} got no reply ({what})")


def _advice_on_sending(cause: Exception) -> str:
    if isinstance(cause, exceptions.SSLError):
        return "check the endpoint's certificate, or point AWS_CA_BUNDLE at the authority that signed it"
    if isinstance(cause, exceptions.ProxyConnectionError):
        return "check the proxy in HTTPS_PROXY"
    return "check the network, and whatever provides the AWS credentials"


def _from_reply(error: exceptions.ClientError, action: str, operation: str) -> AwsError:
    detail = error.response.get("Error", {})
    code = detail.get("Code", "")
    message = " ".join((detail.get("Message") or "").split())[:1000].rstrip(".")
    # boto3 renews a role's credentials inside whichever call needs them, before it sends that call.
    if error.operation_name.startswith(_FETCHING_CREDENTIALS):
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
    if code in _WRONG_CLOCK or message.startswith(_WRONG_CLOCK_TEXTS):
        return Unavailable(f"AWS refused {operation} ({message}); set this machine's clock", code)
    if code in _BAD_CREDENTIALS:
        return NoCredentials(f"AWS rejected the credentials ({message}); renew them, or check AWS_PROFILE", code)
    if code in _UNAVAILABLE:
        return Unavailable(f"AWS refused {operation} ({message}); {_UNAVAILABLE[code]}", code)
    if code == "407":
        return Unavailable(f"the proxy wants a login for {operation}; put it in HTTPS_PROXY", code)
    # An HTTP status in place of an error code may be from a proxy, which may still have passed the request on.
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    turned_down = 400 <= status < 500 and not code.isdigit() and code not in _MAY_HAVE_RUN
    kind = Refusal if turned_down else AwsError
    return kind(f"{operation} failed with {code}: {message[:200]}", code)
