"""Everything that talks to EMR, STS, Secrets Manager and the job's buckets."""

import emr_reconciler.safe_crt  # noqa: F401
