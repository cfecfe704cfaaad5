import errno
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from emr_reconciler.sources import directory, file_selection
from emr_reconciler.sources.location import open_source
from emr_reconciler.sources.source import MAX_JOB_FILE_BYTES, MAX_MANIFEST_BYTES, SourceError
from tests.support.git import Repo, write_files


@pytest.fixture(params=["directory", "git"])
def tree_of(request, tmp_path):
    """Selection is the same for both kinds of source. Both lie in `top/source`."""

    def fetch(files):
        write_files(tmp_path / "top", {"outside.yaml": "no", "README.md": "no", "shared/a.yaml": "no"})
        write_files(tmp_path / "top/source", files)
        if request.param == "directory":
            return open_source(str(tmp_path / "top/source")).fetch()
        repo = Repo(tmp_path / "top")
        repo.commit({})
        return open_source(repo.url, path="source").fetch()

    return fetch


def after_first_read(monkeypatch, disturb):
    real_read, pending = os.read, [disturb]

    def read(descriptor, size):
        content = real_read(descriptor, size)
        if pending:
            pending.pop()()
        return content

    monkeypatch.setattr(os, "read", read)


def swap_link(link, target):
    link.with_name("..next").symlink_to(target)
    link.with_name("..next").replace(link)


def test_selects_by_extension_less_hidden_and_ignored(tree_of):
    kept = ["a.yaml", "B.YML", "my jobs/é.Json", "drafts/keep.yaml", "sub/top.yaml"]
    dropped = ["a.txt", ".a.yaml", ".github/ci.yml", "drafts/x.yaml", "top.yaml", "sub/vendor/x.json"]
    ignore = "\ufeff/top.yaml\r\n# note\r\nvendor/\r\ndrafts/**\r\n!drafts/keep.yaml\r\n"
    tree = tree_of({name: name for name in kept + dropped} | {".emrignore": ignore})
    assert tree.files == {name: name.encode() for name in kept}
    assert tree.problems == ()


@pytest.mark.parametrize(
    "patterns",
    [
        "*\n!*/\n!a.yaml",
        "x/\n!x/a.yaml",
        "x/*\n!x/y",
        "/*\n!/x",
        "**/y/**\n!a.yaml",
        "b.yaml\n!x/",
        "x/**/",
        "*/",
    ],
)
def test_ignores_what_git_would(tmp_path, patterns):
    repo = Repo(tmp_path)
    names = [folder + name for folder in ("", "x/", "x/y/", "y/", "y/x/") for name in ("a.yaml", "b.yaml")]
    write_files(tmp_path, dict.fromkeys(names, "") | {".emrignore": patterns})
    expected = repo.git("ls-files", "--others", "--exclude-from=.emrignore", "*.yaml").split()
    assert sorted(open_source(str(tmp_path)).fetch().files) == expected


@pytest.mark.parametrize("content", ["a.yaml".encode("utf-16"), Path("gone"), "a\\"])
def test_an_unusable_ignore_file_stops_the_fetch(tree_of, content):
    with pytest.raises(SourceError, match=r"\.emrignore"):
        tree_of({"a.yaml": "", ".emrignore": content})


def test_follows_links_inside_and_reports_those_that_could_hide_manifests(tree_of):
    tree = tree_of(
        {
            ".real/a.yaml": "a",
            "folder": Path(".real"),
            "sub/b.yaml": Path("../folder/a.yaml"),
            "README.md": Path("../README.md"),
            "out.yaml": Path("../outside.yaml"),
            "common": Path("../common"),
            "dangling": Path("gone"),
            "self.yaml": Path("self.yaml"),
            "sub/up": Path(".."),
            "excused": Path("../common"),
            "big.yaml": b" " * (MAX_MANIFEST_BYTES + 1),
            ".emrignore": "excused/",
        }
    )
    assert tree.files == {"folder/a.yaml": b"a", "sub/b.yaml": b"a"}
    assert {problem.file: problem.message.split(";")[0] for problem in tree.problems} == {
        "out.yaml": "leads outside the source",
        "common": "leads outside the source",
        "dangling": "is a link to something that does not exist",
        "self.yaml": "is a link that loops",
        "sub/up": "is a link that loops",
        "big.yaml": "is larger than the limit of 1 MiB",
    }


@pytest.mark.parametrize("limit", ["MAX_MANIFEST_FILES", "MAX_SOURCE_BYTES", "MAX_ENTRIES_BEHIND_LINKS"])
def test_refuses_a_source_past_its_limits(tree_of, monkeypatch, limit):
    monkeypatch.setattr(file_selection, limit, 100)
    links = {f".{depth}/{name}": Path(f"../.{depth + 1}") for depth in range(30) for name in "ab"}
    with pytest.raises(SourceError, match=r"limit of|more than 100 "):
        tree_of(links | {"start": Path(".0"), ".30/a.yaml": "a"})


