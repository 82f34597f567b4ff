"""Decides what the ids and colours of a dataset's masks mean.

One mask cannot tell whether 1 is a region, the first class or the second. Over a dataset the
folders can: the commonest class of a scene is its folder's.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

from fcm_jax.data.folders.entries import SceneEntry
from fcm_jax.data.labels.class_table import FOLDER_NAME, IGNORE_NAME, ClassTable, Spelling
from fcm_jax.errors import InputError
from fcm_jax.files.masks import BLACK, WHITE, Colour, Value
from fcm_jax.lightfield.palette import MATERIALS, class_colours, colour_of
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME
from fcm_jax.text import format_count, format_list

_REMEDY = "Name each id or colour in a classes.csv beside the mask folder, in lines like {}."
_BLANK = {BLACK: OTHER_NAME, WHITE: IGNORE_NAME}

Masks = Mapping[SceneEntry, Sequence[Value]]


@dataclasses.dataclass(frozen=True)
class Legend:
    """One way to read masks."""

    title: str
    ids: Mapping[int, str] = dataclasses.field(default_factory=dict)
    colours: Mapping[Colour, str] = dataclasses.field(default_factory=dict)

    def name(self, value: Value, material: str) -> str | None:
        """The class of a value in a mask of the folder `material`, or None if it has none."""
        name = self.ids.get(value.id) if value.id is not None else None
        if name is None and (colour := value.closest(self.colours)):
            name = self.colours[colour]
        if name is None and _is_speck(value):
            return IGNORE_NAME
        return (material or None) if name == FOLDER_NAME else name


_REGIONS = "regions of the folder's class"
_WHITE_REGIONS = Legend(_REGIONS, colours={BLACK: OTHER_NAME, WHITE: FOLDER_NAME})
_REGIONS_OF_ONE = Legend(_REGIONS, ids={0: OTHER_NAME, 1: FOLDER_NAME, IGNORE: IGNORE_NAME})


def name_values(
    masks: Masks, folders: Sequence[str], table: ClassTable
) -> tuple[dict[SceneEntry, list[str]], list[str]]:
    """The class of every value of every mask, and notes. A table is never doubted."""
    if table and masks:
        legends = dict.fromkeys(masks, _listed_legend(masks, folders, table))
    else:
        legends = _choose_legends(masks, folders)
    names = {entry: _names(legends[entry], entry, values) for entry, values in masks.items()}
    titles = collections.Counter(legend.title for legend in legends.values())
    notes = [f"{format_count(n, 'mask')} read by {title}." for title, n in titles.items()]
    return names, notes


def _listed_legend(masks: Masks, folders: Sequence[str], table: ClassTable) -> Legend:
    """Where classes have both an id and a colour, all masks are read by one of the two if they can.

    An editor that saves colours numbers them anew, and among ids 255 is not a white class.
    """
    ids = {key: name for key, name in table.items() if isinstance(key, int)}
    colours = {key: name for key, name in table.items() if not isinstance(key, int)}
    zero = f", in which 0 is {ids[0]}" if ids.get(0, OTHER_NAME) != OTHER_NAME else ""
    title, classes = f"the list of classes{zero}", {*table.values()} - {OTHER_NAME, IGNORE_NAME}
    by_colour = Legend("the colours in the list of classes", colours=_BLANK | colours)
    if ids and colours and classes <= {*colours.values()} and not _unknown(by_colour, masks):
        return by_colour
    by_id = Legend(title, {0: OTHER_NAME, IGNORE: IGNORE_NAME} | ids)
    if ids and colours and classes <= {*ids.values()} and not _unknown(by_id, masks):
        return by_id
    # Colours that the table does not name keep their usual meaning.
    void = {} if WHITE in colours else {IGNORE: IGNORE_NAME}
    legend = Legend(title, void | ids, standard_colours(folders) | colours)
    if fault := _unknown(legend, masks):
        raise InputError(fault)
    return legend


def _choose_legends(masks: Masks, folders: Sequence[str]) -> dict[SceneEntry, Legend]:
    """Coloured, grey and black-and-white masks may be mixed, so each kind is judged apart."""
    two_level = {e: values for e, values in masks.items() if _is_white_on_black(values)}
    coloured = {e: values for e, values in masks.items() if values[0].colour and e not in two_level}
    grey = {e: values for e, values in masks.items() if e not in coloured and e not in two_level}
    legends = dict.fromkeys(two_level, _WHITE_REGIONS)
    if coloured:
        legends |= dict.fromkeys(coloured, _choose_for_colours(coloured, folders))
    if grey:
        # Where ids count from 0, the first class's masks are black with some pixels ignored.
        first = two_level if {e.material for e in two_level} <= {*folders[:1]} else {}
        legend = _choose_for_ids(grey | first, folders)
        black_is_its_class = [e for e in two_level if legend.ids.get(0) == e.material]
        legends |= dict.fromkeys([*grey, *black_is_its_class], legend)
    return legends


def standard_colours(folders: Sequence[str]) -> dict[Colour, str]:
    names = (*map(Spelling(folders), MATERIALS), *folders, OTHER_NAME)
    drawn = {colour: name for name, colour in class_colours(folders).items()}
    return drawn | {colour_of(name): name for name in names} | {WHITE: IGNORE_NAME}


def _choose_for_colours(masks: Masks, folders: Sequence[str]) -> Legend:
    """The dataset's colours, else palette indices, else colours of the user's own."""
    standard = Legend("the dataset's colours", colours=standard_colours(folders))
    if not _unknown(standard, masks):
        return _checked(standard, masks)
    learnt = _learn(masks, standard.colours)
    named = {standard.name(v, e.material) for e, values in masks.items() for v in values}
    if named & {*folders} or not _share_a_palette(masks):
        return _checked(learnt, masks)
    try:
        return _choose_for_ids(masks, folders)
    except InputError:  # Indices need not follow the alphabet where colours tell the classes.
        if _fault(learnt, masks):
            raise
        return learnt


def _share_a_palette(masks: Masks) -> bool:
    """Whether indices are ids. An editor that saves colours numbers them anew in each file."""
    pairs = {(value.id, value.colour) for values in masks.values() for value in values}
    ids, colours = zip(*pairs, strict=True)
    black_is_zero = all(index in (0, IGNORE) for index, colour in pairs if colour == BLACK)
    return None not in ids and len({*ids}) == len({*colours}) == len(pairs) and black_is_zero


def _choose_for_ids(masks: Masks, folders: Sequence[str]) -> Legend:
    """The legend that fits the folders best. Earlier ones win ties."""
    legends = [_REGIONS_OF_ONE, *id_legends(folders)]
    complete = [legend for legend in legends if not _unknown(legend, masks)]
    complete = complete or [_learn(masks, _BLANK)]
    ranked = sorted(complete, key=lambda legend: -_agreement(legend, masks))
    fitting = [legend for legend in ranked if not _fault(legend, masks)]
    best, *rivals = fitting or [_checked(ranked[0], masks)]
    several_classes = len({entry.material for entry in masks}) > 1
    for rival in rivals:
        tied = _agreement(rival, masks) == _agreement(best, masks)
        if tied and several_classes and rival.ids.get(0) != best.ids.get(0):
            raise InputError(
                f"{next(iter(masks)).mask}: the masks fit both {best.title} and {rival.title}. "
                + _REMEDY.format(f'"1,{FOLDER_NAME}" or "1,{rival.ids.get(1)}"')
            )
    return best


def id_legends(folders: Sequence[str]) -> list[Legend]:
    orders = {"the class folders": list(folders)}
    materials = list(map(Spelling(folders), MATERIALS))
    if {*folders} <= {*materials}:  # The paper counts "other" as a thirteenth class.
        orders["the twelve materials"] = [*materials, OTHER_NAME]
    return [
        Legend(
            f"ids that count {what} from {first}",
            {0: OTHER_NAME, IGNORE: IGNORE_NAME} | dict(enumerate(names, first)),
        )
        for first in (1, 0)
        for what, names in orders.items()
    ]


def _learn(masks: Masks, known: Mapping[Colour, str]) -> Legend:
    """Gives each folder's class the value that is commonest in its masks, unless that is known."""
    votes: dict[str, collections.Counter[Value]] = collections.defaultdict(collections.Counter)
    for entry, values in masks.items():
        marked = [value for value in values if not value.closest(_BLANK) and value.id != IGNORE]
        if marked and entry.material != OTHER_NAME:
            largest = max(marked, key=lambda value: value.share)
            index = None if largest.colour else largest.id  # Palettes may differ between files.
            votes[entry.material][dataclasses.replace(largest, id=index, share=1)] += 1
    colours = dict(known)
    winners = {material: counter.most_common(1)[0][0] for material, counter in votes.items()}
    for material, value in winners.items():
        if not value.closest(colours):
            shared = all(value.closest([other.shade]) for other in winners.values())
            colours[value.shade] = FOLDER_NAME if shared and len(winners) > 1 else material
    return Legend("each class folder's commonest value", {IGNORE: IGNORE_NAME}, colours)


