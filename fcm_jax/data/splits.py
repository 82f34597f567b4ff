"""Which scenes train, which choose the checkpoint, and which test."""

import collections
import dataclasses
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from fcm_jax import cache, storage
from fcm_jax.data.duplicates import group_copies
from fcm_jax.data.folders.file_names import SIDE_WORD, SIDES, side_of
from fcm_jax.data.scenes import Scene
from fcm_jax.data.tables import pick_columns, read_rows, read_text
from fcm_jax.errors import InputError
from fcm_jax.text import format_count, format_list, normalize_name

log = logging.getLogger(__name__)

TEST_SHARE = 0.3
VALIDATION_SHARE = 0.15
"""Of what is left after the test scenes."""

_NO_SCENE = re.compile(r"#.*|(scene|file|image|path|name)[ _]?(name|path)?s?", re.IGNORECASE)
"""A comment or a header in a list."""


@dataclasses.dataclass(frozen=True)
class Split:
    """Scene names. No scene, and no copy of one, is on two sides."""

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]


def make_split(scenes: Sequence[Scene], seed: int, test_share: float = TEST_SHARE) -> Split:
    """A split by scene, class by class. It depends on the seed and the content, not on order."""
    given = {scene.name: scene.side for scene in scenes if scene.side}
    sides = _assign(scenes, seed, test_share, given)
    if given:
        log.info("The data's folders give its split. Only --split gives another.")
        if moved := [name for name in given if sides[name] != given[name]]:
            log.info(f"Moved out of the held-out folders, to their copies: {format_list(moved)}.")
        if "validation" not in given.values():
            sides |= _take_validation([s for s in scenes if s.side and sides[s.name] == "train"])
        return _as_split(sides)
    tested = {scene.material for scene in scenes if sides[scene.name] == "test"}
    if test_share and not tested:
        log.info("Too few scenes to hold any out for testing.")
    elif test_share and (untested := sorted({scene.material for scene in scenes} - tested)):
        log.info(f"These classes have too few scenes to be tested: {format_list(untested, 12)}.")
    return _as_split(sides)


def with_folder_sides(scenes: Sequence[Scene]) -> tuple[Scene, ...]:
    """Sets each scene's side if most lie in folders such as train/ and valid/, or val_img/."""

    def side(scene: Scene) -> str | None:
        folders = [folder for folder in scene.name.split("/")[:-1] if folder != scene.material]
        return side_of("/".join(folders))

    sides = [side(scene) for scene in scenes]
    has_two_sides = "train" in sides and ("validation" in sides or "test" in sides)
    if not has_two_sides or sides.count(None) > len(sides) / 2:
        return tuple(scenes)
    return tuple(dataclasses.replace(s, side=own) for s, own in zip(scenes, sides, strict=True))


def read_split(paths: str | Path | Sequence[Path], scenes: Sequence[Scene]) -> Split:
    """A user's split: a run's JSON file, a CSV table of `scene,split`, or lists of scenes."""
    files = [Path(p).expanduser() for p in ([paths] if isinstance(paths, str | Path) else paths)]
    path, text = files[0], read_text(files[0])
    is_json = text.lstrip().startswith("{")
    if len(files) > 1 or not (is_json or _is_table(path, text)):
        listed = _list_pairs(files if len(files) > 1 else _with_siblings(path))
    else:
        listed = _json_pairs(path, _parse_json(path, text)) if is_json else _csv_pairs(path, scenes)
    sides = _match_scenes(path, list(listed), scenes)
    if "train" not in sides.values():
        raise InputError(f"{path}: it gives no scene to train. Mark some scenes as train.")
    _check_copies(path, sides, scenes)
    if unlisted := [scene.name for scene in scenes if scene.name not in sides]:
        log.info(
            f"{path} leaves out {format_count(len(unlisted), 'scene')}: {format_list(unlisted)}."
        )
    # A run's own file says "validation": [] when it had none, and must give that split again.
    if "validation" not in sides.values() and not (is_json and "digests" in json.loads(text)):
        sides |= _take_validation([scene for scene in scenes if sides.get(scene.name) == "train"])
    return _as_split({scene.name: sides[scene.name] for scene in scenes if scene.name in sides})


