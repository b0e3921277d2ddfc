"""Python scripts and notebooks. Their imports are read in `bots.repository.code`, and their packages by the builder."""

import re

from bots.languages.base import Files, Language

GUARDED = re.compile(r"(?m)^if\s+__name__\s*==")
RUNS = re.compile(
    r"(?m)^(\w.*; *)?(print|for|with|while|logging\.info|json\.dump|main|run)\b|^\w.*\.(to_[a-z]+|save\w*)\("
)
DRAWS = re.compile(r"(?m)^(\w[\w.]*\.)?(show|savefig)\(")
DISTRIBUTED = re.compile(r"\btorchrun\b|-m\s+torch\.distributed\.(?:launch|run)\b")


class Python(Language):
    name = "Python"
    suffixes = (".py", ".ipynb")
    interpreters = ("python", "notebook")

    def is_program(self, repository: Files, path: str) -> bool:
        if not path.endswith(".py"):
            return True
        text = repository.text(path)
        named = {
            *re.findall(r"(?m)^def (\w+)", text),
            *re.findall(r"\w+", " ".join(re.findall(r"(?m)^from \S+ import (.*)", text))),
        }
        calls = set(re.findall(r"(?m)^(\w+)\(", text))
        return bool(GUARDED.search(text) or RUNS.search(text) or DRAWS.search(text) or named & calls)

    def interpreter(self, path: str) -> str:
        return "notebook" if path.endswith(".ipynb") else "python"

    def command(self, argv: list[str]) -> list[str] | None:
        if argv[0] in ("jupyter", "papermill"):
            return ["notebook", *(word for word in argv if word.endswith(".ipynb"))][:2]
        if launched := DISTRIBUTED.search(" ".join(argv[:4])):
            rest = argv[1 if launched[0] == "torchrun" else argv.index("-m") + 2 :]
            at = next((at for at, word in enumerate(rest) if word.endswith(".py") or word == "-m"), len(rest))
            return ["python", *rest[at:]]
        if re.fullmatch(r"i?python[\d.]*", argv[0]):
            # An option's value must not be taken for the script.
            return ["python", "".join(argv[1:3]), *argv[3:]] if argv[1:2] in (["-W"], ["-X"]) else ["python", *argv[1:]]
        return None


def processes(command: str) -> str | None:
    """How many processes a command asks PyTorch's launcher for. None if it does not use that."""
    number = re.search(r"nproc[-_]per[-_]node[= ]+(\d+(?!\S))?", command)
    if re.search(r"nnodes[= ]+(?!1\b)", command) and DISTRIBUTED.search(command):
        return "several"
    return None if not DISTRIBUTED.search(command) else (number[1] or "several") if number else "1"