def _is_white_on_black(values: Sequence[Value]) -> bool:
    rest = [value for value in values if not value.closest(_BLANK)]
    return any(value.closest([WHITE]) for value in values) and all(map(_is_speck, rest))


def _is_speck(value: Value) -> bool:
    """Whether a value may be no more than JPEG's doing."""
    return value.blurred and value.share < 0.01


def _names(legend: Legend, entry: SceneEntry, values: Sequence[Value]) -> list[str]:
    return [legend.name(value, entry.material) or IGNORE_NAME for value in values]


def commonest_class(names: Sequence[str], values: Sequence[Value]) -> str | None:
    shares: dict[str, float] = collections.defaultdict(float)
    for name, value in zip(names, values, strict=True):
        if name not in (OTHER_NAME, IGNORE_NAME):
            shares[name] += value.share
    return max(shares, key=shares.__getitem__, default=None)


def _agreement(legend: Legend, masks: Masks) -> int:
    """In how many masks the commonest class is the folder's."""
    return sum(commonest_class(_names(legend, e, v), v) == e.material for e, v in masks.items())


def _unknown(legend: Legend, masks: Masks) -> str | None:
    for entry, values in masks.items():
        for value in values:
            if legend.name(value, entry.material) is None:
                kind = "colour" if value.colour else "id"
                cause = f"{entry.mask}: its {kind} {value} stands for no known class. "
                return cause + _REMEDY.format(f'"{value},<its class>"')
    return None