def test_job_files_stay_inside_the_source(tree_of, tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    tree = tree_of({".jobs/a.py": "code", "b.py": Path(".jobs/a.py"), "up": Path(".."), "a.jar": pointer})
    job = tree.job_file("./b.py")
    assert (job.sha256, job.read()) == (hashlib.sha256(b"code").hexdigest(), b"code")
    for path, cause in {
        "../outside.yaml": "outside",
        "up/outside.yaml": "outside",
        str(tmp_path / "top/outside.yaml"): "relative",
        ".git/config": "not part of the source",
        ".jobs": "not a regular file",
        "gone.py": "does not exist",
        "a.jar": "LFS",
    }.items():
        with pytest.raises(SourceError, match=cause):
            tree.job_file(path)


def test_fifos_and_denied_entries_are_problems(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.yaml": "a", "denied.yaml": "", "denied/b.yaml": "", "b.yaml": tmp_path / "a.yaml"})
    os.mkfifo(tmp_path / "pipe.yaml")

    def denying(call):  # chmod does not stop root
        def guarded(path, *arguments):
            if Path(path).stem == "denied":
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(path, *arguments)

        return guarded

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", denying(os.open))
        patch.setattr(os, "scandir", denying(os.scandir))
        tree = open_source(str(tmp_path)).fetch()
    assert tree.files == {"a.yaml": b"a", "b.yaml": b"a"}
    assert [problem.file for problem in tree.problems] == ["denied", "denied.yaml", "pipe.yaml"]


def test_unchanged_files_are_not_read_again(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.yaml": "one", "b.yaml": "two", "job.py": "code"})
    source = open_source(str(tmp_path))
    first = source.fetch()
    monkeypatch.setattr(directory, "RACY_NANOSECONDS", -1)
    sha256 = source.fetch().job_file("job.py").sha256
    with monkeypatch.context() as patch:
        patch.delattr(os, "read")
        again = source.fetch()
        assert again.job_file("job.py").sha256 == sha256
    assert again.revision == first.revision
    write_files(tmp_path, {"b.yaml": "three"})
    edited = source.fetch()
    assert edited.files["a.yaml"] is first.files["a.yaml"]
    assert edited.files["b.yaml"] == b"three"
    with pytest.raises(SourceError, match="no history"):
        source.fetch_revision(first.revision)


def test_sees_an_edit_that_keeps_a_young_files_stamp(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.yaml": "one"})
    now, stamp_of = (tmp_path / "a.yaml").stat().st_ctime_ns, directory._Stamp.of
    monkeypatch.setattr(directory._Stamp, "of", lambda s: stamp_of(s)._replace(modified=now, changed=now))
    monkeypatch.setattr(directory.time, "time_ns", lambda: now + 1000)
    source = open_source(str(tmp_path))
    source.fetch()
    write_files(tmp_path, {"a.yaml": "two"})
    assert source.fetch().files == {"a.yaml": b"two"}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"a.yaml": "longer"}, {"a.yaml": b"longer", "b.yaml": b"b"}),
        ({"b.yaml": None, "c.yaml": "b"}, {"a.yaml": b"a", "c.yaml": b"b"}),
    ],
)
def test_reads_again_what_changes_under_it(tmp_path, monkeypatch, edit, expected):
    write_files(tmp_path, {"a.yaml": "a", "b.yaml": "b"})
    after_first_read(monkeypatch, lambda: write_files(tmp_path, edit))
    tree = open_source(str(tmp_path)).fetch()
    assert (tree.files, tree.problems) == (expected, ())


@pytest.mark.parametrize("root", [".", "..data"], ids=["ConfigMap", "git-sync"])
def test_a_swap_during_the_fetch_gives_one_revision(tmp_path, monkeypatch, root):
    names = ["a.yaml", "b.yaml"]
    write_files(tmp_path, {f"..{version}/{name}": version for version in "12" for name in names})
    write_files(tmp_path, {"..data": Path("..1")} | {name: Path("..data", name) for name in names})

    def swap():
        swap_link(tmp_path / "..data", "..2")
        shutil.rmtree(tmp_path / "..1")

    after_first_read(monkeypatch, swap)
    tree = open_source(str(tmp_path / root)).fetch()
    assert (tree.files, tree.problems) == (dict.fromkeys(names, b"2"), ())
    assert tree.identity == str(tmp_path / root)


def test_a_job_file_that_changed_or_is_too_large_is_refused(tmp_path):
    write_files(tmp_path, {"job.py": "one", "big.jar": ""})
    os.truncate(tmp_path / "big.jar", MAX_JOB_FILE_BYTES + 1)
    tree = open_source(str(tmp_path)).fetch()
    job = tree.job_file("job.py")
    write_files(tmp_path, {"job.py": "two"})
    with pytest.raises(SourceError, match="changed"):
        job.read()
    with pytest.raises(SourceError, match="256 MiB"):
        tree.job_file("big.jar")


@pytest.mark.parametrize(("name", "files"), [("jobs", ["a.yaml", "b.yaml"]), ("jobs/a.yaml", ["a.yaml"])])
def test_a_vanished_source_is_an_error_not_an_empty_tree(tmp_path, monkeypatch, name, files):
    write_files(tmp_path / "jobs", {"a.yaml": "", "b.yaml": "", "job.py": "code"})
    monkeypatch.chdir(tmp_path)
    source = open_source(name)
    tree = source.fetch()
    assert (list(tree.files), tree.identity) == (files, str(tmp_path / name))
    assert tree.job_file("job.py").read() == b"code"
    shutil.rmtree(tmp_path / "jobs")
    with pytest.raises(SourceError, match=name):
        source.fetch()


@pytest.mark.parametrize("options", [{"ref": "main"}, {"path": "a"}, {"allowed_signers": Path("keys")}])
def test_git_options_are_refused_for_a_directory(tmp_path, options):
    with pytest.raises(SourceError, match="is for Git sources"):
        open_source(str(tmp_path), **options)


def test_a_directory_loads_no_heavy_module(tmp_path):
    code = (
        "import sys; from emr_reconciler.sources.location import open_source;"
        "open_source(sys.argv[1]).fetch();"
        "print({'pathspec', 'watchdog', 'subprocess', 'structlog', 'filelock'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"
