"""What `fcm inspect` says of a scene folder or a build."""

import collections
from collections.abc import Hashable, Iterable
from pathlib import Path

import numpy as np

from fcm_jax.data import decoding, sources
from fcm_jax.data.decoding import SceneInfo
from fcm_jax.data.duplicates import list_copies
from fcm_jax.data.findings import Findings
from fcm_jax.data.folders.entries import UnlabelledError, picture_entries
from fcm_jax.data.scenes import SceneSet
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME, DataOptions
from fcm_jax.text import format_count, format_list

_PROBLEMS_SHOWN = 20


def summarise(folder: str | Path, read: DataOptions) -> str:
    """Opens the data as training does, but goes on after a problem and lists them all."""
    findings = Findings(collect=True)
    try:
        stored = sources.find_stored(folder, read)
    except UnlabelledError as error:
        if not (entries := picture_entries(Path(folder), read)):
            raise
        stored = sources.unlabelled(entries, read)
        findings.note(f"These scenes can be mapped, but not trained on or scored: {error}")
    # Only central views go into the cache, so the checks of the other views follow by hand.
    data, found = sources.decode(stored, 1, False, read, findings)
    problems = findings.problems
    try:
        decoding.check_view_axes(found, read.view_axes)
        decoding.check_one_kind(found)
    except InputError as error:
        problems.append(str(error))

    infos = list(found.values())
    rows = {
        "layouts": _tally(f"{info.layout}, {info.samples}" for info in infos),
        "grids": _tally("{}x{}".format(*info.grid) for info in infos),
        "sizes": _tally("{1}x{0}".format(*info.size) for info in infos),
        "disparity": _disparity(infos),
        "duplicates": format_list(list_copies(data.scenes), 10) or "none",
        "split": _tally(scene.side for scene in data.scenes if scene.side),
    }
    lines = [f"{folder}: {stored.build or format_count(len(stored.origins), 'scene')}", ""]
    lines += [*_class_table(data), ""] if stored.cache_labels else []
    lines += [f"{name:11} {text}" for name, text in rows.items() if text]
    lines += [f"{'note':11} {note}" for note in findings.notes]
    lines += ["", f"{format_count(len(problems), 'problem')}:" if problems else "No problems."]
    lines += [f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"  and {len(problems) - _PROBLEMS_SHOWN:,} more")
    return "\n".join(lines)


def _class_table(data: SceneSet) -> list[str]:
    """Each label's share of the pixels, and how many scenes and masks each class folder holds."""
    pixels = np.zeros(IGNORE + 1, np.int64)
    for index in range(len(data.scenes)):
        pixels += np.bincount(data.labels_with_sets(index).ravel(), minlength=IGNORE + 1)
    names = dict(enumerate([OTHER_NAME, *data.classes, *data.sets])) | {IGNORE: "(ignored)"}
    in_folders = [scene for scene in data.scenes if scene.material in scene.name.split("/")[:-1]]
    scenes = collections.Counter(scene.material for scene in in_folders)
    masks = collections.Counter(scene.material for scene in in_folders if scene.has_mask)
    width = max(map(len, names.values()))
    lines = [f"{'class':{width}}  {'scenes   masks  ' if scenes else ''}pixels"]
    for label, name in names.items():
        if pixels[label] or scenes[name]:
            counts = f"{scenes[name]:6,}  {masks[name]:6,}  " if scenes else ""
            lines.append(f"{name:{width}}  {counts}{pixels[label] / pixels.sum():6.1%}")
    return lines


def _tally(items: Iterable[Hashable]) -> str:
    return format_list(
        (f"{item} ({n:,})" for item, n in collections.Counter(items).most_common()), 5
    )


def _disparity(scenes: list[SceneInfo]) -> str:
    ranges = np.array([scene.disparity for scene in scenes if scene.disparity])
    return f"{ranges.min():+.2f} to {ranges.max():+.2f} pixels per view" if len(ranges) else ""
