"""The Python examples in the README and in docs/, on toy inputs.

A page's examples run in order, in one namespace and an empty folder. Each picture, video, exported
model, scene folder or run that they name in quotes is put there first: see `provide`.
"""

import ast
import re
import shutil
import textwrap
from pathlib import Path

import cv2
import einops
import numpy as np
import pytest
from PIL import Image

import fcm_jax
from fcm_jax.models import spec
from tests import toys

ROOT = Path(__file__).parents[1]


def examples(page):
    """As a syntax tree whose line numbers are the page's."""
    text, tree = page.read_text(), ast.parse("")
    for block in re.finditer(r"^ *```py(?:thon)?\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        tree.body += ast.parse(lines_before + textwrap.dedent(block[1]), page).body
    return tree


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page_with_examples = pytest.mark.parametrize(
    "page", [page for page in PAGES if "```py" in page.read_text()], ids=lambda page: page.name
)


def provide(name, request, trains):
    """Makes the input that a string in an example stands for, if it stands for one."""
    path, scene = Path(name), toys.plain_scene("Wood", size=(140, 140), views=7)
    if path.suffix in (".png", ".jpg", ".mp4", ".npy", ".jax", ".onnx"):
        path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        Image.fromarray(einops.rearrange(scene, "u v y x rgb -> (y u) (x v) rgb")).save(path)
    elif path.suffix == ".jpg":
        Image.fromarray(scene[3, 3]).save(path)
    elif path.suffix == ".npy":
        np.save(path, scene)
    elif path.suffix == ".mp4":
        writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*"mp4v"), 10, (140, 140))
        for frame in scene[3, :2]:
            writer.write(frame)
        writer.release()
    elif path.suffix in (".jax", ".onnx"):
        run = request.getfixturevalue("toy_dense_run")
        assert toys.fcm("export", "--checkpoint", run, "--size", "48x32", "--out", path) == 0
    elif name.startswith("my_"):
        toys.write_scenes(path, 4, masks=True, size=(140, 140))
    elif name.startswith("runs/") and not trains:
        shutil.copytree(request.getfixturevalue("toy_dense_run"), path)


@each_page_with_examples
def test_what_the_examples_import_exists(page):
    imports = [s for s in examples(page).body if isinstance(s, ast.Import | ast.ImportFrom)]
    assert imports
    exec(compile(ast.Module(imports, []), page, "exec"), {})


@pytest.mark.slow
@pytest.mark.network
@each_page_with_examples
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spec, "_PLUGGED_IN", {})
    tree = examples(page)
    constants = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    for name in constants:
        if isinstance(name, str) and re.fullmatch(r"\w[\w/-]*(\.\w+)?", name):
            provide(name, request, trains="fcm_jax.train(" in ast.unparse(tree))
    exec(compile(tree, page, "exec"), {"__name__": "__main__"})


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/python.md").read_text()
    assert [name for name in fcm_jax.__all__ if f"`{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{target}#{anchor}"
