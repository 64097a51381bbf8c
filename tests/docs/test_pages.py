import re
import shlex
import subprocess

import pytest

from tests.docs import cli_reference
from tests.docs.pages import PAGES, blocks, prose, shell_lines
from wattsweep.cli.app import build_command

COMMANDS = cli_reference.commands(build_command())
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES["README.md"].read_text()))
    assert linked == PAGES.keys() - {"README.md"}


def test_the_command_line_reference_is_current():
    assert cli_reference.PAGE.read_text() == cli_reference.page(), "run `make docs`"


@each_page
def test_commands_are_shown_where_the_tests_look_for_them(page):
    elsewhere = prose(page), *blocks(page, ""), *blocks(page, "console"), *blocks(page, "bash")
    for text in elsewhere:
        assert not re.search(r"^(    |\$ )(sudo )?wattsweep ", text, re.M)
    subprocess.run(["bash", "-n"], input="".join(blocks(page, "sh")), text=True, check=True)


@each_page
def test_every_command_and_flag_that_is_named_exists(page):
    in_prose = re.findall(r"`((?:sudo )?wattsweep [^`]*)`", prose(page))
    for line in [*shell_lines(page), *in_prose]:
        words = shlex.split(line, comments=True)
        words = words[words[0] == "sudo" : words.index("--") if "--" in words else None]
        if words[0] != "wattsweep" or words[1] == "--help":
            continue
        command = COMMANDS.get(" ".join(words[1:3])) or COMMANDS[words[1]]
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line


def test_the_way_of_a_setting_and_of_a_sample_names_real_files_and_at_most_15():
    (diagram,) = blocks(PAGES["architecture.md"], "text")
    root, column = PAGES["README.md"].parent, diagram.index("THE SAMPLE") - diagram.index("THE SET")
    packages = ("orchestrator/wattsweep", "agents/wattsweep_agents", "core/wattsweep_core")
    for side in (slice(column), slice(column, None)):
        files = [f for line in diagram.splitlines() for f in re.findall(r"\S+\.py", line[side])]
        assert 10 <= len(files) <= 15
        for file in files:
            assert any((root / package / file).exists() for package in packages), file
