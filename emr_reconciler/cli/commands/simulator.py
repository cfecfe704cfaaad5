"""`simulator`: an EMR on loopback, to try things without an AWS account."""

import tempfile
from contextlib import ExitStack
from typing import Annotated

import typer

from emr_reconciler.cli.controller_process import stop_signal
from emr_reconciler.errors import UserError
from emr_reconciler.simulator import Simulator, Timings


def simulator(
    port: Annotated[
        int, typer.Option(metavar="PORT", min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")
    ] = 4599,
    speed: Annotated[
        float, typer.Option(metavar="X", min=0.01, help="How many times faster than EMR clusters start and steps run.")
    ] = 30,
    quotas: Annotated[bool, typer.Option(help="Throttle as EMR does.")] = True,
    latency: Annotated[
        float, typer.Option(metavar="MS", min=0, max=60_000, help="Milliseconds to add to every reply.")
    ] = 0,
) -> None:
    """Serve a simulated EMR for boto3, the AWS CLI and this program. It forgets everything when it stops.

    A step with the argument simulator:fail fails, and one with simulator:seconds=N takes that long.

    \b
    Example:
      emr-reconciler simulator --port 4599
    """
    service = Simulator(timings=Timings().scaled(1 / speed), quotas=quotas)
    service.latency = latency / 1000
    with ExitStack() as stack:
        stop = stack.enter_context(stop_signal())
        try:
            url = stack.enter_context(service.serve(port))
        except OSError as error:
            raise UserError(f"cannot listen on port {port} ({error.strerror}); pass another --port") from None
        # A ledger must not outlive the clusters that it describes.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="emr-simulator-"))
        print("# The simulated EMR is running. It has no S3, and Ctrl-C stops it. In another shell:")
        print(f"export AWS_ENDPOINT_URL={url} AWS_EC2_METADATA_DISABLED=true")
        print("export AWS_ACCESS_KEY_ID=simulated AWS_SECRET_ACCESS_KEY=simulated")
        print("export AWS_DEFAULT_REGION=us-east-1")
        print(f"export EMR_RECONCILER_STATE={folder}/ledger.db")
        print(f"# Version 1 of the AWS CLI calls the real EMR unless given --endpoint-url {url}", flush=True)
        while not stop.wait(60):
            service.calls.clear()
