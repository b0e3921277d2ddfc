"""The command-line options that a program declares: argparse, configargparse, optparse, click and absl flags."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bots.repository.code import Code
from bots.vocabulary import VOCABULARY

DECLARES = re.compile(r"\b(?:add_argument|add_option|click\.option|click\.argument|DEFINE_\w+|add(?=\(['\"]-))\(")


class Option(NamedTuple):
    flags: tuple[str, ...]
    default: str | None
    choices: tuple[str, ...]
    remarks: str
    """Its help, and any comment beside it."""
    place: str
    required: bool = False
    is_switch: bool = False
    """It takes no value."""

    @property
    def name(self) -> str:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", max(self.flags, key=len))
        return spaced.strip().lower()

    @property
    def flag(self) -> str | None:
        """None for a positional argument."""
        return max(self.flags, key=len) if self.flags[0].startswith("-") else None

    def value_in(self, argv: tuple[str, ...]) -> str | None:
        for index, word in sorted(enumerate(argv), key=lambda each: each[1].partition("=")[0] not in self.flags):
            name, equals, value = word.partition("=")
            # argparse also takes a unique prefix of a long flag.
            if name in self.flags or (len(name) > 3 and self.flag and self.flag.startswith(name)):
                return value if equals else "".join(argv[index + 1 : index + 2])
        return next((word for word in argv if word in self.choices), None) if not self.flag else None

    @property
    def is_seed(self) -> bool:
        """The seed of the whole run. One that seeds a part, such as `--split_seed`, keeps the authors' value."""
        return bool(self.flag) and self.name in VOCABULARY["seeds"]

    @property
    def is_dataset(self) -> bool:
        return self.name in VOCABULARY["datasets"] and "/" not in (self.default or "")


def options_of(code: Code, script: str) -> list[Option]:
    """A script's options. A helper module's count only if the script has none: it may have a `main` of its own."""
    own = list(declared(code, script))
    return own or [option for path in code.reach([script]).files[1:] for option in declared(code, path, imported=True)]


def declared(code: Code, path: str, imported: bool = False) -> Iterator[Option]:
    """Each call is parsed alone, so that this works on Python 2 as well."""
    text = code.text(path)
    if imported:
        text = re.split(r"(?m)^if __name__\s*==", text)[0]
    for match in DECLARES.finditer(text):
        if "#" in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]:
            continue
        rest = text[match.end() - 1 : match.end() + 2000]
        for closing in re.finditer(r"\)(?=[ \t]*(#.*)?)", rest):
            with suppress(SyntaxError, ValueError):
                call = ast.parse("f" + rest[: closing.end()], mode="eval").body
                place = f"{path}:{text.count(chr(10), 0, match.start()) + 1}"
                if isinstance(call, ast.Call) and (
                    option := read(call, "DEFINE_" in match[0], closing[1] or "", place, text)
                ):
                    yield option
                break


def read(call: ast.Call, is_flag: bool, comment: str, place: str, text: str) -> Option | None:
    def literal(node: ast.expr) -> object:
        if isinstance(node, ast.Name) and (constant := re.search(rf"(?m)^{node.id}\s*=\s*(.+)", text)):
            with suppress(SyntaxError, ValueError):
                node = ast.parse(constant[1], mode="eval").body
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        return None

    given, named = [literal(node) for node in call.args], {each.arg: literal(each.value) for each in call.keywords}
    if not given or not isinstance(given[0], str) or not given[0]:
        return None
    flags = tuple(each for each in given if isinstance(each, str) and each)
    if is_flag:
        flags = (f"--{given[0]}",)
        named = (
            dict(
                zip(("default", "choices", "help") if len(given) > 3 else ("default", "help"), given[1:], strict=False)
            )
            | named
        )
    default, choices = named.get("default"), named.get("choices")
    for kind in (each.value for each in call.keywords if each.arg == "type" and isinstance(each.value, ast.Call)):
        choices = literal(kind.args[0]) if kind.args else None  # click.Choice
    return Option(
        flags,
        None if default is None or isinstance(default, bool) else str(default),
        tuple(map(str, choices)) if isinstance(choices, list | tuple) else (),
        f"{named.get('help') or ''} {comment}",
        place,
        bool(named.get("required"))
        or not (flags[0].startswith("-") or named.get("nargs") in ("?", "*") or "default" in named),
        str(named.get("action")).startswith(("store_true", "store_false", "count")) or bool(named.get("is_flag")),
    )
