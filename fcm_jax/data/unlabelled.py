"""Scenes in a folder of any shape, for commands that need no classes."""

from pathlib import Path

from fcm_jax.data import folders
from fcm_jax.lightfield import reading


def find_pictures(folder: Path) -> list[Path]:
    """The folder itself if it is one light field, else every scene below it that is no mask."""
    if reading.is_view_folder(folder):
        return [folder]
    return [
        scene
        for scene in folders._walk(folder, [], frozenset())
        if not any(
            folders._MASK_FOLDER.fullmatch(folders.fold(part))
            for part in scene.relative_to(folder).parts[:-1]
        )
    ]
