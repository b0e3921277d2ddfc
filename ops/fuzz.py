"""Mutates sample inputs and feeds them to our parsers. A finding is a crash, or an answer that takes too long.

python ops/fuzz.py [SECONDS FOR EACH] [SEED] [PARSER...]

Keep each finding in tests/test_fuzz.py.
"""

import io
import json
import random
import re
import signal
import sys
import tempfile
import time
import tomllib
import traceback
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from bots.builder.declarations import declared
from bots.planner.catalogue import Catalogue
from bots.repository.code import Code
from relay.artifact.shipped import collect
from relay.blobs import Blobs
from relay.chain import sha256
from relay.errors import RelayError
from relay.frontends.chat.run_requests import parse_order
from relay.inputs.papers.claims import tasks_in
from relay.inputs.papers.loader import load_paper
from relay.inputs.tasks import parse_tasks
from relay.journal import Journal
from relay.operations.batch import read_list
from relay.operations.evaluation.corebench import questions_in
from relay.operations.export_file import import_run
from relay.records import Options
from relay.report import report
from relay.settings import Settings
from relay.store.embedded import EmbeddedStore
from relay.text import decode
from relay.trees import Tree

ROOT = Path(__file__).resolve().parents[1]
SLOW = 5
"""Seconds of processor time, for an input of some tens of kilobytes at most."""
SPICE = [
    *(char.encode() for char in "\0\n\r\t \"'`\\/{}[]()<>=,;:.|&%#$*+-_~^@!?0e±²٣\ufeff\u2028"),
    *(
        b"1e999",
        b"-0",
        b"nan",
        b"9" * 400,
        b"\xff\xfe",
        b"\xed\xa0\x80",
        b"null",
        b"[]",
        b"{}",
        b"true",
        b"../",
        b"\\ud800",
    ),
]


def dependencies(name: str, content: bytes, folder: Path) -> None:
    found = declared(Code(Tree(Blobs(folder)).add({name: content, "run.py": ""})), ["run.py"])
    assert all(re.fullmatch(r"[A-Za-z][^\n]*", str(each)) for each in found.wanted.values())


def tasks(name: str, content: bytes, folder: Path) -> None:
    for task in parse_tasks(content, name, 5000)[0]:
        task.model_dump_json()


def batches(name: str, content: bytes, folder: Path) -> None:
    (folder / name).write_bytes(content)
    read_list(folder / name)


def tables(name: str, content: bytes, folder: Path) -> None:
    (folder / name).write_bytes(content)
    paper = load_paper(str(folder / name), Settings(cache=folder))
    paper.model_dump_json()
    tasks_in(paper, "all")


def values(name: str, content: bytes, folder: Path) -> None:
    output = collect.Output(lambda: content, 0)
    Catalogue({name: output}).of_file(name)
    for rule in ({"pattern": r"acc\w*\W+(\S+)", "occurrence": -1}, {"file": name, "key": "acc", "occurrence": -1}):
        with suppress(collect.NoValue):
            value, _ = collect.observe(rule | {"unit": "%"}, [collect.find(rule, {name: output})])
            json.dumps(value, allow_nan=False)


def exports(name: str, content: bytes, folder: Path) -> None:
    """The whole file, or one member. A changed log is chained anew, so that more than its hashes is tried."""
    if name != "run.zip":
        members = members_of(EXPORT) | {name: content}
        if name == "events.jsonl":
            lines, head = [], ""
            for line in content.splitlines():
                lines.append(re.sub(rb'"prev":"\w*"', b'"prev":"%s"' % head.encode(), line, count=1))
                head = sha256(lines[-1])
            members |= {
                name: b"\n".join(lines),
                "run.json": json.dumps(json.loads(members["run.json"]) | {"head": head}),
            }
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as bundle:
            for member in members:
                bundle.writestr(member, members[member])
        content = packed.getvalue()
    (folder / "run.zip").write_bytes(content)
    with closing(EmbeddedStore(folder)) as store:
        journal = Journal(store)
        report(journal.state(import_run(journal, folder / "run.zip"))).model_dump_json()


def chat(name: str, content: bytes, folder: Path) -> None:
    order = parse_order(decode(content), ["example.org"], Options())
    assert order.source.lower().startswith("https://example.org")


def questions(name: str, content: bytes, folder: Path) -> None:
    json.dumps(questions_in(decode(content)))


def members_of(file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


EXPORT = ROOT / "tests/frozen/1/run.zip"
Parser = Callable[[str, bytes, Path], None]
PARSERS: dict[str, Parser] = {
    each.__name__: each for each in (dependencies, tasks, batches, tables, values, exports, chat, questions)
}


def samples(parser: str) -> dict[str, bytes]:
    if parser == "exports":
        return {"run.zip": EXPORT.read_bytes()} | {
            name: members_of(EXPORT)[name] for name in ("run.json", "events.jsonl")
        }
    return {
        name: text.encode() for name, text in tomllib.loads((ROOT / "ops/fuzz.toml").read_text("utf-8"))[parser].items()
    }


def mutated(content: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.choice([1, 1, 2, 4, 8])):
        at = chance.randrange(len(content) + 1)
        end = at + chance.choice([0, 1, 1, 2, 5, 30])
        if chance.random() < 0.3 and (word := re.compile(rb'[\w.]+|"[^"]*"').search(content, at)):
            at, end = word.span()
        other = chance.randrange(len(content) + 1)
        new = chance.choice(
            [
                b"",
                chance.choice(SPICE),
                chance.choice(SPICE),
                content[other : other + chance.randrange(40)],
                chance.randbytes(1),
            ]
        )
        if chance.random() < 0.03:  # a long run shows a cost that is not linear, and a deep one shows recursion
            new = (new or content[at:end])[:4] * 8000
        content = content[:at] + new + content[end:]
    return content


class Slow(BaseException):
    pass


def fault(parser: str, name: str, content: bytes) -> str | None:
    def give_up(*_: object) -> None:
        raise Slow

    signal.signal(signal.SIGVTALRM, give_up)
    with tempfile.TemporaryDirectory() as folder:
        signal.setitimer(signal.ITIMER_VIRTUAL, SLOW)
        try:
            PARSERS[parser](name, content, Path(folder))
        except RelayError:
            pass
        except (Exception, Slow) as error:
            ours = [
                each
                for each in traceback.extract_tb(error.__traceback__)
                if re.match(f"{ROOT}/(relay|bots)/", each.filename)
            ]
            place = f"{Path(ours[-1].filename).relative_to(ROOT)}:{ours[-1].lineno}" if ours else "the check"
            return f"{type(error).__name__} at {place}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def inputs(parser: str, seed: int) -> Iterator[tuple[str, bytes]]:
    chance, known = random.Random(seed), list(samples(parser).items())
    while True:
        name, content = chance.choice(known)
        yield name, mutated(content, chance)


if __name__ == "__main__":
    seconds, seed = map(int, [*sys.argv[1:3], *["30", "0"][len(sys.argv[1:3]) :]])
    seen, kept = set(), Path(tempfile.mkdtemp(prefix="findings-"))
    for parser in sys.argv[3:] or PARSERS:
        deadline = time.process_time() + seconds
        for tried, (name, content) in enumerate(inputs(parser, seed)):
            if time.process_time() > deadline:
                print(f"{parser}: {tried} inputs", flush=True)
                break
            if (found := fault(parser, name, content)) and found not in seen:
                seen.add(found)
                (kept / f"{parser}-{len(seen)}-{name}").write_bytes(content)
                print(f"{found}: {kept}/{parser}-{len(seen)}-{name}", flush=True)
    sys.exit(bool(seen))
