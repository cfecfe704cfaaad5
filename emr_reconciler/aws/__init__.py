"""Everything that talks to EMR, STS, Secrets Manager and the job's buckets."""
