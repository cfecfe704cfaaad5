import shutil
import subprocess
import tempfile

import pytest

from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import SourceError, UnverifiedCommit
from tests.support.git import Repo

pytestmark = pytest.mark.skipif(
    not (shutil.which("gpg") and shutil.which("ssh-keygen")), reason="needs gpg and ssh-keygen"
)


def gpg(*arguments):
    return subprocess.run(["gpg", "--batch", *arguments], check=True, capture_output=True).stdout


@pytest.fixture(scope="module")
def gpg_home():
    with tempfile.TemporaryDirectory() as home:  # short enough for the agent's socket
        for name in ("allowed", "stranger"):
            gpg("--homedir", home, "--passphrase=", "--quick-generate-key", f"{name}@example.com", "ed25519")
        yield home
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


@pytest.mark.parametrize("kind", ["ssh", "gpg", "armored gpg"])
def test_only_the_given_keys_count(tmp_path, monkeypatch, gpg_home, kind):
    monkeypatch.setenv("GNUPGHOME", gpg_home)
    repo = Repo(tmp_path / "repo")
    lines = {}
    for name in ("allowed", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
        lines[name] = f"{name}@example.com {(tmp_path / f'{name}.pub').read_text()}"
    # The user trusts the stranger, by SSH and by GPG.
    (tmp_path / "own").write_text(lines["stranger"])
    repo.git("config", "--global", "gpg.ssh.allowedSignersFile", tmp_path / "own")

    def commit(scheme, name):
        repo.git("config", "gpg.format", "ssh" if scheme == "ssh" else "openpgp")
        key = tmp_path / name if scheme == "ssh" else f"{name}@example.com"
        return repo.commit({"a.yaml": name}, f"--gpg-sign={key}")

    def allow(name):
        options = ["--armor"] if kind == "armored gpg" else []
        keys = lines[name].encode() if kind == "ssh" else gpg(*options, "--export", f"{name}@example.com")
        (tmp_path / "signers").write_bytes(keys)

    allow("allowed")
    source = open_source(repo.url, allowed_signers=tmp_path / "signers")
    good = commit(kind, "allowed")
    assert source.fetch().revision == good

    def altered():
        text = repo.git("cat-file", "commit", good).replace("Edit", "Altered")
        (tmp_path / "altered").write_text(text + "\n")
        revision = repo.git("hash-object", "-t", "commit", "-w", tmp_path / "altered")
        repo.git("update-ref", "HEAD", revision)
        return revision

    for push in (
        lambda: repo.commit({}),
        lambda: commit("ssh", "stranger"),
        lambda: commit("gpg", "stranger"),
        altered,
    ):
        bad = push()
        with pytest.raises(UnverifiedCommit, match=bad[:12]):
            source.fetch()
    with pytest.raises(UnverifiedCommit):
        source.fetch_revision(bad)
    assert source.fetch_revision(good).files == {"a.yaml": b"allowed"}
    allow("stranger")
    with pytest.raises(UnverifiedCommit):
        source.fetch_revision(good)


def test_an_unusable_file_of_keys_is_named(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({})
    with pytest.raises(SourceError, match="cannot read"):
        open_source(repo.url, allowed_signers=tmp_path / "keys")
    (tmp_path / "keys").write_text("-----BEGIN PGP PUBLIC KEY BLOCK-----\n")
    with pytest.raises(SourceError, match="not a GPG keyring"):
        open_source(repo.url, allowed_signers=tmp_path / "keys").fetch()