def write_split(path: Path, split: Split, scenes: Sequence[Scene]) -> None:
    """Stores a split with its scenes' digests and hashes, which find them under any name."""
    names = {*split.train, *split.validation, *split.test}
    used = [scene for scene in scenes if scene.name in names]
    digests = {scene.name: scene.digest for scene in used}
    hashes = {scene.name: scene.perceptual_hash for scene in used if scene.perceptual_hash}
    stored = dataclasses.asdict(split) | {"digests": digests, "hashes": hashes}
    storage.write_text(path, json.dumps(stored, indent=1))


def read_stored_split(path: Path) -> tuple[Split, dict[str, list[str]]]:
    """What `write_split` stored: the split, and each scene's digest and hash by name."""
    stored = _parse_json(path, read_text(path))
    if not isinstance(stored.get("digests"), dict):
        raise InputError(f"{path}: this is not a split that a run stored, or it is damaged.")
    keys = {name: [digest] for name, digest in stored["digests"].items()}
    for name, perceptual_hash in stored.get("hashes", {}).items():
        keys[name].append(perceptual_hash)
    return _as_split(dict(_json_pairs(path, stored))), keys


def _as_split(sides: dict[str, str]) -> Split:
    names = [field.name for field in dataclasses.fields(Split)]
    return Split(*(tuple(scene for scene in sides if sides[scene] == side) for side in names))


def _take_validation(training: Sequence[Scene]) -> dict[str, str]:
    return _assign(training, seed=0, test_share=0, given={})


def _assign(
    scenes: Sequence[Scene], seed: int, test_share: float, given: dict[str, str]
) -> dict[str, str]:
    """A side for every scene's name. Small classes go first, since a copy may bind two classes."""
    keys = [scenes[i].split_key or scenes[i].digest for i in group_copies(scenes)]
    groups = {scene.name: key for scene, key in zip(scenes, keys, strict=True)}
    by_class = collections.defaultdict(set)
    for scene in scenes:
        by_class[scene.material, scene.dataset].add(groups[scene.name])
    sides: dict[str, str] = {}
    for side in ("test", "validation", "train"):  # Copies on several sides go to the last of these.
        sides |= {groups[name]: side for name in given if given[name] == side}
    for _, digests in sorted(
        by_class.items(), key=lambda item: (len(item[1]), normalize_name(item[0][0]))
    ):
        test = min(int(test_share * len(digests) + 0.5), len(digests) - 1)
        rest = len(digests) - test
        validation = max(int(VALIDATION_SHARE * rest + 0.5), int(rest >= 3))
        wanted = collections.Counter(train=rest - validation, test=test, validation=validation)
        wanted -= collections.Counter(sides[digest] for digest in digests if digest in sides)
        free = sorted(digests - sides.keys(), key=lambda digest: cache.digest(seed, digest))
        sides.update(zip(free, wanted.elements(), strict=False))
    return {name: sides[group] for name, group in groups.items()}


def _parse_json(path: Path, text: str) -> dict:
    try:
        stored = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: this is not valid JSON ({error}).") from None
    if not isinstance(stored, dict):
        raise InputError(f"{path}: it must hold an object with train, validation and test lists.")
    return stored


def _json_pairs(path: Path, stored: dict) -> Iterator[tuple[str, str]]:
    for key, names in stored.items():
        if key in ("digests", "hashes"):
            continue
        if normalize_name(key) not in SIDES:
            raise InputError(f"{path}: {key!r} is not train, validation or test.")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{path}: {key!r} must be a list of scene names.")
        yield from ((name, SIDES[normalize_name(key)]) for name in names)


