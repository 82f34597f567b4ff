import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from fcm_jax.cli.main import COMMANDS
from tests.toys import fcm

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_does_not_wait_for_jax(command):
    result = run(sys.executable, "-X", "importtime", "-m", "fcm_jax", *command.split(), "--help")
    assert f"usage: fcm {command}" in result.stdout
    assert "jaxlib" not in result.stderr


def test_an_unknown_command_lists_the_known_ones(capsys):
    assert fcm("trian") == 2
    assert "train" in capsys.readouterr().err


@pytest.mark.parametrize("script", ["train", "eval"])
def test_the_scripts_are_the_commands(script, tmp_path):
    assert (
        f"fcm {script}" in run(sys.executable, ROOT / f"{script}.py", "--help", cwd=tmp_path).stdout
    )


def test_a_wheel_works_outside_the_checkout(toy_run, tmp_path):
    pytest.importorskip("build")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "zipfile", "--extract", wheel, tmp_path / "site")
    for name in ("shipped", "shipped-small", "angular"):
        assert (
            tmp_path / f"site/fcm_jax/runs/weights/{name}/head.safetensors"
        ).stat().st_size < 5e6
    assert not (tmp_path / "site/datasets").exists()

    # Without `site`, the editable install of the checkout is out of sight.
    paths = [str(tmp_path / "site"), sysconfig.get_path("purelib")]
    program = f"import sys; sys.path += {paths}; import fcm_jax.__main__"
    arguments = ["eval", "--checkpoint", toy_run, "--out", "out"]
    run(sys.executable, "-S", "-c", program, *arguments, cwd=tmp_path)
    assert "Confusion matrix" in (tmp_path / "out/report.html").read_text()
