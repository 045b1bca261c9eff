"""The examples of the pages on attacks and defences, as they are written, with fewer steps."""

import re
import shlex
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
FEW_STEPS = {
    "train": ["--steps", "30"],
    "craft": ["--steps", "5"],
    "margin": ["--steps", "2"],
    "audit": [
        "--steps",
        "2",
        "--trials",
        "20",
        "--schedule",
        "strike",
        "--tap",
        "preprocessed",
        "--tier",
        "template",
    ],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["attacks.md", "defences.md", "ssvep.md", "audit.md"])
def test_the_commands_run(cli, page):
    for line in blocks(page, "sh")[0].splitlines():
        words = shlex.split(line)[1:]
        code, out, err = cli(*words, *FEW_STEPS.get(words[0], ()))
        assert code == 0 and out, f"{line}\n{err}"


def test_a_newcomer_adds_a_defence_and_an_attack(cli, monkeypatch):
    Path("mine.py").write_text("\n".join(blocks("extending.md", "python")), "utf-8")
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    for line in "".join(blocks("extending.md", "sh")).splitlines():
        words = shlex.split(line)[1:]
        code, out, err = cli(*words, *{**FEW_STEPS, "demo": ["--trials", "20"]}.get(words[0], ()))
        assert code == 0 and out, f"{line}\n{err}"
    assert "lowpass" in out and "strikes, one_step" in out and "aware.npz" in out
    del sys.modules["mine"]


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
