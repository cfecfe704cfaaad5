"""Import this before botocore, which loads the native awscrt library as soon as it is imported itself.

On some arm64 processors, Graviton 3 and 4 among them, the random-number instruction can fail, and awscrt's crypto
library then aborts the process with no message (aws/aws-lc#3453). Told not to use it, the library asks the kernel.
"""

import os

VARIABLE = "OPENSSL_armcap"
WITHOUT_RNDR = {VARIABLE: "~0x20000"}

if VARIABLE not in os.environ:
    # OpenSSL reads the same variable, and takes this value to mean "no acceleration at all". So Python's OpenSSL is
    # loaded first, and child processes never see it.
    import hashlib  # noqa: F401

    os.environ.update(WITHOUT_RNDR)
    try:
        import awscrt.auth  # noqa: F401
    finally:
        del os.environ[VARIABLE]
