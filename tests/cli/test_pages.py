"""The examples of the pages on attacks and defences, as they are written, with fewer steps."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
FEW_STEPS = {
    "train": ["--steps", "100"],
    "craft": ["--steps", "5"],
    "margin": ["--steps", "2"],
    "audit": ["--steps", "2", "--trials", "50"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["attacks.md", "defences.md"])
def test_the_commands_run(cli, page):
    for line in blocks(page, "sh")[0].splitlines():
        words = shlex.split(line)[1:]
        code, out, err = cli(*words, *FEW_STEPS.get(words[0], ()))
        assert code == 0 and out, f"{line}\n{err}"


def test_the_python_example_runs(cli, capsys):
    exec(blocks("attacks.md", "python")[0], {})
    assert float(capsys.readouterr().out) > 0.5


def test_links_between_pages_lead_somewhere():
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))
    ]
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                f"{page.name}: {link}"
            )
    assert links
