"""The first step of matching: keeps the numbers that are of the task's quantity and do not conflict with it."""

import statistics

from bots.planner.catalogue.reading import Reading, by_label
from bots.planner.catalogue.series import grouped
from bots.planner.fields import conflict, unexplained_words
from bots.planner.match.search import Search
from bots.planner.match.statements import as_printed
from bots.planner.terms import LOOSE, METRICS, STATISTICS, is_number, mentioned
from relay.artifact.shipped.collect import STREAMS, files_for


def fitting(search: Search, among: list[Reading] | None = None) -> list[Reading]:
    """The numbers that are of the task's quantity and have no conflict.

    With `among`, those of these; or none, if the rest of the output would have to say which they are.
    """
    wanted, files = search.wanted, set(files_of(search))
    labelled = search.catalogue.by_label if among is None else by_label(among)
    groups = [[each for each in group if each.file in files] for group in labelled.values()]
    groups = [group for group in groups if group]
    named = [each for group in groups if has_quantity(search, group[0]) for each in group]
    bare = [each for group in groups if not group[0].metrics and not has_quantity(search, group[0]) for each in group]
    if among is not None and (
        not named or (search.catalogue.index.has_series and any("." in each.text for each in bare))
    ):
        return []
    found = [*named, *linked(search, named, bare)]
    if not named and wanted.is_metric and (found := by_variable(search, bare)):
        search.assumed.append(
            f"No number is labelled {wanted.quote(wanted.quantity)}, "
            "so the one that is printed from a variable of that name is taken."
        )
    elif not named:
        search.unnamed, found = True, by_code(search, bare)
    return [each for each in found if not conflict(each, wanted)]


def files_of(search: Search) -> list[str]:
    file = search.wanted.task.file
    return files_for(file, search.catalogue.written) if file else list(search.catalogue.written)


def has_quantity(search: Search, reading: Reading) -> bool:
    wanted = search.wanted
    if wanted.is_metric:
        by_topic = not reading.metrics and METRICS.intersection(reading.topic) == {wanted.quantity}
        top_k = wanted.quantity == "accuracy" and not reading.metrics and "top" in reading.source.lower()
        top_k &= any(word[0] == "@" for word in reading.label)
        return wanted.quantity in reading.label or top_k or (by_topic and "." in reading.text)
    by_name = mentioned(wanted.names, reading.label) and not unexplained_words(reading.label, wanted)
    words = (*reading.label, *(reading.topic if wanted.quantity == "coefficient" or by_name else ()))
    if wanted.quantity in mentioned(wanted.words, words) or wanted.quantity in mentioned(
        wanted.words, reading.label, True
    ):
        return True
    # "The effect of schooling" is its coefficient, and a regression table's cell needs no other name.
    is_effect = wanted.quantity in ("coefficient", "effect", "slope")
    return (
        is_effect
        and bool(mentioned(wanted.names, reading.label, True) - {wanted.quantity})
        and (
            "coefficient" in reading.label
            or not unexplained_words(tuple(word for word in reading.label if not is_number(word)), wanted)
        )
    )


def linked(search: Search, named: list[Reading], bare: list[Reading]) -> list[Reading]:
    """A closing line may leave the quantity out. It is known by being one of the series, or the series' mean."""
    found = []
    later = [each for each in bare if "." in each.text and not each.doubt][-200:]
    for series in (each for each in grouped(named) if len(each.readings) > 2 and later):
        values = [float(value) for each in series.readings if (value := search.catalogue.value(each))]
        is_sampled = series.is_sampled
        for each in later:
            text = search.catalogue.value(each)
            if text and values and each.file == series.last.file and each.line > series.last.line:
                step = 10 ** -len(text.partition(".")[2])
                same_split = each.split is not None and each.split == series.last.split
                among = same_split and float(text) in values
                mean = series.kind != "epochs" and any(
                    abs(statistics.fmean(values) * scale - float(text)) <= step for scale in (1, 100)
                )
                if is_sampled and not among and (mean := same_split or series.kind != "epochs"):
                    search.guessed.add(each)
                found += [each] * (len(text.strip("0.")) > 1 and (among or mean))
    return list(dict.fromkeys(found))


def by_variable(search: Search, bare: list[Reading]) -> list[Reading]:
    printed = [each for each in bare if each.file in STREAMS][-2000:]
    return [each for each in as_printed(search.run.source, printed) if search.wanted.quantity in each.label]


def by_code(search: Search, bare: list[Reading]) -> list[Reading]:
    """Numbers with no quantity, where the code computes only the task's or the program prints only one."""
    wanted, computes = search.wanted, search.run.computes
    printed = [each for each in search.catalogue.readings if each.file == "stdout.log"]
    if len(printed) == 1 and printed[0] in bare and (wanted.quantity in computes or not computes):
        search.assumed.append("The program prints only one number, so that is taken as the value.")
        return printed if not unexplained_words(printed[0].label, wanted, search.run) else []
    labelled = {metric for label, _ in search.catalogue.by_label for metric in METRICS.intersection(label)}
    if wanted.is_metric and computes - labelled == {wanted.quantity}:
        search.assumed.append(
            f"No number is labelled {wanted.quote(wanted.quantity)}. An unlabelled one is taken, "
            "since the code names no other metric that it could be."
        )
        says = (each for each in bare if "." in each.text and not each.settings.keys() & each.label)
        return [
            each
            for each in says
            if each.split
            or "mean" in each.label
            or mentioned(search.asked, each.label)
            or "score" in each.source.lower()
        ]
    # "Test AUC of the wide model" asks for more than the label "wide" has, and "mean of x" for no more.
    whole = [each for each in bare if search.asked and mentioned(search.asked, each.label) >= set(search.asked) - LOOSE]
    return whole if wanted.quantity in STATISTICS | wanted.marks else []
