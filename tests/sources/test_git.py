import shutil
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest

from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import SourceError
from tests.support.git import Repo, write_files


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my repo")


def cache():
    (folder,) = (path for path in platformdirs.user_cache_path("emr-reconciler").glob("git/*") if path.is_dir())
    return folder


def test_follows_a_branch_and_never_reads_the_work_tree(repo):
    first = repo.commit({"a.yaml": "one", "b.yaml": "two"})
    write_files(repo.path, {"b.yaml": "three"})
    source = open_source(repo.url)
    before = source.fetch()
    assert (before.revision, before.files) == (first, {"a.yaml": b"one", "b.yaml": b"two"})
    assert source.fetch() is before
    second = repo.commit({})
    after = source.fetch()
    assert (after.revision, after.files["b.yaml"]) == (second, b"three")
    assert after.files["a.yaml"] is before.files["a.yaml"]
    rewritten = repo.commit({"b.yaml": None}, "--amend")
    assert source.fetch().revision == rewritten
    assert source.fetch_revision(second).files == after.files


def test_identity_names_the_branch_but_no_tag_or_commit(repo):
    first = repo.commit({"prod/a.yaml": "1"})
    repo.git("tag", "--annotate", "--message=One", "v1")
    second = repo.commit({"prod/a.yaml": "2"})
    repo.git("tag", "v2")
    repo.git("branch", "next")
    base = f"{repo.path}//prod"
    for location, ref, revision, identity in [
        (repo.url, first[:8], first, base),
        (repo.url, "v1", first, base),
        (repo.url, "v2", second, base),
        (repo.url, first, first, base),
        (repo.url + "/", None, second, base + "#main"),
        (str(repo.path), "main", second, base + "#main"),
        (str(repo.path / ".git"), None, second, base + "#main"),
        (repo.url, "refs/heads/next", second, base + "#next"),
    ]:
        tree = open_source(location, ref=ref, path="./prod/").fetch()
        assert (tree.revision, tree.identity, list(tree.files)) == (revision, identity, ["a.yaml"])
    assert open_source(repo.url, path="prod").may_be(base + "#main")
    assert not open_source(repo.url, path="prod", ref="next").may_be(base + "#main")
    assert not open_source(repo.url).may_be(base + "#main")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path": "gone"}, "no folder gone"),
        ({"path": "a.yaml"}, "no folder a.yaml"),
        ({"path": "--help"}, "no folder --help"),
        ({"path": ":(glob)*"}, "no folder"),
        ({"path": "x/../.."}, "inside the repository"),
        ({"ref": "gone"}, "no branch or tag gone"),
        ({"ref": "both"}, "refs/heads/both or refs/tags/both"),
        ({"ref": "1" * 40}, "no single commit"),
        *(({"ref": ref}, "not the name") for ref in ("--upload-pack=x", "main:x", "main~1", "m*", "")),
    ],
)
def test_bad_refs_and_paths_are_errors(repo, options, cause):
    repo.commit({"a.yaml": "", "x/a.yaml": ""})
    repo.git("branch", "both")
    repo.git("tag", "both")
    with pytest.raises(SourceError, match=cause):
        open_source(repo.url, **options).fetch()


def test_an_empty_or_unreachable_remote_is_an_error(repo):
    source = open_source(repo.url)
    with pytest.raises(SourceError, match="no default branch"):
        source.fetch()
    commit = repo.commit({"a.yaml": ""})
    source.fetch()
    shutil.rmtree(repo.path)
    with pytest.raises(SourceError, match="cannot fetch"):
        source.fetch()
    with pytest.raises(SourceError, match="cannot fetch"):
        source.precedes(commit, "1" * 40)
    assert source.fetch_revision(commit).files == {"a.yaml": b""}


def test_a_submodule_is_a_problem_unless_ignored(repo):
    commit = repo.commit({"a.yaml": "", ".emrignore": "vendor/"})
    for name in ("jobs", "vendor"):
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{name}")
    repo.git("commit", "--quiet", "--message=Add submodules")
    (problem,) = open_source(repo.url).fetch().problems
    assert str(problem).startswith("jobs:1:1: is a Git submodule")
    with pytest.raises(SourceError, match="no folder jobs"):
        open_source(repo.url, path="jobs").fetch()


@pytest.mark.parametrize("protocol", ["0", "2"])
def test_precedes_is_strict_ancestry_even_with_a_fresh_cache(repo, protocol):
    repo.git("config", "--global", "protocol.version", protocol)
    old = repo.commit({"a.yaml": "1"})
    repo.git("tag", "v1")
    new = repo.commit({"a.yaml": "2"})
    repo.commit({"a.yaml": "3"})
    repo.git("switch", "--quiet", "--create", "side", old)
    side = repo.commit({"b.yaml": ""})
    source = open_source(repo.url, ref="v1")
    assert source.precedes(old, new)
    for pair in [(new, old), (old, old), (side, new), (new, side), (old, "1" * 40), (old, "--all")]:
        assert not source.precedes(*pair)


def overwrite(pattern, content):
    for path in cache().glob(pattern):
        path.unlink()
        path.write_bytes(content)


DAMAGE = {
    "locks": lambda: [path.with_suffix(".lock").touch() for path in [*cache().glob("refs/*/*"), cache() / "config"]],
    "deleted": lambda: shutil.rmtree(cache()),
    "packs lost": lambda: shutil.rmtree(cache() / "objects/pack"),
    "packs cut": lambda: overwrite("objects/pack/*.pack", b"PACK"),
    "config": lambda: overwrite("config", b"[co"),
    "HEAD": lambda: overwrite("HEAD", b""),
    "refs": lambda: overwrite("refs/*/*", b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_heals(repo, damage):
    repo.commit({"a.yaml": "1", "job.py": "code"})
    source = open_source(repo.url)
    source.fetch()
    DAMAGE[damage]()
    repo.commit({"a.yaml": "2"})
    tree = source.fetch()
    assert tree.files == {"a.yaml": b"2"}
    DAMAGE[damage]()
    assert tree.job_file("job.py").read() == b"code"


def test_rivals_share_a_cold_cache(repo):
    commit = repo.commit({"a.yaml": ""})
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: open_source(repo.url).fetch().revision, range(4))) == {commit}


def test_reads_a_shallow_checkout(repo, tmp_path):
    repo.commit({"a.yaml": "1"})
    repo.commit({"a.yaml": "2"})
    repo.git("clone", "--quiet", "--depth=1", repo.url, tmp_path / "shallow")
    assert open_source(str(tmp_path / "shallow"), ref="HEAD").fetch().files == {"a.yaml": b"2"}


def test_the_callers_repository_does_not_leak_in(repo, tmp_path, monkeypatch):
    commit = repo.commit({"a.yaml": ""})
    caller = Repo(tmp_path / "caller")
    caller.git("config", "url./nowhere.insteadOf", repo.path)
    before = sorted(caller.path.rglob("*"))
    monkeypatch.chdir(caller.path)
    for name, value in {"DIR": ".git", "OBJECT_DIRECTORY": ".git/objects", "WORK_TREE": "."}.items():
        monkeypatch.setenv(f"GIT_{name}", str(caller.path / value))
    monkeypatch.setenv("GIT_NAMESPACE", "other")
    assert open_source(repo.url).fetch().revision == commit
    assert sorted(caller.path.rglob("*")) == before
