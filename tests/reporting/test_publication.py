import csv
import shutil
import subprocess

import pytest

from fcm_jax.reporting.publication import write_confusion, write_table
from tests.toys import fcm, read_json

NAMES = ["=1+1", "50% R&D_#1", r"\input{x}$^~", "[a] <b>|", "*B\xe9ton, --\n2", "$x$"]


def read_csv(path):
    return list(csv.reader(path.read_text("utf-8").splitlines()))


def text_of(pdf):
    return subprocess.run(["pdftotext", "-layout", pdf, "-"], capture_output=True, text=True).stdout


def test_names_are_no_formulas_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t", "x", [["Class", "Score"], *([name, -1.5] for name in NAMES)])
    names, scores = zip(*read_csv(tmp_path / "t.csv")[1:], strict=True)
    assert list(names) == ["'=1+1", *NAMES[1:4], "*B\xe9ton, -- 2", "$x$"]
    assert set(scores) == {"-1.5"}
    assert r"50\% R\&D\_\#1 & -1.5 \\" in (tmp_path / "t.tex").read_text("utf-8")


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler"
)
def test_names_come_out_of_latex_and_the_figure_as_they_went_in(tmp_path):
    write_confusion(tmp_path, "two\nlines \\stop", NAMES, [[1] * 6] * 6)
    page = r"\documentclass{article}\begin{document}\input{report-confusion}\end{document}"
    (tmp_path / "page.tex").write_text(page)
    command = ["pdflatex", "-interaction=nonstopmode", "page.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    assert all(text in text_of(tmp_path / "page.pdf") for text in ("50% R&D", "input", "[a]", "--"))
    assert all(name in text_of(tmp_path / "report-confusion.pdf") for name in NAMES[:4] + NAMES[5:])


def test_the_tables_of_eval_hold_its_metrics(toy_run, tmp_path):
    assert fcm("eval", "--checkpoint", toy_run, "--task", "segment", "--out", tmp_path) == 0
    metrics = read_json(tmp_path / "metrics.json")
    scores = {row[0]: float(row[2]) / 100 for row in read_csv(tmp_path / "report-scores.csv")[1:]}
    expected = metrics["per_class"] | {"Mean IoU": metrics["mean_iou"]}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    counts = [list(map(int, row[1:])) for row in read_csv(tmp_path / "report-confusion.csv")[1:]]
    assert counts == metrics["confusion"]
    for name in ("confusion", "training", "maps"):
        assert (tmp_path / f"report-{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", ["table1.tex", "results.csv", "figure5.png", "report-scores.csv"])
def test_a_users_own_table_or_figure_is_never_replaced(name, toy_run, toy_data, tmp_path, capsys):
    (tmp_path / name).write_text("mine")
    ablate = ["ablate", "--workdir", tmp_path, "--data", toy_data]
    evaluate = ["eval", "--checkpoint", toy_run, "--out", tmp_path]
    assert fcm(*(evaluate if name.startswith("report") else ablate)) == 1
    assert f"{name} was written by something else" in capsys.readouterr().err
