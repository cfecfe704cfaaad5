"""`make bench`, or `make bench ONLY="quiet edits"`. Each prints its figures beside what they compare with."""

import logging
import os
import platform
import sys

import structlog

from tests.benchmarks import commands, daemon, outages, peers, quota

BENCHMARKS = {
    "quiet": quota.quiet,
    "audit": quota.audit,
    "launches": quota.launches,
    "rival": quota.rival,
    "hour": quota.hour,
    "edits": daemon.edits,
    "outages": outages.outages,
    "validate": commands.validate,
    "startup": commands.startup,
    "wide": commands.wide,
    "peers": peers.compare,
    "week": daemon.week,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        BENCHMARKS[name]()
