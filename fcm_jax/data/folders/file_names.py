"""What a file or a folder in a dataset is for, going by its name."""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fcm_jax.errors import InputError
from fcm_jax.files.masks import MASK_SUFFIXES
from fcm_jax.text import normalize_name

OUTPUT_ENDINGS = (
    ".labels.png",
    ".overlay.png",
    ".probabilities.npy",
    ".features.npy",
    ".disparity.npy",
    ".disparity.png",
    ".views.npy",
    ".overlay.mp4",
    ".shares.csv",
    ".frames",
)
"""Of the files that `fcm predict` writes beside each `.json`."""
PAINTED_RUN = "fcm-run-"
"""With a number, a run that `fcm paint` has saved among the pictures."""

_MASK_WORD = r"(label|mask|gt|ground[ _-]?truth|annotation|seg|segmentation)s?([ _-]?maps?)?"
MASK_ENDING = re.compile(rf"[ _.-]{_MASK_WORD}$")
_MASK_NAME = re.compile(rf"{_MASK_WORD}|segmentationclass(png|npy)?")
MASK_ANYWHERE = re.compile(r"label|mask|truth|annot|seg|(?<![a-z])gt(?![a-z])")
_IMAGE_FOLDER = re.compile(r"images?|imgs?|jpegimages")
SIDES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
"""The words that name a side of a split."""
SIDE_WORD = re.compile(rf"(?<![a-z])({'|'.join(SIDES)})(?=[^a-z]|list|set|data|im[ag]|$)", re.I)
_SPLIT_FOLDER = re.compile(rf"({'|'.join(SIDES)})[ _-]?(set|data|\d{{4}})?")
# What LabelMe, the Light Field Toolbox, PlenoptiCam and `fcm inspect` write beside their input.
_TOOL_OUTPUT = re.compile(r"(label_viz|.*__decoded_thumb|thumbnail|.*\.inspect)\.png|refo_\d+px")
# Drawings of labels, instance masks and depth maps, as datasets name them.
_DERIVED_FOLDER = re.compile(
    r".*visuali[sz]ations?|viz|overlays?|predictions?|segmentationobject.*|imagesets|depth"
)
_DERIVED_FILE = re.compile(
    r".*([ _.-](viz|overlay|visuali[sz]ation)|_decoded_thumb)|thumbnail"
    r"|(.*[ _.-])?(depth|disp|disparity)([ _.-]?maps?|_lowres|_highres)?(_cam\d+)?"
)
_ADE_INSTANCE = re.compile(r"instance_\d+_ade_.*")
_SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "lost+found", "thumbs.db", "desktop.ini"}


def children(folder: Path) -> list[Path]:
    """In name order, less hidden files and those of the operating system."""
    names = sorted(path.name for path in folder.iterdir())
    return [
        folder / n
        for n in names
        if not n.startswith((".", PAINTED_RUN)) and normalize_name(n) not in _SYSTEM_FILES
    ]


def subfolders(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.is_dir()]


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, but not in circles."""
    if folder.resolve() not in above:
        for path in children(folder):
            if path.is_dir():
                yield from files_under(path, above | {folder.resolve()})
            elif path.is_file():
                yield path


def is_image_folder(path: Path) -> bool:
    return bool(_IMAGE_FOLDER.fullmatch(normalize_name(path.name)))


def is_split_folder(path: Path) -> bool:
    return bool(_SPLIT_FOLDER.fullmatch(normalize_name(path.name)))


def side_of(name: str) -> str | None:
    """The side of a split that a name such as `val_img` speaks of."""
    word = SIDE_WORD.search(name)
    return SIDES[word[1].casefold()] if word else None


def is_mask_folder(path: Path) -> bool:
    return bool(_MASK_NAME.fullmatch(normalize_name(path.name)))


def may_hold_masks(path: Path) -> bool:
    """Beside a folder of images, a looser name will do."""
    return bool(MASK_ANYWHERE.search(normalize_name(path.name))) and not is_derived(path)


def is_bare_mask(path: Path) -> bool:
    """Such as `label.png`, which belongs to the scene that its folder holds."""
    return path.suffix.lower() in MASK_SUFFIXES and is_mask_folder(path.with_suffix(""))


def is_output(path: Path) -> bool:
    """Whether this has the exact name of what `fcm` or a known tool makes of a scene."""
    if path.suffix == ".frames":
        return path.with_suffix(".shares.csv").exists()
    return path.name.endswith(OUTPUT_ENDINGS) or bool(_TOOL_OUTPUT.fullmatch(path.name.lower()))


def is_derived(path: Path) -> bool:
    """Whether, in a dataset, this was made from a scene or its labels, so that it is neither."""
    if path.is_dir():
        return is_output(path) or bool(_DERIVED_FOLDER.fullmatch(normalize_name(path.name)))
    if _ADE_INSTANCE.fullmatch(normalize_name(path.stem)):
        raise InputError(
            f"{path}: this is the full ADE20K layout, whose masks hold object instances. Use its "
            "challenge layout, images/ and annotations/, with a classes.csv."
        )
    return is_output(path) or bool(_DERIVED_FILE.fullmatch(normalize_name(path.stem)))


def scene_stem(path: Path, top: Path) -> str:
    """The path below `top` with no suffix, and with no `images/` or `masks/` on the way."""
    *folders, name = path.parts[len(top.parts) :]
    kept = [f for f in folders if not (is_image_folder(Path(f)) or is_mask_folder(Path(f)))]
    return "/".join([*kept, name if path.is_dir() else path.stem])


def scene_names(paths: Sequence[Path], top: Path) -> list[str]:
    """Each scene's stem, or its whole path below `top` where two share a stem."""
    stems = [scene_stem(path, top) for path in paths]
    uses = collections.Counter(stems)
    return [
        stem if uses[stem] == 1 else path.relative_to(top).as_posix()
        for path, stem in zip(paths, stems, strict=True)
    ]
