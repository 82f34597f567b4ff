import dataclasses
import shutil

import numpy as np
import pytest

from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import Split
from fcm_jax.errors import InputError
from fcm_jax.runs.config import RunConfig, StopRule
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import read_model
from fcm_jax.training.feed import make_feeds
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.plan import Plan
from fcm_jax.training.resolve import plan_run
from fcm_jax.training.run import open_run, run_plan
from tests import toys
from tests.data.samples import save
from tests.toys import TINY, fcm, log_lines, read_json

TOY_OPTIONS = ["--validate-every", 30, *TINY]


@pytest.fixture
def copied_run(toy_run, tmp_path):
    return shutil.copytree(toy_run, tmp_path / "copy")


def test_a_run_learns_and_leaves_its_records(toy_run):
    lines = log_lines(toy_run)
    assert [line["step"] for line in lines] == list(range(10, 91, 10))
    assert lines[-1]["loss"] < 0.5 * lines[0]["loss"]
    assert lines[-1]["validation_accuracy"] > 0.9
    best = max(lines[2::3], key=lambda x: (x["validation_accuracy"], -x["validation_loss"]))
    assert read_model(toy_run).step == best["step"]


def test_tensorboard_reads_the_same_losses(toy_run):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    found = events.EventAccumulator(str(toy_run)).Reload().Scalars("loss")
    assert [event.value for event in found] == pytest.approx(
        [x["loss"] for x in log_lines(toy_run)]
    )


def test_an_epoch_holds_every_training_patch_once_and_no_other_scene(toy_data, tmp_path):
    plan = plan_run(
        TrainOptions(tmp_path, (str(toy_data),), preset="paper", views=3, patch_size=16)
    )
    feed, names = make_feeds(plan)[0], [scene.name for scene in plan.scenes.scenes]
    assert {names[i] for i in plan.train.grid[:, 0]} == set(plan.split.train)
    assert {names[i] for i in plan.validation.grid[:, 0]} == set(plan.split.validation)

    def patches(batches):
        micros = [micro for batch in batches for micro in batch]
        real = [np.asarray(m.inputs["views"])[np.asarray(m.targets).any(-1)] for m in micros]
        return [patch.tobytes() for patch in np.concatenate(real)]

    fixed = patches(feed.in_order())
    shuffled = patches(feed.shuffled(range(1, len(feed) // 64 + 2)))[: len(feed)]
    assert len(set(fixed)) == len(fixed) == len(feed)
    assert shuffled != fixed
    assert sorted(shuffled) == sorted(fixed)


def test_more_steps_continue_even_after_the_data_has_moved(copied_run, toy_data, tmp_path, capsys):
    before, moved = log_lines(copied_run), shutil.copytree(toy_data, tmp_path / "moved")
    assert fcm("train", "--workdir", copied_run, "--data", moved, "--steps", 90, *TOY_OPTIONS) == 0
    assert "has finished" in capsys.readouterr().out
    assert fcm("train", "--workdir", copied_run, "--data", moved, "--steps", 93, *TOY_OPTIONS) == 0
    assert "Resuming from step 90" in capsys.readouterr().out
    assert log_lines(copied_run)[:-1] == before
    assert log_lines(copied_run)[-1]["step"] == 93


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--views", 1], "views was 3 and is now 1"),
        (["--learning-rate", 0.01], "learning-rate was 0.001 and is now 0.01"),
        (["--emphasis", 6], "emphasis was 1.0 and is now 6.0"),
        (["--seed", 1], "seed was 0 and is now 1"),
        ([], "the data was"),
    ],
)
def test_a_changed_run_is_refused(copied_run, toy_data, tmp_path, capsys, change, named):
    data = shutil.copytree(toy_data, tmp_path / "data")
    if not change:
        np.save(data / "image/Metal/0.npy", toys.plain_scene("Metal", seed=99))
    config = (copied_run / "config.json").read_bytes()
    assert fcm("train", "--workdir", copied_run, "--data", data, *TOY_OPTIONS, *change) == 1
    assert named in capsys.readouterr().err
    assert (copied_run / "config.json").read_bytes() == config


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "checkpoints/7/mine.txt"])
def test_someone_elses_files_are_left_alone(toy_data, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    before = sorted(tmp_path.rglob("*"))
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *TINY) == 1
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_run_stops_once_validation_loss_stops_falling(toy_data, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("kept")
    # The rate is too small to change a weight.
    schedule = [
        "--learning-rate",
        1e-20,
        "--validate-every",
        2,
        "--decay-every",
        2,
        "--epochs",
        100,
    ]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *schedule, *TINY) == 0
    assert "stopped falling" in capsys.readouterr().out
    lines = log_lines(tmp_path)
    best = min(lines, key=lambda line: line["validation_loss"])["step"]
    assert lines[-1]["step"] == best + 6
    assert RunFolder(tmp_path).steps() == [best + 6, best + 4, best]
    assert (tmp_path / "notes.txt").read_text() == "kept"


