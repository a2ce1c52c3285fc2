import pkgutil
import re
import shlex
from inspect import signature
from pathlib import Path

import pytest

import ite_core
from ite_core.cli import benchmark
from ite_core.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[2]
DOC_PATHS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOC_PATHS]


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", read_page(page), re.S | re.M)


def find_ite_commands(script):
    return [line for line in script.replace("\\\n", " ").splitlines() if line.startswith("ite ")]


def has_examples(page):
    return any(
        language == "python" or (language == "sh" and find_ite_commands(code))
        for language, code in find_code_blocks(page)
    )


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run_and_match_documented_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # These take up to hours, or need a download or a cluster, so only their options are checked.
    monkeypatch.setattr(benchmark, "run", lambda arguments: None)
    namespace, stdout = {}, None
    for language, code in find_code_blocks(page):
        if language == "python":
            exec(code, namespace)
            stdout = capsys.readouterr().out
        elif language == "text":
            assert stdout == code
        elif language == "sh":
            for line in find_ite_commands(code):
                command, _, redirect_path = line.partition(" > ")
                assert main(shlex.split(command, comments=True)[1:]) == 0, capsys.readouterr().err
                stdout = capsys.readouterr().out
                if redirect_path:
                    Path(redirect_path).write_text(stdout, encoding="utf-8")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_page(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(
        r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', read_page(page)
    ):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def test_readme_lists_every_page():
    assert [
        page.name for page in DOC_PATHS if f"(docs/{page.name})" not in read_page("README.md")
    ] == []


def test_architecture_lists_every_top_level_module():
    names = [module.name for module in pkgutil.iter_modules(ite_core.__path__)]
    assert [name for name in names if f"`{name}`" not in read_page("docs/architecture.md")] == []


@pytest.mark.parametrize("name", ["Study", "Outcome", "fit"])
def test_api_reference_lists_every_parameter(name):
    arguments, reference = signature(getattr(ite_core, name)).parameters, read_page("docs/api.md")
    assert [argument for argument in arguments if f"`{argument}`" not in reference] == []


@pytest.mark.parametrize("name", [module.__name__.rpartition(".")[2] for module in COMMANDS])
def test_api_reference_lists_every_cli_option(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    options = set(re.findall(r"--[\w-]+", capsys.readouterr().out)) - {"--help"}
    reference = read_page("docs/benchmarks.md" if name == "benchmark" else "docs/api.md")
    assert options - set(re.findall(r"--[\w-]+", reference)) == set()
