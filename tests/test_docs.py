"""The manual's examples give the output that it shows, and its links lead somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sysconfig
from urllib.parse import unquote

import pytest

from tests.conftest import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("corpora/*.md")])
BLOCK = re.compile(r"^(?P<indent> *)```(?P<kind>\w*)\n(?P<text>.*?)^(?P=indent)```", re.M | re.S)
# A command goes on past a line that ends in a backslash, and its output up to the next command.
COMMAND = re.compile(r"^ *\$ (?:scripts/run )?((?:.*\\\n)*.*)\n((?:(?! *\$ ).*\n)*)", re.M)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    blocks = BLOCK.finditer(page.read_text("utf-8"))
    return [block for block in blocks if block["kind"] in ("console", "pycon")]


def run_console(block):
    commands = COMMAND.findall(re.sub(f"(?m)^{block['indent']}", "", block["text"]))
    assert commands, f"no command in {block['text']!r}"
    for command, shown in commands:
        done = subprocess.run(
            ["bash", "-c", command], input="", capture_output=True, encoding="utf-8", timeout=300
        )
        story = f"$ {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == 0, story
        matches = doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS)
        assert matches, f"{story}\nbut the page shows:\n{shown}"


def run_pycon(block, page, namespace):
    """Returns the namespace as the block leaves it."""
    line = block.string.count("\n", 0, block.start("text"))
    test = doctest.DocTestParser().get_doctest(block["text"], namespace, page.name, page, line)
    assert test.examples, f"no example in {block['text']!r}"
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    return test.globs


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "corpora", tmp_path / "corpora")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONUTF8", "1")
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        if block["kind"] == "console":
            run_console(block)
        else:
            namespace = run_pycon(block, page, namespace)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links(page):
    broken = []
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / unquote(path) if path else page
        if not target.exists():
            broken.append(path)
        elif anchor and target.suffix == ".md" and unquote(anchor) not in anchors(target):
            broken.append(f"{path}#{anchor}")
    assert not broken
