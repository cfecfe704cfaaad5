import json

import pytest

from tests.support.world import run_cli


@pytest.fixture
def imported(tmp_path):
    """Imports text or data from a file, and saves the manifest as `result.file`."""

    def run(content, *options, name=None):
        source = tmp_path / (name or ("input.yaml" if isinstance(content, str) else "input.json"))
        source.write_text(content if isinstance(content, str) else json.dumps(content))
        result = run_cli("import", source, *options)
        result.file = tmp_path / "manifest.yaml"
        result.file.write_text(result.out)
        return result

    return run
