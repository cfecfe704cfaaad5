"""A real Git repository for tests to commit to."""

import subprocess
from pathlib import Path


def write_files(root, files):
    """Writes text or bytes to each relative path. None deletes, and a Path makes a link to it."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


class Repo:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.url = self.path.as_uri()
        self.git("init", "--quiet", "--initial-branch=main", "--template=")

    def git(self, *arguments):
        command = ["git", "-C", str(self.path), *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def commit(self, files, *options):
        """Commits as `write_files` writes, with any options of `git commit`. Returns the hash."""
        write_files(self.path, files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Edit", *options)
        return self.git("rev-parse", "HEAD")
