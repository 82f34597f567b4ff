import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.data.tfds import builder as tfds_builder
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from tests.data.samples import bands, kill_when, light_field, python, save
from tests.toys import fcm

ROOT = Path(__file__).parents[2]
IDS = {"Leather": 5, "Paper": 7, "Water": 11}


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("FCM_CACHE", str(tmp_path / "cache"))
    # Should a test fall through to the download, it reaches no host.
    monkeypatch.setattr(tfds_builder.LfMaterialBuilder, "URL", "")
    return tmp_path / "tfds"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """Three class folders of the archive, whose ids count all twelve materials."""
    root = tmp_path_factory.mktemp("unpacked") / "LF_dataset"
    for material, label in IDS.items():
        for number in range(3):
            lenslet = built.to_lenslet(light_field([label, number], n=7))
            save(root / f"image/{material}/{number:03}.png", lenslet, compress_level=1)
            save(root / f"label/{material}/{number:03}.png", bands(label, 9, 0))
    return root


@pytest.fixture(scope="module")
def zipped(unpacked, tmp_path_factory):
    name = tmp_path_factory.mktemp("zipped") / "LF_dataset"
    return Path(shutil.make_archive(name, "zip", unpacked.parent))


def build(data_dir, manual_dir=None, **options):
    builder = tfds_builder.LfMaterialBuilder(data_dir=data_dir)
    config = tfds.download.DownloadConfig(manual_dir=manual_dir, **options)
    builder.download_and_prepare(download_config=config)
    return builder


def assert_right(scenes):
    assert scenes.classes == ("Leather", "Paper", "Sky", "Water")
    assert "PARTIAL build: 9 scenes of 1,200" in scenes.source.description
    assert (scenes.source.kind, scenes.source.is_paper_dataset) == ("lf_material", False)
    for index, scene in enumerate(scenes.scenes):
        stored = light_field([IDS[scene.material], index % 3], n=7)
        np.testing.assert_array_equal(scenes.views(index), np.concatenate(stored))
        label = scenes.classes.index(scene.material) + 1
        np.testing.assert_array_equal(scenes.labels(index), bands(label, 3, 0))


def test_an_archive_builds_to_what_its_folder_holds(data_dir, zipped, unpacked):
    builder = build(data_dir, zipped.parent)
    scenes = open_scenes(None, whole_grid=True)
    assert_right(scenes)
    assert scenes.source.fingerprint == open_scenes(unpacked).source.fingerprint
    assert open_scenes(data_dir).source == scenes.source
    assert all(path.is_file() for path in Path(builder.data_dir).iterdir())
    with pytest.raises(InputError, match="--view-axes none"):
        open_scenes(None, read=ReadOptions(view_axes="swap"))

    record = builder.as_data_source("train")[8]
    assert record["name"] == b"Water/002"
    np.testing.assert_array_equal(record["lenslet"][1::7, 2::7], light_field([11, 2], n=7)[1, 2])


def test_a_build_of_the_first_version_still_opens(data_dir):
    with zipfile.ZipFile(Path(__file__).with_name("built_1.0.0.zip")) as archive:
        archive.extractall(data_dir)
    scenes = open_scenes("lf_material", whole_grid=True)
    assert [scene.name for scene in scenes.scenes] == ["Wood/001"]
    np.testing.assert_array_equal(scenes.views(0).ravel(), np.arange(9 * 4 * 6 * 3) % 251)
    np.testing.assert_array_equal(scenes.labels(0), [[2, 2, 2, 2, 1, 0]] * 4)


def test_the_archive_is_downloaded_when_it_is_not_at_hand(data_dir, zipped, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=zipped.parent)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(tfds_builder.LfMaterialBuilder, "URL", f"{address}/moved.zip")
        with pytest.raises(InputError, match=r"could not be downloaded.*--manual_dir"):
            build(data_dir)
        monkeypatch.setattr(tfds_builder.LfMaterialBuilder, "URL", f"{address}/{zipped.name}")
        build(data_dir)
        server.shutdown()
    assert_right(open_scenes("lf_material", whole_grid=True))


def test_a_download_clears_its_own_leftovers_and_no_other_datasets(data_dir, zipped):
    own, other = data_dir / "downloads/lf_material", data_dir / "downloads"
    for folder in (own, other):
        (folder / "old.zip.tmp.0123").mkdir(parents=True)
    (other / "other.zip").write_text("another dataset")
    shutil.copy(zipped, own / "fetched_by_tfds.zip")
    build(data_dir)
    assert [path.name for path in own.iterdir()] == ["fetched_by_tfds.zip"]
    assert (other / "old.zip.tmp.0123").exists()


