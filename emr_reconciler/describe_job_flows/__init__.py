"""The shape of EMR's retired DescribeJobFlows call, for `describe` and `plan --observed`."""
