"""Checks a commit's signature against one file of keys, and nothing else that the user trusts."""

import os
import shutil
import tempfile
from pathlib import Path

from emr_reconciler.sources.git.process import CommandFailed, local_git, run
from emr_reconciler.sources.source import SourceError, UnverifiedCommit


def read_signers(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SourceError(
            f"cannot read {path} ({error.strerror}); --verify-signatures takes an SSH allowed-signers "
            "file or exported GPG public keys"
        ) from None


def verify_commit(git_dir: Path, commit: str, allowed_signers: Path) -> None:
    keys = read_signers(allowed_signers)
    is_keyring = b"-----BEGIN PGP" in keys or b"\0" in keys
    program = "gpg" if is_keyring else "ssh-keygen"
    if not shutil.which(program):
        raise SourceError(f"checking signatures against {allowed_signers} needs {program}; install it")
    with tempfile.TemporaryDirectory() as home:
        environment = {"GNUPGHOME": home}
        Path(home, "gpg.conf").write_text("no-autostart\nno-auto-key-retrieve\n")
        settings = ["gpg.x509.program=false"]
        if is_keyring:
            try:
                run(["gpg", "--batch", "--quiet", "--import"], environment, stdin=keys)
            except CommandFailed as error:
                raise SourceError(
                    f"{allowed_signers} is not a GPG keyring; write it with `gpg --export`. GPG said: {error}"
                ) from None
            settings += [f"gpg.ssh.allowedSignersFile={os.devnull}", "gpg.ssh.program=false"]
        else:
            Path(home, "signers").write_bytes(keys)
            settings += [f"gpg.ssh.allowedSignersFile={home}/signers", "gpg.minTrustLevel=fully"]
        try:
            local_git(git_dir, "verify-commit", commit, settings=settings, environment=environment)
        except CommandFailed:
            raise UnverifiedCommit(
                f"commit {commit[:12]} is not signed by a valid key in {allowed_signers}; "
                "push a signed commit, or add its signer to that file"
            ) from None