def test_inspect_opens_a_build_by_name_and_by_folder(data_dir, zipped, capsys):
    assert fcm("inspect", "lf_material") == 1
    assert "tfds build" in capsys.readouterr().err
    build(data_dir, zipped.parent)
    for source in ("lf_material", data_dir, data_dir / "lf_material/1.0.0"):
        assert fcm("inspect", source) == 0
        shown = capsys.readouterr().out
        assert all(text in shown for text in ("PARTIAL build: 9", "7x7 (9)", "Sky", "No problems"))


def test_tfds_reads_a_build_as_the_docs_show(data_dir, zipped):
    build(data_dir, zipped.parent)
    code = (
        "import tensorflow_datasets as tfds\n"
        "print(tfds.data_source('lf_material', split='train', download=False)[8]['name'])"
    )
    found = subprocess.run([sys.executable, "-c", code], cwd=data_dir, capture_output=True)
    assert b"Water/002" in found.stdout, found.stderr


def test_a_build_is_not_reused_for_other_files(data_dir, unpacked, tmp_path):
    source = shutil.copytree(unpacked, tmp_path / "manual/LF_dataset")
    build(data_dir, source.parent, max_examples_per_split=2)
    build(data_dir, source.parent)
    save(source / "label/Leather/000.png", bands(5))
    with pytest.raises(InputError, match=r"other files.*2 scenes of 1,200.*--overwrite"):
        build(data_dir, source.parent)
    again = tfds.download.GenerateMode.REUSE_CACHE_IF_EXISTS
    build(data_dir, source.parent, download_mode=again, max_examples_per_split=2)
    assert (open_scenes(None).labels(0) == 1).all()


def test_bad_sources_are_refused_by_name_and_leave_no_build(data_dir, zipped, tmp_path):
    cut = tmp_path / "cut.zip"
    cut.write_bytes(zipped.read_bytes()[:-500])
    with zipfile.ZipFile(bad := tmp_path / "bad.zip", "w") as archive:
        archive.writestr("image/Wood/001.png", "no picture")
    for source, cause in (
        (cut, "cut.zip: the archive cannot be unpacked"),
        (bad, "bad.zip/image/Wood/001.png"),
        (tmp_path / "typo", "no such folder"),
    ):
        with pytest.raises(InputError, match=cause):
            build(data_dir, source)
    assert default_source() == "synthetic"


@pytest.mark.parametrize("pattern", ["*00001-of-*", "metadata.json"])
def test_a_damaged_build_is_refused(data_dir, unpacked, pattern):
    (file,) = Path(build(data_dir, unpacked).data_dir).glob(pattern)
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(InputError, match="the build is damaged"):
        open_scenes("lf_material")


def test_a_featureless_scene_of_the_published_size_is_a_light_field(tmp_path):
    sky = save(tmp_path / "sky.jpg", np.full((2632, 3787), 200, np.uint8))
    assert tfds_builder._read(sky, origin=None).light_field.shape == (7, 7, 376, 541, 3)


@pytest.mark.skipif(not find_spec("apache_beam"), reason="the command needs the extra [tfds]")
def test_a_killed_build_is_no_build_and_the_command_finishes_it(data_dir, zipped):
    stalling = """
import sys, time
import tensorflow_datasets as tfds
from fcm_jax.data.tfds import builder as tfds_builder
read = tfds_builder._read
tfds_builder._read = lambda p, origin: time.sleep(600) if "Water" in p.parts else read(p, origin)
config = tfds.download.DownloadConfig(manual_dir=sys.argv[1])
tfds_builder.LfMaterialBuilder().download_and_prepare(download_config=config)
"""

    def second_shard_is_begun():
        if not any((data_dir / "lf_material").glob("incomplete*/*00001-of-*")):
            return False
        with pytest.raises(InputError, match="another process is building"):
            build(data_dir, zipped)
        return True

    kill_when(python(stalling, zipped), second_shard_is_begun)
    assert default_source() == "synthetic"

    command = [Path(sys.executable).with_name("tfds"), "build", "lf_material", "--manual_dir"]
    done = subprocess.run([*command, zipped.parent], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "PARTIAL build: 9 scenes" in done.stdout
    assert not list((data_dir / "lf_material").glob("incomplete*"))
    assert_right(open_scenes(None, whole_grid=True))


def test_the_dataset_folder_holds_the_same_builder(data_dir, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "datasets")
    found = tfds.core.community.builder_cls_from_module("lf_material.lf_material_dataset_builder")
    config = tfds.download.DownloadConfig(manual_dir=os.fspath(tmp_path / "typo"))
    assert found.name == "lf_material"
    with pytest.raises(SystemExit, match="no such folder"):
        found(data_dir=data_dir).download_and_prepare(download_config=config)
