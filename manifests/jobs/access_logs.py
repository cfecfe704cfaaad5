"""Counts the requests in S3 server access logs by day, requester, user agent and operation."""

import heapq
import re
from datetime import datetime

from mrjob.job import MRJob
from mrjob.step import MRStep

# A user agent may hold quotes. S3 adds fields at the end from time to time, and those are let be.
RECORD = re.compile(
    r"\S+ \S+ \[(?P<time>[^\]]+)\] \S+ (?P<requester>\S+) \S+ (?P<operation>\S+) \S+ "
    r'(?:"[^"]*"|-) (?:\d{3}|-) \S+ \S+ \S+ \S+ \S+ (?:"[^"]*"|-) (?:"(?P<agent>.*)"|-) \S+(?: |$)'
)


def parse(line):
    """What the request is counted under, or ValueError."""
    record = RECORD.match(line)
    if not record:
        raise ValueError("not an access log record")
    return {
        "day": datetime.strptime(record["time"], "%d/%b/%Y:%H:%M:%S %z").date().isoformat(),
        "requester": "anonymous" if record["requester"] == "-" else record["requester"],
        "user agent": record["agent"] or "-",
        "operation": record["operation"],
    }


class AccessLogs(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--top", type=int, default=100, help="how many values of each kind to keep")

    def steps(self):
        return [
            MRStep(mapper=self.read, combiner=self.subtotal, reducer=self.total),
            MRStep(reducer=self.rank),
        ]

    def read(self, _, line):
        try:
            request = parse(line)
        except ValueError:
            self.increment_counter("access logs", "malformed lines")
            yield ("lines", "malformed"), 1
            return
        yield ("lines", "parsed"), 1
        for kind_and_value in request.items():
            yield kind_and_value, 1

    def subtotal(self, kind_and_value, counts):
        yield kind_and_value, sum(counts)

    def total(self, kind_and_value, counts):
        kind, value = kind_and_value
        yield kind, (value, sum(counts))

    def rank(self, kind, totals):
        for value, count in heapq.nsmallest(self.options.top, totals, key=lambda total: (-total[1], total[0])):
            yield (kind, value), count


if __name__ == "__main__":
    AccessLogs.run()
