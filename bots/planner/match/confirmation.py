"""The last step of matching: looks for a reason to doubt the one number that is left, or else writes its rule."""

import math
import re
from typing import Any

from bots.planner.catalogue.series import Series, grouped
from bots.planner.locators import locate
from bots.planner.match.quantity import files_of
from bots.planner.match.search import Search
from bots.planner.task_fields import numbers_named_by
from bots.planner.terms import EPOCHS, FOLDS, LOOSE, METRICS, STATISTICS, WORDS, in_full, is_number, mentioned, terms
from relay.records import Rule

OVER_FOLDS = re.compile(r"(?i)cross.?valid|\bcv\b|folds?\b|\b(mean|average\w*|median)\b|\b(runs|seeds|splits|trials)\b")
AT_BEST = re.compile(r"(?i)(best|highest|lowest)[- ](val\w*|dev)\b")


def doubt_about(search: Search, series: Series) -> str | None:
    wanted, reading, run = search.wanted, series.last, search.run
    value = search.catalogue.value(reading)
    if reading.doubt or value is None or not math.isfinite(float(value)):
        return reading.doubt or (
            "its comma may mark thousands or decimals" if value is None else "it is not a finite number"
        )
    if unsearched := unseen(search, series):
        return unsearched
    if not wanted.split and reading.split and reading.split != "test":
        return f"it is for the {in_full(reading.split)} data, and the task does not say which split it means"
    in_training = series.kind == "epochs" or (reading.counted and bool(EPOCHS & reading.settings.keys()))
    unsaid = wanted.split != "test" and series.kind == "single" and wanted.split not in run.said
    if not reading.split and wanted.split and (in_training or unsaid):
        return f"nothing says that it is for the {in_full(wanted.split)} data"
    said = set(reading.label) & STATISTICS
    if said & {"median", "min", "sum"} - {wanted.statistic} or (
        wanted.statistic in ("mean", "final") and said & {"best", "max"} and "mean" not in said
    ):
        return f"it is labelled {search.catalogue.quote(min(said), reading)}"
    around = {*reading.label, *(() if said else (*reading.near, *reading.topic, *run.said))}
    is_other = wanted.statistic in ("median", "min", "max", "sum") and not {wanted.statistic, "best"} & around
    if is_other and (series.kind == "single" or "mean" in said):
        return f"nothing says that it is the {in_full(wanted.statistic or '')}"
    if longer := run.longer_name(reading.file):
        return f"the output names {longer}, and the task is about {wanted.task.dataset}"
    if (
        wanted.task.statistic != "mean"
        and wanted.task.seeds == 1
        and series.kind == "single"
        and wanted.task.statistic not in (*reading.label, *("max",) * ("best" in said))
    ):
        return f"nothing says that it is the {in_full(wanted.task.statistic)}"
    mentions = search.mentions(reading, True)
    if not set(wanted.dataset) - LOOSE <= mentions and (doubt := run.dataset_doubt()):
        return doubt
    known = mentions | run.candidate.mentioned | mentioned(search.asked, run.said, True) | LOOSE
    known |= mentioned(search.asked, tuple(word for path in run.data for word in terms(path)))
    unmentioned = [
        word
        for word in (*wanted.names, *sorted(wanted.marks - set(reading.label)))
        if word not in known and word not in ("std", "sem")
    ]
    marked = (
        search.unexplained(series, True)
        if re.match(r"\s*([=*#\[-]|(?i:method|model|algorithm)\W)", reading.heading[1])
        else []
    )
    if search.unnamed and (unexplained := search.unexplained(series)):
        return run.says_instead(reading, unexplained[0], wanted.quantity)
    if unmentioned:
        search.assumed.append(
            f"The task says {', '.join(dict.fromkeys(map(wanted.quote, unmentioned)))}, and the output does not. "
            "The number is taken all the same, since no other was found that the task could mean."
        )
    printed = (*search.unexplained(series), *marked)
    names = [word for word in printed if word not in run.offered.title and not is_number(word)]
    return run.name_doubt(reading, unmentioned, names)


