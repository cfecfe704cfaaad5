"""Uploads job code from the source, beside the loop. The address holds the content's hash, so no object changes."""

import tempfile
from concurrent.futures import Future

from emr_reconciler.aws.errors import AwsError, Invalid
from emr_reconciler.aws.s3 import bucket_and_key
from emr_reconciler.aws.scheduler import Task, result_of
from emr_reconciler.aws.session import CALL_SECONDS, Aws
from emr_reconciler.deadlines import Abandoned, within
from emr_reconciler.manifest.job_code import JobFile
from emr_reconciler.workers import Lane, Workers

COPY_SECONDS = 120
SLOWEST_BYTES_PER_SECOND = 100_000  # an upload's deadline grows with its size


class Staging:
    def __init__(self, aws: Aws, url: str, workers: Workers) -> None:
        self._aws = aws
        self.url = url.rstrip("/")
        self._workers = workers
        self._uploads: dict[str, Future[None]] = {}

    def ensure(self, name: str, file: JobFile) -> Task[None]:
        """Uploads the file unless the bucket has it.

        We check every time, since a lifecycle rule may have expired it. Job flows that need the same file share one
        upload.
        """
        bucket, key = bucket_and_key(f"{self.url}/{name}")
        failure = f"cannot upload {name.partition('/')[2]} to {self.url}"
        try:
            if (yield from result_of(self._workers.submit(Lane.LOOK_UPS, lambda: self._exists(bucket, key)))):
                return
            self._uploads = {each: upload for each, upload in self._uploads.items() if not upload.done()}
            if key not in self._uploads:
                self._uploads[key] = self._workers.submit(Lane.UPLOADS, lambda: self._upload(bucket, key, file))
            yield from result_of(self._uploads[key])
        except AwsError as error:
            advice = "; create the bucket, or pass another --staging" if error.code == "NoSuchBucket" else ""
            raise Invalid(f"{failure}: {error}{advice}") from None
        except Abandoned:
            raise Invalid(f"{failure}: it could not be read within {COPY_SECONDS} s") from None
        except OSError as error:
            raise Invalid(f"{failure}: no temporary copy can be made ({error.strerror}); check TMPDIR") from None

    def _upload(self, bucket: str, key: str, file: JobFile) -> None:
        """Uploads a temporary copy, so that what is sent has this hash even if the file is edited meanwhile."""
        with tempfile.TemporaryFile() as copy:

            def put() -> None:
                copy.seek(0)
                self._aws.s3.put_object(Bucket=bucket, Key=key, Body=copy)

            within(COPY_SECONDS, lambda: file.copy_to(copy))
            self._aws.call("s3:PutObject", put, CALL_SECONDS + copy.tell() / SLOWEST_BYTES_PER_SECOND)

    def _exists(self, bucket: str, key: str) -> bool:
        try:
            self._aws.call("s3:GetObject", lambda: self._aws.s3.head_object(Bucket=bucket, Key=key))
        except AwsError as error:
            # Without s3:ListBucket, a missing object reads as forbidden. And the reply to a HEAD has no
            # body, so it takes the upload to learn the cause of a refusal.
            if error.code not in ("400", "403", "404"):
                raise
            return False
        return True
