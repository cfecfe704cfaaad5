"""An environment from which nothing can reach AWS, or the developer's credentials, Git settings or ledger."""

import os


def sandbox_environment(home):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "EMR_RECONCILER_", "XDG_", "GIT_"))
    }
    return kept | {
        "HOME": str(home),
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "unset: a test must start its own endpoint",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }
