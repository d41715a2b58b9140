import re
import shlex
import shutil

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
STATED = re.compile(r"^(\S.*)  # => (.*)$", re.MULTILINE)


def check(value, stated):
    assert repr(value) == stated


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_give_the_stated_values(page, run, dataset, tmp_path, request):
    shutil.copytree(dataset.parent, tmp_path / "dataset")
    file = tmp_path / "dataset" / dataset.name
    file.write_text(file.read_text().replace("<script>alert(1)</script>", "dog"))  # some formats refuse that name
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    if page.name == "text.md":
        request.getfixturevalue("gpt2_files"), request.getfixturevalue("bert_files")
    names = {"check": check}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(STATED.sub(lambda line: f"check(({line[1]}), {line[2]!r})", code), names)
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "pix2seq-tok":
                run(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https://)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