def _csv_pairs(path: Path, scenes: Sequence[Scene]) -> Iterator[tuple[str, str]]:
    def columns(heads: list[str]) -> list[int]:
        return (
            [heads.index("scene"), heads.index("split")] if {"scene", "split"} <= {*heads} else []
        )

    for index, (line, cells) in enumerate(pick_columns(read_rows(path), columns)):
        name, side, *_ = *cells, ""
        if normalize_name(side) in SIDES:
            yield name, SIDES[normalize_name(side)]
        elif index or "/" in name or find_scene(name, scenes_by_name(scenes)):  # Else a header.
            raise InputError(
                f"{path}, line {line}: {side!r} is not train, validation or test. "
                "A line reads like Wood/001,train."
            )


def _is_table(path: Path, text: str) -> bool:
    """A list says its side in its file's name, and a table in each line."""
    cells = {normalize_name(cell.strip(' "')) for cell in re.split(r"[,;\t\n]", text)}
    return not SIDE_WORD.search(path.stem) or not cells.isdisjoint(SIDES)


def _with_siblings(path: Path) -> list[Path]:
    """`train1.txt`, and `test1.txt` and `val1.txt` if they lie beside it."""

    def family(file: Path) -> str:
        return normalize_name(SIDE_WORD.sub("*", file.stem) + file.suffix)

    files = sorted(file for file in path.parent.iterdir() if family(file) == family(path))
    log.info(f"Split: {', '.join(file.name for file in files)}.")
    return files


def _list_pairs(files: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for file in files:
        sides = {SIDES[word.casefold()] for word in SIDE_WORD.findall(file.stem)}
        if len(sides) != 1:
            raise InputError(f"{file}: a list's name must say one of train, val and test.")
        lines = (line.strip().strip(",;").strip('"') for line in read_text(file).splitlines())
        names = (line for line in lines if line and not _NO_SCENE.fullmatch(line))
        yield from ((name, min(sides)) for name in names)


def scenes_by_name(scenes: Sequence[Scene]) -> dict[str, str]:
    """What `find_scene` looks in."""
    names = [scene.name for scene in scenes]
    return {normalize_name(name): name for name in names} | {name: name for name in names}


def find_scene(name: str, known: dict[str, str]) -> str | None:
    """The scene that a name or a path stands for. A class's number may follow, as in Caffe."""
    spellings = (*_spellings(name), *_spellings(re.sub(r"[\s,]+\d+$", "", name)))
    keys = (key for spelling in spellings for key in (spelling, normalize_name(spelling)))
    return next((known[key] for key in keys if key in known), None)


def _spellings(name: str) -> Iterator[str]:
    """What a listed name may stand for, the most literal first."""
    yield name
    parts = PurePosixPath(name.replace("\\", "/")).parts
    for start in range(len(parts)):
        tail = "/".join(parts[start:])
        yield tail
        yield re.sub(r"\.[A-Za-z][A-Za-z0-9]{0,3}$", "", tail)


def _match_scenes(
    path: Path, listed: list[tuple[str, str]], scenes: Sequence[Scene]
) -> dict[str, str]:
    known = scenes_by_name(scenes)
    sides: dict[str, str] = {}
    unknown = []
    for name, side in listed:
        scene = find_scene(name, known)
        if scene is None:
            unknown.append(repr(name))
        elif sides.setdefault(scene, side) != side:
            raise InputError(f"{path}: {scene} is in both {sides[scene]} and {side}. Keep one.")
    if unknown:
        raise InputError(
            f"{path}: the data has no scene named {format_list(unknown)}. "
            f"Names read like {scenes[0].name}."
        )
    return sides


def _check_copies(path: Path, sides: dict[str, str], scenes: Sequence[Scene]) -> None:
    listed = [scene for scene in scenes if scene.name in sides]
    for scene, group in zip(listed, group_copies(listed), strict=True):
        twin = listed[group].name
        if sides[twin] != sides[scene.name]:
            raise InputError(
                f"{path}: {twin} ({sides[twin]}) and {scene.name} ({sides[scene.name]}) "
                "are copies of the same picture. Put them on one side, or leave one out."
            )
