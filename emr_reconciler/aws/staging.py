"""Uploads job code from the source. The address holds the content's hash, so an object never changes."""

from collections.abc import Callable

from emr_reconciler.aws.addresses import bucket_and_key
from emr_reconciler.aws.errors import AwsError, Invalid
from emr_reconciler.aws.session import Aws, translated


class Staging:
    def __init__(self, aws: Aws, url: str) -> None:
        self._aws, self.url = aws, url.rstrip("/")

    def ensure(self, name: str, read: Callable[[], bytes]) -> None:
        """Looked for every time, since a bucket's lifecycle rule may have expired it."""
        bucket, key = bucket_and_key(f"{self.url}/{name}")
        try:
            if not self._exists(bucket, key):
                with translated("s3:PutObject"):
                    self._aws.s3.put_object(Bucket=bucket, Key=key, Body=read())
        except AwsError as error:
            advice = "; create the bucket, or pass another --staging" if error.code == "NoSuchBucket" else ""
            raise Invalid(f"cannot upload {name.partition('/')[2]} to {self.url}: {error}{advice}") from None

    def _exists(self, bucket: str, key: str) -> bool:
        try:
            with translated("s3:GetObject"):
                self._aws.s3.head_object(Bucket=bucket, Key=key)
        except AwsError as error:
            # Without s3:ListBucket, a missing object reads as forbidden. And the reply to a HEAD has no
            # body, so it takes the upload to learn the cause of a refusal.
            if error.code not in ("400", "403", "404"):
                raise
            return False
        return True
