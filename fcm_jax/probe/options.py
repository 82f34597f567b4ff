"""What a user can ask of a probe. Imports no JAX, so that `--help` is quick."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Literal

import tyro

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.options import given
from fcm_jax.pretrained.options import JOIN_MARK, Augmentation, BackbonePrecision, Layer, Pooling
from fcm_jax.probe.variants import WEIGHTS_BACKBONE, ProbeVariant, paper_rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    """Fits a linear SVM per class on a frozen backbone's features, tests it, and saves it."""

    train: Annotated[tyro.conf.UseAppendAction[list[Path]], tyro.conf.arg(metavar="DIR")]
    """A folder of class folders, synthetic or lf_material. Repeat it to mix several."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")]
    """Where the classifier, metrics.json and report.html go."""
    test: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Another dataset, tested whole on the shared classes. Without it, --train is split."""
    alias: Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="OLD=NEW")]
    """Renames a class in every folder, such as rock=stone. May be repeated."""

    backbone: Annotated[
        tyro.conf.UseAppendAction[tuple[str, ...]], tyro.conf.arg(metavar="NAME")
    ] = ()
    """Such as siglip2-base, dinov2-small or cnn-m; a wrong name lists all. Repeat it, or write A+B,
    to join several. Unset: dinov2-base+siglip2-base, or dinov2-base with --weights."""
    weights: Annotated[Path | None, tyro.conf.arg(metavar="PATH")] = None
    """The backbone's weights file, or its folder. Without it, they come from the model hub."""
    layer: Layer | None = None
    """Where vgg-16 or a cnn-* ends: fc6 unless it is a narrow cnn-m."""
    precision: BackbonePrecision = "float32"
    """int8 makes a transformer faster, with a recent JAX and processor."""
    augment: Augmentation | None = None
    """Samples of a picture: itself; also its mirror image; or ten crops. Unset: none."""
    train_pool: Pooling | None = None
    """How a training picture's samples are used. Unset: separate."""
    test_pool: Pooling | Literal["none"] | None = None
    """The same for a test picture; with none, it is not augmented. Unset: sum."""
    grey: tyro.conf.DisallowNone[bool | None] = None
    """Drops colour."""
    rows: Annotated[tuple[str, ...], tyro.conf.arg(metavar="ROW [ROW ...]")] = ()
    """Rows of the paper's Table 1 to compare: m to z, or all. --backbone replaces their CNNs."""

    protocol: Literal["stratified", "paper"] = "stratified"
    """paper: each class's first half trains, against the first tenth of the other classes."""
    negatives: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Pictures of no class, which each AP is then measured against."""
    test_share: float | None = None
    """The share of --train that is held out if there is no --test. Unset: 0.5; 0 trains on all."""
    fold: int | None = None
    """Which of MINC-2500's lists to follow. Without --test, the first."""
    shots: int | None = None
    """At most this many training pictures a class from each folder."""
    seed: int = 0
    """Of the split, the shots and the cross-validation."""
    c: float | None = None
    """The SVMs' C. Without it, cross-validation on the training pictures chooses."""
    ap: Literal["all-points", "11-point"] = "all-points"
    """The definition of average precision."""
    read: tyro.conf.OmitArgPrefixes[ReadOptions] = dataclasses.field(default_factory=ReadOptions)

    def check(self) -> None:
        """Refuses values that are out of range or that contradict each other."""
        if not self.train:
            raise InputError("name a folder of class folders with --train.")
        if self.c is not None and not 0 < self.c < float("inf"):
            raise InputError(f"--c {self.c} must be a positive number.")
        if not 0 <= (self.test_share or 0) < 1:
            raise InputError(f"--test-share {self.test_share} must be at least 0 and below 1.")
        if self.shots is not None and self.shots < 1:
            raise InputError(f"--shots {self.shots} must be at least 1.")
        if self.protocol == "paper" and given(self, "fold", "shots", "test_share"):
            raise InputError(
                "--protocol paper fixes the split: no --fold, --shots or --test-share."
            )

    def variants(self) -> dict[str, ProbeVariant]:
        """By the row's letter, or by "" for the one variant that the flags describe."""
        sampling = given(self, "augment", "train_pool", "test_pool", "grey")
        names = (name.strip() for text in self.backbone for name in re.split("[+,]", text))
        backbone = JOIN_MARK.join(dict.fromkeys(names))
        if not self.rows:
            usual = WEIGHTS_BACKBONE if self.weights else ProbeVariant.backbone
            return {"": ProbeVariant(backbone or usual, layer=self.layer, **sampling)}
        if sampling:
            raise InputError("--rows sets --augment, both poolings and --grey. Leave those out.")
        return paper_rows(self.rows, backbone, self.layer)