def _contradiction(legend: Legend, masks: Masks) -> str | None:
    """A few odd masks are no fault."""
    names = {e: _names(legend, e, v) for e, v in masks.items() if e.material != OTHER_NAME}
    commonest = {e: name for e in names if (name := commonest_class(names[e], masks[e]))}
    groups: dict[str, list[SceneEntry]] = collections.defaultdict(list)
    for entry in commonest:
        groups[entry.material].append(entry)

    def is_absent(entry: SceneEntry) -> bool:
        return entry.material not in names[entry]

    def is_outweighed(entry: SceneEntry) -> bool:
        return commonest[entry] != entry.material

    checks: list[tuple[list[SceneEntry], Callable[[SceneEntry], bool], float]]
    checks = [(group, is_absent, 0.5) for group in groups.values()]
    checks += [(group, is_outweighed, 0.8) for group in groups.values() if len(group) >= 3]
    checks.append((list(commonest), is_outweighed, 0.5))
    for group, is_wrong, most in checks:
        wrong = [entry for entry in group if is_wrong(entry)]
        if len(wrong) > most * len(group):
            entry = wrong[0]
            value = masks[entry][names[entry].index(commonest[entry])]
            return (
                f"{entry.mask}: the masks contradict their folders. Read by {legend.title}, this "
                f"{entry.material} scene is mostly {commonest[entry]}, and {len(wrong)} of "
                f"{format_count(len(group), 'mask')} disagree "
                f"({format_list(e.name for e in wrong)}). "
                + _REMEDY.format(f'"{value},{entry.material}"')
            )
    return None


def _fault(legend: Legend, masks: Masks) -> str | None:
    return _unknown(legend, masks) or _contradiction(legend, masks)


def _checked(legend: Legend, masks: Masks) -> Legend:
    if fault := _fault(legend, masks):
        raise InputError(fault)
    return legend