@pytest.mark.parametrize(("rate", "cause"), [(1e30, "not finite"), (10, "collapsed")])
def test_a_run_that_cannot_learn_stops_and_says_so(toy_data, tmp_path, capsys, rate, cause):
    options = ["--preset", "paper"] if cause == "not finite" else []
    options += ["--views", 1, "--steps", 600, "--learning-rate", rate, *TINY]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--views", 5], "3x3"),
        (["--views", 0], "--views"),
        (["--patch-size", 64], "--patch-size 64"),
        (["--steps", 0], "--steps"),
        (["--emphasis", 6, "--views", 1, *TINY], "this run reads one"),
        (["--emphasis", 0], "--emphasis is 0"),
        (["--emphasis", 6, "--model", "center"], "--emphasis is for"),
        (["--steps", 5, "--epochs", 5], "both set"),
        (["--init-from", "nowhere"], "nowhere"),
        (["--processes", 2], "--coordinator"),
    ],
)
def test_impossible_requests_are_refused(toy_data, tmp_path, capsys, options, named):
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) in (1, 2)
    assert named in capsys.readouterr().err


def test_fine_tuning_keeps_the_parents_model_and_split_whatever_the_seed(toy_run, toy_dense_run):
    patch, dense = (RunConfig.read(run / "config.json") for run in (toy_run, toy_dense_run))
    assert dense.recipe.seed != patch.recipe.seed
    assert dense.model == dataclasses.replace(patch.model, task="segment")
    assert read_json(toy_dense_run / "split.json") == read_json(toy_run / "split.json")
    assert log_lines(toy_dense_run)[0]["accuracy"] > 0.7


def test_scenes_that_the_parent_saw_are_never_test_scenes(toy_run, toy_data, tmp_path):
    data = shutil.copytree(toy_data, tmp_path / "data")
    np.save(data / "image/Metal/new.npy", toys.plain_scene("Metal", seed=99))
    plan = plan_run(TrainOptions(tmp_path / "run", (str(data),), init_from=toy_run, seed=3))
    parent = read_json(toy_run / "split.json")
    assert not set(plan.split.test) & {*parent["train"], *parent["validation"]}
    assert sum(map(len, vars(plan.split).values())) == 19


def test_fine_tuning_may_add_emphasis_and_says_so(toy_run, tmp_path, capsys):
    command = ["train", "--workdir", tmp_path, "--init-from", toy_run, "--batch-size", 8]
    assert fcm(*command, "--emphasis", 2, "--steps", 1) == 0
    assert "fcm with emphasis 2," in capsys.readouterr().out
    assert fcm(*command, "--emphasis", 3) == 1
    assert "emphasis was 2.0 and is now 3.0" in capsys.readouterr().err


def test_a_steps_folder_is_no_workdir(copied_run, toy_data, capsys):
    step = copied_run / "checkpoints/90"
    assert fcm("train", "--workdir", step, "--data", toy_data, "--steps", 1, *TINY) == 1
    assert "--init-from" in capsys.readouterr().err
    assert read_model(step).step == 90


@pytest.mark.slow
def test_a_config_trains_on_another_split_with_no_options(toy_run, toy_data, tmp_path):
    config, scenes = RunConfig.read(toy_run / "config.json"), open_scenes(toy_data)
    names = [scene.name for scene in scenes.scenes]
    config = dataclasses.replace(config, stop=StopRule(2, False, 2))
    with open_run(tmp_path) as (folder, _):
        run_plan(folder, Plan.of(config, scenes, Split(tuple(names[::2]), (), tuple(names[1::2]))))
    assert read_json(tmp_path / "split.json")["test"] == names[1::2]
    assert RunConfig.read(tmp_path / "config.json").data.split_digest != config.data.split_digest
    assert fcm("train", "--workdir", tmp_path, "--steps", 3) == 0


@pytest.fixture
def scribbled(tmp_path):
    mask = np.zeros((40, 48), np.uint8)
    mask[5:35, 10], mask[5:35, 40] = 1, 2
    for seed, name in enumerate(["bench", "door", "wall"]):
        save(tmp_path / f"data/images/{name}.npy", toys.plain_scene("Wood", seed))
        save(tmp_path / f"data/labels/{name}.png", mask)
    save(tmp_path / "data/classes.csv", "value,class\n1,Cork\n2,Felt\n")
    return tmp_path / "data"


@pytest.mark.slow
def test_scribbles_train_maps_and_the_held_out_scene_is_named(scribbled, tmp_path, capsys):
    command = ["train", "--workdir", tmp_path / "run", "--data", scribbled, "--steps", 1, *TINY]
    assert fcm(*command, "--task", "patch") == 1
    assert "--task segment" in capsys.readouterr().err
    assert fcm(*command) == 0
    [held_out] = read_json(tmp_path / "run/split.json")["test"]
    assert f"testing, and never trained on: {held_out}." in capsys.readouterr().out
    assert read_json(tmp_path / "run/config.json")["model"]["task"] == "segment"
    assert fcm(*command) == 0


def test_whole_masks_that_are_smaller_than_a_patch_are_no_scribbles(toy_data, tmp_path):
    with pytest.raises(InputError, match="Try a smaller one"):
        plan_run(TrainOptions(tmp_path, (str(toy_data),)))


@pytest.mark.parametrize("model", ["center", "segmenter", "two-stream"])
def test_layers_is_refused_where_there_is_no_cnn(toy_data, tmp_path, model):
    with pytest.raises(InputError, match="--layers is the depth"):
        plan_run(TrainOptions(tmp_path, (str(toy_data),), model=model, views=1, layers=2))
