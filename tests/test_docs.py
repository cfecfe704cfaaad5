"""Keeps the manual true. To rewrite docs/commands.md: python -m tests.test_docs"""

import re
from enum import EnumType
from pathlib import Path

import pytest

from emr_reconciler import __version__
from emr_reconciler.cli import app
from tests.support.loading import load
from tests.support.world import run_cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "manifests/README.md"]
COMMANDS = {name: app.load_command(name) for name in app.COMMANDS}
INTRODUCTION = """\
# Commands

Results go to standard output and logs to standard error, as JSON off a terminal. A `--once` that wrote nothing and
needs nobody prints nothing off a terminal. Credentials, the region and `AWS_ENDPOINT_URL` come from boto3's own chain.
Durations read `90s`, `10m`, `2h` or `1d`. `--install-completion` sets up your shell.

| Exit code | Meaning |
|---|---|
| 0 | Fine or progressing; also when another controller holds the lock and is working, and after SIGTERM |
| 1 | Bad input, an AWS error, or a lock whose holder has [stalled](outages.md#progress) |
| 2 | Wrong usage |
| 3 | Something [needs a person](lifecycle.md#when-a-person-is-needed) |
| 4 | `plan --exit-code` found changes, and neither 1 nor 3 applies |
| 130 | Ctrl-C stopped `--once` or `--wait`. What was sent goes on in EMR |

Options marked * can also be set as `EMR_RECONCILER_<FLAG>`: `--prune-after` is `EMR_RECONCILER_PRUNE_AFTER`. An option
is explained where it first appears. `python -m tests.test_docs` writes this page from the program.
"""


def reference():
    sections, explained = [INTRODUCTION], set()
    for name, command in COMMANDS.items():
        about, _, examples = command.help.partition("\b")
        arguments = [each.metavar or each.name.upper() for each in command.params if each.param_type_name == "argument"]
        rows, repeated = [], []
        for option in (each for each in command.params if each.param_type_name == "option" and not each.hidden):
            flag = f"`{' / '.join([*option.opts, *option.secondary_opts])}`" + "*" * bool(option.envvar)
            kind = option.type_descriptor.annotation
            choices = list(kind) if isinstance(kind, EnumType) else ()
            text = option.help + (f" One of {', '.join(choices)}." if choices else "")
            text += f" Default: {option.default}." if option.default and not option.is_flag else ""
            (repeated if (flag, text) in explained else rows).append((flag, text))
            explained.add((flag, text))
        table = "".join(f"| {flag} | {text} |\n" for flag, text in rows)
        parts = [
            f"## {' '.join([name, *arguments])}\n",
            f"{about.strip()}\n",
            "```sh\n" + "".join(f"{line.strip()}\n" for line in examples.strip().splitlines()[1:]) + "```\n",
            table and f"| Option | |\n|---|---|\n{table}",
            repeated and f"Also {', '.join(flag for flag, _ in repeated)}.\n",
        ]
        sections.append("\n".join(filter(None, parts)).replace("`*", "`\\*"))
    return "\n".join(sections)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), __doc__


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_with_an_example(name):
    assert re.search(rf"Examples?:\n +emr-reconciler {name}\b", run_cli(name, "--help").out)


def test_the_version_is_the_changelogs():
    assert run_cli("--version").out == f"emr-reconciler {__version__}\n"
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
class TestEachPage:
    def test_its_manifests_are_valid(self, page):
        blocks = re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
        assert load(*(block for block in blocks if "apiVersion: emr-reconciler" in block)).problems == ()

    def test_its_commands_have_those_options(self, page):
        for name, rest in re.findall(r"emr-reconciler ([a-z-]+)((?: [^\s`|#>]+)*)", page.read_text()):
            if name in COMMANDS:
                known = {flag for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts)}
                assert set(re.findall(r" (--[a-z-]+)", rest)) <= known | {"--help"}, name + rest

    def test_its_links_lead_somewhere(self, page):
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), target
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference())
