"""The manual's examples run, its commands parse and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest

from mrisbl.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    plain = [re.split(r" [|<>] |;", line)[0] for line in lines if line.startswith("mrisbl ")]
    return [shlex.split(line, comments=True)[1:] for line in plain]


def pages_with(wanted):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


def check_options(words):
    """Parse without converting, since the files that the example names are not here."""
    context = click.Context(main)
    while isinstance(context.command, click.Group) and words and words[0][0] != "-":
        command = context.command.get_command(context, words[0])
        assert command, words
        context, words = click.Context(command, context), words[1:]
    context.command.make_parser(context).parse_args(words)


@pages_with(lambda page: blocks(page, "sh"))
def test_commands_and_options_exist(page):
    for block in blocks(page, "sh"):
        for words in commands(block):
            check_options(words)


@pytest.mark.parametrize("name", main.list_commands(None))
def test_help_has_an_example_that_parses(cli, name):
    examples = commands(re.sub(r"(?m)^ +", "", cli(name, "--help").stdout))
    assert any(words[0] == name for words in examples)
    for words in examples:
        check_options(words)


def self_contained(page):
    found = map(commands, blocks(page, "sh"))
    return [block for block in found if block and block[0][0] in ("simulate", "demo")]


@pytest.mark.slow
@pages_with(self_contained)
def test_commands_that_make_their_own_data_run(cli, page):
    for block in self_contained(page):
        for words in block:
            cli(*words)


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names) > 1
    if page.name == "python.md":
        truth = abs(names["truth"])
        assert np.linalg.norm(abs(names["images"].mean) - truth) < 0.1 * np.linalg.norm(truth)


@pages_with(lambda page: True)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
