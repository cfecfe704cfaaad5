"""EMR's refusals. Most use one of two codes, and the operation decides which."""


class ServiceError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


def invalid(message: str) -> ServiceError:
    return ServiceError("ValidationException", message)


def invalid_request(message: str) -> ServiceError:
    return ServiceError("InvalidRequestException", message)