def unseen(search: Search, series: Series) -> str | None:
    """How a part of a long log that is not catalogued may hold the task's value, or show that this is not it."""
    catalogue = search.catalogue
    if cut := catalogue.cut.intersection(files_of(search)):
        return f"{min(cut).removeprefix('src/')} is too long to check that no other number fits"
    if not catalogue.kept:
        return None
    own, known = numbers_named_by([search.wanted]), catalogue.named
    is_watched = own.counts <= known.counts and own.others <= known.others
    if search.unsure or series.last in search.guessed or (not is_watched and catalogue.is_sampled):
        return "the log has too many similar lines to check that no other number fits"
    return None


def rule_of(search: Search, series: Series) -> tuple[Rule | None, str]:
    wanted, task, readings = search.wanted, search.wanted.task, series.readings
    said, how = f"{task.metric} {task.settings or ''}", dict[str, object]()
    counted = any(
        name.endswith("s") and name[:-1] in FOLDS and number == str(len(readings))
        for name, number in wanted.settings.items()
    )
    listed_folds = series.last.listed and (
        OVER_FOLDS.search(f"{said} {series.last.source}")
        or "cross_val" in search.run.source
        or task.statistic != "mean"
    )
    if task.occurrence:
        how["occurrence"] = task.occurrence
    elif series.kind == "folds" or (series.kind == "repeats" and (counted or listed_folds)):
        if task.statistic == "std" or wanted.marks:
            return None, "it is printed for each fold, and nothing says how to combine those"
        how |= {"folds": True}
        search.assumed.append(
            f"The program prints {len(readings)} values, one for each fold or repeat, but not their "
            f"{in_full(task.statistic)}. That is computed from them."
        )
    elif series.kind == "repeats" and (len({each.text for each in readings}) > 1 or series.is_sampled):
        times = "many" if series.is_sampled else len(readings)
        return None, f"it is printed {times} times, and nothing says which one is meant"
    elif series.kind == "epochs" and (wanted.at_best_validation or wanted.statistic in ("best", "max", "min")):
        if not (how := at_best(search, series)):
            return None, "no line says which epoch was the best"
    elif series.kind == "epochs":
        if AT_BEST.search(search.run.survey.readme) and wanted.statistic != "final":
            return (None, "it is printed for each epoch, and the README mentions the best, not the last")
        search.assumed.append("The program prints the value at several epochs or steps, and the last is taken.")
    folds = bool(how.pop("folds", False))
    rule = locate(
        search.catalogue, task, readings, folds, located_by="label", assumed=tuple(dict.fromkeys(search.assumed)), **how
    )
    if rule and series.kind == "repeats" and not folds and not task.occurrence:
        rule = rule.model_copy(update={"occurrence": None}) if not rule.among else rule
    return rule, "" if rule else "no pattern was found that would read it again in another execution"


def at_best(search: Search, series: Series) -> dict[str, Any]:
    """The fields of a rule that takes the series where it, or the validation's, is at its best."""
    last, guide = series.last, series
    if search.wanted.at_best_validation:
        said = terms(f"{search.wanted.task.metric} {search.wanted.task.settings or ''}".lower().partition("val")[2])
        metric = next((word for word in said[:3] if word in METRICS), search.wanted.quantity)
        found = [
            each
            for each in search.catalogue.readings
            if each.split == "validation" and each.metrics == {metric} and each.file == last.file
        ]
        guides = [
            each
            for each in grouped(found)
            if len(each.readings) == len(series.readings) or each.is_sampled or series.is_sampled
        ]
        if len(guides) != 1:
            return {}
        guide = guides[0]
    by, own = (locate(search.catalogue, search.wanted.task, each.readings) for each in (guide, series))
    if not by or not own or not by.pattern or by.among or own.among or by.after or own.after:
        return {}
    lowest = search.wanted.statistic == "min" or (
        search.wanted.statistic != "max" and bool(guide.last.metrics & set(WORDS["lower_is_better"]))
    )
    judged = "it" if guide is series else "the validation result"
    search.assumed.append(f"The value is taken from the first epoch at which {judged} is at its best.")
    return {"best_by": by.pattern, "lowest": lowest, "occurrence": None}
