"""`fcm probe`: linear SVMs on pretrained features."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.probe.recipes import DEFAULT_BACKBONE, Recipe, paper_rows
from fcm_jax.runs.classifier import Augmentation, Layer, Pooling


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Fits a linear SVM per class on a frozen backbone's features, tests it, and saves it."""

    train: Annotated[tyro.conf.UseAppendAction[list[Path]], tyro.conf.arg(metavar="DIR")]
    """A folder of class folders. Repeat it to mix several."""
    out: Annotated[Path, tyro.conf.arg(metavar="DIR")]
    """Where the classifier, metrics.json and report.html go."""
    test: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Another dataset, tested whole on the shared classes. Without it, --train is split."""
    alias: Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="OLD=NEW")]
    """Renames a class in every folder, such as rock=stone. May be repeated."""

    backbone: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """dinov2-base (the default), dinov2-small, resnet-18, resnet-50, vgg-16, cnn-f, cnn-s, cnn-m,
    cnn-m-2048, cnn-m-1024 or cnn-m-128."""
    weights: Annotated[Path | None, tyro.conf.arg(metavar="PATH")] = None
    """The backbone's weights file, or its folder. Without it, they come from the model hub."""
    layer: Layer | None = None
    """Where vgg-16 or a cnn-* ends: fc6 unless it is a narrow cnn-m."""
    augment: Augmentation = "none"
    """Samples of a picture: itself; also its mirror image; or five crops and theirs."""
    train_pool: Pooling = "separate"
    """How a training picture's samples are used."""
    test_pool: Pooling | Literal["none"] = "sum"
    """The same for a test picture; with none, it is not augmented."""
    grey: bool = False
    """Drops colour."""
    rows: Annotated[tuple[str, ...], tyro.conf.arg(metavar="ROW [ROW ...]")] = ()
    """Rows of the paper's Table 1 to compare: m to z, or all. --backbone replaces their CNNs."""

    protocol: Literal["stratified", "paper"] = "stratified"
    """paper: each class's first half trains, against the first tenth of the other classes."""
    negatives: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """Pictures of no class, which each AP is then measured against."""
    test_share: float = 0.5
    """The share of --train that is held out if there is no --test. 0 trains on all of it."""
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


def main(argv: list[str]) -> int:
    """Runs the probe and prints its table."""
    options = tyro.cli(Options, args=argv, prog="fcm probe")
    if not options.train:
        raise InputError("name a folder of class folders with --train.")
    recipes = _recipes(options)

    from fcm_jax.probe.outputs import REPORT
    from fcm_jax.probe.pipeline import Probe, run_probe
    from fcm_jax.probe.splits import Protocol

    probe = Probe(
        train=options.train,
        test=options.test,
        negatives=options.negatives,
        aliases=options.alias,
        recipes=recipes,
        weights=options.weights,
        protocol=Protocol(
            options.protocol, options.test_share, options.fold, options.shots, options.seed
        ),
        costs=Probe.costs if options.c is None else [options.c],
        ap=options.ap,
        read=options.read,
    )
    out = options.out.expanduser()
    metrics = run_probe(probe, out)
    _print_scores(metrics)
    print(f"Report: {out / REPORT}")
    print(f"Use it: fcm predict PICTURE --checkpoint {out} --out DIR")
    if metrics["examples"] and options.test is None:
        print("To fit a classifier on the held-out pictures too, add --test-share 0.")
    return 0


def _recipes(options: Options) -> dict[str, Recipe]:
    sampling = Recipe(
        DEFAULT_BACKBONE, options.augment, options.train_pool, options.test_pool, options.grey
    )
    if not options.rows:
        backbone = options.backbone or DEFAULT_BACKBONE
        return {"": dataclasses.replace(sampling, backbone=backbone, layer=options.layer)}
    if sampling != Recipe():
        raise InputError("--rows sets --augment, both poolings and --grey. Leave those out.")
    return paper_rows(options.rows, options.backbone, options.layer)


def _print_scores(metrics: dict[str, Any]) -> None:
    if not metrics["examples"]:
        print("No picture is held out, so there are no scores.")
        return
    classes = [
        [name, *(_percent(metrics[key].get(name)) for key in ("per_class", "per_class_accuracy"))]
        for name in metrics["classes"]
    ]
    methods = [
        [
            f"({row['row']}) {row['method']}" if row["row"] else row["method"],
            _percent(row["map"]),
            _percent(row["accuracy"]),
            f"{row['c']:g}",
        ]
        for row in metrics["rows"]
    ]
    if len(methods) == 1:
        _print_table([["class", "AP", "accuracy"], *classes])
    _print_table([["method", "mAP", "accuracy", "C"], *methods])
    print(f"\nAP is {metrics['ap_definition']}.")
    if len(methods) > 1:
        print(
            f"Saved row ({metrics['row']}), the best in cross-validation on the training pictures."
        )


def _print_table(rows: list[list[str]]) -> None:
    width = max(len(row[0]) for row in rows)
    print()
    for name, *cells in rows:
        print(name.ljust(width) + "".join(cell.rjust(10) for cell in cells))


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
