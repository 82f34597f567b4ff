"""The TFDS builder of `lf_material`: one ArrayRecord record for each scene."""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from fcm_jax import cache, storage
from fcm_jax.data.decoding import Origin, SceneInfo
from fcm_jax.data.folders.decoders import folder_origins
from fcm_jax.data.folders.entries import SceneEntry
from fcm_jax.data.folders.listing import list_folder
from fcm_jax.data.labels import labelling
from fcm_jax.data.tfds import archive, built
from fcm_jax.data.tfds.download import download
from fcm_jax.errors import InputError
from fcm_jax.files import images, reading
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.workers import prefetch

log = logging.getLogger(__name__)

HOMEPAGE = "http://cseweb.ucsd.edu/~viscomp/projects/LF/papers/ECCV16/"
_DESCRIPTION = """Light fields of twelve materials, from a Lytro Illum, with a label for each pixel.

View (r, c) is `lenslet[r::grid[0], c::grid[1]]`. `labels` belongs to the central view: 0 is
"other", k is `metadata["classes"][k - 1]`, and 255 is to be ignored. There is no official split.
"""
_CITATION = (
    "T.-C. Wang, J.-Y. Zhu, E. Hiroaki, M. Chandraker, A. A. Efros and R. Ramamoorthi. "
    "A 4D Light-Field Dataset and CNN Architectures for Material Recognition. ECCV 2016."
)
_SCENES_PER_SHARD = 6  # TFDS holds a shard's examples in memory until it is written.
_AS_PUBLISHED = ReadOptions("lenslet", "{}x{}".format(*built.GRID))

Example = dict[str, Any]


class LfMaterialBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds from the archive or its folder in `--manual_dir`, else from a download."""

    name = built.NAME
    VERSION = tfds.core.Version(built.VERSIONS[-1])
    RELEASE_NOTES = {"1.0.0": "One record for each scene."}  # noqa: RUF012
    URL = f"{HOMEPAGE}{archive.ARCHIVE_STEM}.zip"

    def __init__(self, *, file_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(file_format=file_format or "array_record", **kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "name": tfds.features.Text(),
            "material": tfds.features.Text(),
            "grid": tfds.features.Tensor(shape=(2,), dtype=np.int32),
            "lenslet": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
            "labels": tfds.features.Image(shape=(None, None, 1), encoding_format="png"),
            "has_mask": np.bool_,
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=_DESCRIPTION,
            features=tfds.features.FeaturesDict(features),
            homepage=HOMEPAGE,
            citation=_CITATION,
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def download_and_prepare(
        self,
        *,
        download_dir: str | Path | None = None,
        download_config: tfds.download.DownloadConfig | None = None,
        **kwargs: Any,
    ) -> None:
        """Builds the dataset. Where TFDS would reuse a build, checks that it is of this source."""
        config = download_config or tfds.download.DownloadConfig()
        if self.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            raise InputError(f"{built.NAME} is stored as ArrayRecord. Leave --file_format out.")
        default = Path(download_dir or Path(self.data_dir_root, "downloads"), "manual")
        manual_dir = Path(config.manual_dir or default).expanduser().absolute()
        self._source = archive.find_source(manual_dir, chosen=bool(config.manual_dir))
        folder = Path(self.data_dir)
        if folder.exists() and not config.download_mode.overwrite_dataset:
            build = built.Build(folder)
            if self._source and archive.source_digest(self._source) != build.source_digest:
                raise InputError(
                    f"{folder} was built from other files than {self._source} holds "
                    f"({build.description}). Pass --overwrite to build it again."
                )
        busy = f"{folder.parent}: another process is building here. Wait for it."
        with storage.locked(folder.parent / ".build.lock", busy):
            for leftover in folder.parent.glob("incomplete.*"):  # of builds that were killed
                shutil.rmtree(leftover)
            super().download_and_prepare(
                download_dir=download_dir, download_config=config, **kwargs
            )

    def _download_and_prepare(
        self, dl_manager: tfds.download.DownloadManager, download_config: Any = None
    ) -> None:
        source = self._source or self._download(dl_manager, download_config)
        log.info(f"Building {built.NAME} from {source}")
        source_digest = archive.source_digest(source)
        with archive.unpacked(source, Path(self.data_dir)) as folder:
            listing = list_folder(folder)
            classes_file = listing.classes_file or archive.classes_file_beside(source)
            listing = dataclasses.replace(listing, classes_file=classes_file)
            store = cache.Cache()
            self._plan = labelling.plan_labels(listing, store)
            if self._plan.sets or self._plan.materials != {e: e.material for e in listing.entries}:
                raise InputError(
                    f"{source}: {built.NAME} takes class folders and single labels. "
                    "Give this folder to --data as it is."
                )
            origins = folder_origins(listing.entries, ReadOptions(), store)
            self._origins = dict(zip(listing.entries, origins, strict=True))
            for note in (*listing.notes, *self._plan.notes):
                log.info(note)
            self._entries = listing.entries[: download_config.max_examples_per_split]
            self._is_scratch = folder != source
            self._written: list[built.Listed] = []
            with tqdm(total=len(self._entries), unit="scene", disable=None) as self._progress:
                super()._download_and_prepare(dl_manager, download_config)
        self.info.metadata.clear()
        self.info.metadata.update(built.metadata(self._plan.classes, self._written, source_digest))

    def _download(
        self, dl_manager: tfds.download.DownloadManager, config: tfds.download.DownloadConfig
    ) -> Path:
        """Not by TFDS, which starts an interrupted download anew and leaves the old part behind."""
        folder = Path(dl_manager.download_dir, built.NAME)  # where TFDS too would put it
        for leftover in folder.glob("*.zip.tmp.*"):
            shutil.rmtree(leftover)
        path = next(folder.glob("*.zip"), folder / f"{archive.ARCHIVE_STEM}.zip")
        try:
            if not path.exists() or config.download_mode.force_download:
                download(self.URL, path)
        except OSError as error:
            raise InputError(
                f"{self.URL} could not be downloaded ({error.strerror or type(error).__name__}). "
                "The same command resumes. Or fetch it yourself, and pass its folder as "
                "--manual_dir."
            ) from None
        return path

    def _shard_iterators_per_split(
        self, dl_manager: tfds.download.DownloadManager
    ) -> dict[str, list[Callable[[], Iterator[tuple[str, Example]]]]]:
        starts = range(0, len(self._entries), _SCENES_PER_SHARD)
        shards = [self._entries[start : start + _SCENES_PER_SHARD] for start in starts]
        return {built.SPLIT: [functools.partial(self._examples, shard) for shard in shards]}

    def _examples(self, entries: Sequence[SceneEntry]) -> Iterator[tuple[str, Example]]:
        def encode(entry: SceneEntry) -> tuple[Example, built.Listed]:
            return _encode(entry, _read(entry.path, self._origins[entry]), self._plan)

        for entry, (example, listed) in zip(entries, prefetch(encode, entries), strict=True):
            self._written.append(listed)
            self._progress.update()
            if self._is_scratch and entry.path.is_file():  # Makes room for the records.
                entry.path.unlink()
            yield entry.name, example


class CommandLineBuilder(LfMaterialBuilder, skip_registration=True):  # type: ignore[call-arg]
    """For the `tfds` command, which would show a traceback for bad input and not show the count."""

    def download_and_prepare(self, **kwargs: Any) -> None:
        """Builds the dataset and says what it holds, or exits with the cause."""
        try:
            super().download_and_prepare(**kwargs)
            log.warning(built.Build(Path(self.data_dir)).description)
        except (InputError, OSError) as error:
            raise SystemExit(f"tfds build {built.NAME}: {error}") from None


def _encode(
    entry: SceneEntry, decoded: reading.Reading, plan: labelling.Labelling
) -> tuple[Example, built.Listed]:
    """A scene's record, and its line in the build's metadata."""
    info = SceneInfo.of(decoded)
    labels, has_mask = plan.labels(entry, info), entry in plan.readings
    example = {
        "name": entry.name,
        "material": entry.material,
        "grid": info.grid,
        "lenslet": built.encode_png(built.to_lenslet(decoded.light_field)),
        "labels": built.encode_png(labels),
        "has_mask": has_mask,
    }
    digest = cache.digest(labels) if has_mask else None
    return example, built.list_scene(entry.name, entry.material, info, digest)


def _read(path: Path, origin: Origin) -> reading.Reading:
    """Clear sky shows no lenslet pitch, so the dataset's own format is taken on trust."""
    published_size = (built.GRID[0] * built.SIZE[0], built.GRID[1] * built.SIZE[1])
    is_image = path.is_file() and path.suffix.lower() in images.IMAGE_SUFFIXES
    as_published = is_image and images.image_size(path) == published_size
    return reading.read(path, _AS_PUBLISHED) if as_published else origin.read()
