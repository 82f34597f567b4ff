"""The names of `fcm predict`'s outputs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from fcm_jax.inference import files


def write(planned):
    with files.reserved(planned) as job:
        time.sleep(0.01)  # as the model would, while the stem is still free
        job.file(".json").write_text(json.dumps({"input": str(job.source), "shares": {}}))
    return job.stem


def test_commands_that_planned_the_same_stem_keep_their_own_results(tmp_path):
    sources = [tmp_path / f"cam{number}/001.jpg" for number in range(4)]
    plans = [files.plan_jobs([source], tmp_path)[0] for source in sources]
    assert {job.stem for job in plans} == {"001"}
    with ThreadPoolExecutor(4) as commands:
        stems = list(commands.map(write, plans))
    inputs = [json.loads((tmp_path / f"{stem}.json").read_text())["input"] for stem in stems]
    assert inputs == list(map(str, sources))
    assert len(list(tmp_path.iterdir())) == 4


def test_equal_names_cost_a_few_looks_each_and_find_their_files_again(tmp_path, monkeypatch):
    sources = [tmp_path / f"scene{number}/rgb/0.png" for number in range(40)]
    stems = [write(job) for job in files.plan_jobs(sources, tmp_path)]
    assert stems == ["rgb_0", *(f"rgb_0_{number}" for number in range(2, 41))]
    looks, owner = [], files._owner
    monkeypatch.setattr(files, "_owner", lambda job: looks.append(job) or owner(job))
    assert [job.stem for job in files.plan_jobs(sources[::-1], tmp_path)] == stems[::-1]
    assert len(looks) <= 3 * len(sources)
