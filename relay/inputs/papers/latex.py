"""Papers in LaTeX. Nothing is compiled: files are joined, the authors' macros expanded, and tables cut into cells."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from pylatexenc.latex2text import LatexNodes2Text

from relay.inputs.papers.grid import WIDEST, Cell, expand, split_header
from relay.inputs.papers.included_files import Tracer
from relay.inputs.papers.paper import Paper, Table
from relay.records import PrintedFigure

DEPTH = 8
BUILT_IN = ("caption", "title", "appendix", "includegraphics")
"""These keep their meaning, however a paper redefines them."""
COMMAND = re.compile(r"\\([A-Za-z@]+\*?|.)", re.DOTALL)
DEFINES = re.compile(
    r"\\(?:(?:re)?newcommand|providecommand|DeclareRobustCommand|newrobustcmd)\*?\s*\{?\\([A-Za-z]+)\}?\s*"
    r"(?:\[(\d)\])?\s*(?:\[([^\]]*)\])?\s*(?=\{)|\\def\s*\\([A-Za-z]+)((?:#\d)*)\s*(?=\{)"
)
TABULAR = re.compile(r"\\(begin|end)\{(tabular[*xy]?|longtable|tabu|NiceTabular|tblr)\}")
RULE = re.compile(
    r"\\(hline|toprule|midrule|bottomrule|hdashline|addlinespace|endhead|endfirsthead)\b(\[[^\]]*\])?"
    r"|\\(cline|cmidrule|cdashline|Xhline|hhline|specialrule)(\[[^\]]*\])?(\([^)]*\))?(\{[^}]*\})+"
)
# Commands of looks alone: how many arguments to drop. What follows them is content.
LOOKS = dict.fromkeys(("cellcolor", "rowcolor", "color", "textcolor", "colorbox", "rotatebox", "scalebox"), 1)
LOOKS |= dict.fromkeys(("hspace", "vspace", "phantom", "hphantom", "label", "footnote", "tnote", "raisebox"), 1)
LOOKS |= dict.fromkeys(("parbox", "noalign", "href", "includegraphics", "arrayrulecolor", "ding"), 1)
LOOKS |= dict.fromkeys(("rule", "fontsize", "resizebox", "setlength"), 2)
LOOKS |= dict.fromkeys(("makecell", "shortstack", "thead", "footnotemark", "num", "bm", "boldsymbol", "textsc"), 0)
LOOKS |= dict.fromkeys(("mbox", "texttt", "textsf", "underline", "uline", "ensuremath", "mathbf", "textnormal"), 0)


def group(text: str, at: int) -> tuple[str, int]:
    """The argument that starts at `at`, and where it ends."""
    at += len(text[at : at + 40]) - len(text[at : at + 40].lstrip())
    if text[at : at + 1] != "{":
        token = COMMAND.match(text, at)
        return (token[0], token.end()) if token else (text[at : at + 1], at + 1)
    depth = 0
    for brace in re.compile(r"\\.|[{}]").finditer(text, at):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[at + 1 : brace.start()], brace.end()
    return text[at + 1 :], len(text)


def arguments(text: str, at: int, number: int) -> tuple[list[str], int]:
    """The next `number` arguments, and where they end. Optional ones are skipped."""
    found: list[str] = []
    while True:
        while (len(found) < number or not number) and (option := re.compile(r"\[[^\]\n]{0,60}\]").match(text, at)):
            at = option.end()
        if len(found) == number:
            return found, at
        argument, at = group(text, at)
        found.append(argument)


def rewrite(text: str, change: Callable[[str, int], tuple[str, int] | None]) -> str:
    """Replaces commands. `change` gets each one's name and end, and gives its replacement and where that ends."""
    parts, done = [], 0
    for command in COMMAND.finditer(text):
        if command.start() >= done and (result := change(command[1], command.end())):
            parts += [text[done : command.start()], result[0]]
            done = result[1]
    return "".join(parts) + text[done:]


def joined(text: str, read: Callable[[str], str], within: tuple[str, ...] = ()) -> str:
    """The text without comments, and with the files that it includes put in."""
    text = re.sub(r"(?<!\\)((?:\\\\)*)%.*\n?", r"\1", text)
    text = re.sub(r"(?s)\\begin\{comment\}.*?\\end\{comment\}|\\iffalse\b.*?\\fi\b", "", text)

    def insert(match: re.Match[str]) -> str:
        name = (match[2] or match[3] or "").strip() + (".sty" if match[1] == "usepackage" else "")
        inner = joined(read(name), read, (*within, name)) if len(within) < DEPTH and name not in within else ""
        if match[1] == "usepackage":  # the authors' own style file: its simple macros may name things
            lines = re.findall(r"\\newcommand[^@\n]*\n", inner)
            return " ".join(line for line in lines if line.count("{") == line.count("}"))
        return f" {inner} "

    return re.sub(r"\\(input|include|subfile|usepackage)(?:\s*\{([^}]*)\}|\s+([\w./-]+))", insert, text)


def with_macros(text: str) -> str:
    macros: dict[str, tuple[int, str | None, str]] = {}
    parts, done = [], 0
    for match in DEFINES.finditer(text):
        if match.start() >= done:
            parts.append(text[done : match.start()])
            body, done = group(text, match.end())
            macros[match[1] or match[4]] = int(match[2] or len(match[5] or "") // 2), match[3], body
    text = "".join(parts) + text[done:]
    room = 5 * len(text) + 100_000  # a macro may call itself

    def call(name: str, at: int) -> tuple[str, int] | None:
        nonlocal room
        if name not in macros or room < 0 or RULE.match(f"\\{name}") or name in BUILT_IN:
            return None
        number, default, body = macros[name]
        option = re.compile(r"\[([^\]]*)\]").match(text, at) if default is not None else None
        given, end = arguments(text, at, number - (default is not None)) if number else ([], at)
        given = [option[1] if option else default, *given] if default is not None else given
        body = re.sub(r"#(\d)", lambda match: "".join(given[int(match[1]) - 1 : int(match[1])]), body)
        room -= len(body)
        return body + "{}" * bool(re.search(r"\\[A-Za-z]+$", body) and not RULE.search(body)), end

    for _ in range(DEPTH):
        text = rewrite(text, call)
    return text


@cache
def converter() -> Any:
    return LatexNodes2Text(math_mode="text")


def plain(latex: str) -> str:
    def change(name: str, at: int) -> tuple[str, int] | None:
        if name.rstrip("*") in LOOKS:
            return "", arguments(latex, at, LOOKS[name.rstrip("*")])[1]
        if re.match(r"(new|short|paren|text|auto|super)?cite|(c|C|eq|auto)?ref$", name):
            return "[ref]" * ("cite" in name), arguments(latex, at, 1)[1]
        if name == "verb":
            end = latex.find(latex[at : at + 1], at + 1)
            return latex[at + 1 : end], max(end + 1, at)
        return {"textsuperscript": ("^", at), "\\": (" ", at), "textsubscript": ("_", at)}.get(name)

    text = rewrite(latex, change)
    text = re.sub(r"\\begin\{tabular\}(\[\w\])?\{(@\{\}|[^{}])*\}|\\end\{tabular\}", " ", text)
    text = converter().latex_to_text(text) if re.search(r"[\\{$~]", text) else text
    # A spread is often set as a subscript.
    return " ".join(re.sub(r"(?<=\d)\s*_\s*(?:±\s*)?(?=\.?\d)", " ± ", text).replace("_(", " (").split())


def cut(text: str, separator: str) -> Iterator[str]:
    depth = start = 0
    for token in re.finditer(rf"{separator}|\\(?:begin|end)\b|\\.|[{{}}]", text):
        depth += {"{": 1, "}": -1, r"\begin": 1, r"\end": -1}.get(token[0], 0)
        if not depth and re.fullmatch(separator, token[0]):
            yield text[start : token.start()]
            start = token.end()
    yield text[start:]


def cell_of(latex: str) -> Cell:
    spans = {"multicolumn": 1, "multirow": 1}
    for name in spans:
        if command := re.search(rf"\\{name}\b", latex):
            (number, _, inner), end = arguments(latex, command.end(), 3)
            spans[name] = int(number) if re.fullmatch(r"\s*-?\d{1,3}\s*", number) else 1
            latex = latex[: command.start()] + inner + latex[end:]
    return Cell(plain(latex), min(spans["multicolumn"], WIDEST), spans["multirow"])


def grid_of(body: str) -> tuple[list[list[str]], list[list[str]]]:
    rows: list[list[Cell]] = []
    marked = 0
    for line in cut(body, r"\\\\\*?(?:\s*\[[-\d.]+\s*\w\w\])?|\\tabularnewline|\\cr\b"):
        if rows and not marked and re.search(r"\\(hline|midrule|Xhline)", line):
            marked = len(rows)
        cells = [cell_of(each) for each in cut(RULE.sub("", line), "&")]
        if any(cell.text for cell in cells):
            rows.append(cells)
    # Unlike HTML, the rows that a \multirow covers have empty cells of their own.
    grid = expand([[cell._replace(rows=1) for cell in row] for row in rows])
    for index, row in enumerate(rows):
        column = 0
        for cell in row:
            for other in (
                grid[index : index + cell.rows] if cell.rows > 0 else grid[max(index + cell.rows + 1, 0) : index]
            ):
                other[column : column + 1] = [each or cell.text for each in other[column : column + 1]]
            column += cell.columns
    return split_header(grid, marked)


def tables_in(text: str) -> Iterator[Table]:
    appendix = re.search(r"\\appendix\b|\\begin\{appendi", text)
    number = 0
    for each in re.finditer(r"(?s)\\begin\{((?:sideways|wrap|long)?table\*?)\}.*?\\end\{\1\}", text):
        captions = [
            (match.start(), plain(arguments(each[0], match.end(), 1)[0][0]))
            for match in re.finditer(r"\\(?:caption(?:of\{table\})?|tbl)(?![a-z*])", each[0])
        ] or [(0, "")]
        shared = "subtable" in each[0] or "subfloat" in each[0]
        depth = start = 0
        for edge in TABULAR.finditer(each[0]):
            depth += 1 if edge[1] == "begin" else -1
            if edge[1] == "begin" and depth == 1:
                start = arguments(each[0], edge.end(), 2 if edge[2][-1] in "*xy" else 1)[1]
            elif edge[1] == "end" and not depth:
                above = [index for index, (at, _) in enumerate(captions) if at < start]
                index = (
                    above[-1] if above and captions[0][0] < each[0].find("tabu") else min(len(above), len(captions) - 1)
                )
                header, rows = grid_of(each[0][start : edge.start()])
                yield Table(
                    name=f"Table {number + 1 + (0 if shared else index)}",
                    caption=" ".join(caption for _, caption in captions) if shared else captions[index][1],
                    header=header,
                    rows=rows,
                    in_appendix=bool(appendix and each.start() > appendix.start()),
                    notes=" ".join(each[0][edge.end() :].split(r"\begin{tabular")[0].split())[:1000],
                )
        number += 1 if shared else len(captions)


def figures_in(body: str) -> Iterator[PrintedFigure]:
    """The figures, with their pictures named as the paper includes them."""
    floats = re.finditer(r"(?s)\\begin\{((?:sideways|wrap|SC)?figure\*?)\}.*?\\end\{\1\}", body)
    number = 0
    for each in floats:
        whole = re.sub(
            r"(?s)\\begin\{subfigure\}.*?\\end\{subfigure\}", lambda sub: sub[0].replace("caption", ""), each[0]
        )
        captions, start = list(re.finditer(r"\\caption(?![a-z*])", whole)), 0
        for caption in captions:  # minipages side by side are figures of their own
            (text,), end = arguments(whole, caption.end(), 1)
            part = whole[start : None if caption is captions[-1] else end]
            files = re.findall(r"\\include(?:graphics|svg)\*?\s*(?:\[[^\]]*\]\s*)*\{((?:[^{}]|\{[^{}]*\})*)\}", part)
            number, start = number + 1, end
            names = tuple(re.sub(r'[{}"]', "", file).strip() for file in files)
            yield PrintedFigure(name=f"Figure {number}", caption=plain(text), pictures=names)


def body_of(text: str) -> str:
    return text.partition(r"\begin{document}")[2].partition(r"\end{document}")[0] or text


def with_table_float(body: str) -> str:
    return body if re.search(r"\\begin\{\w*table", body) else rf"\begin{{table}}{body}\end{{table}}"


def read_latex(name: str, source: str, read: Callable[[str], str]) -> Paper:
    read = cache(read)
    text, tracer = with_macros(joined(source, read)), Tracer(read)
    title, body = re.search(r"\\(?:icml|aistats)?title(?![a-z])", text), body_of(text)
    tables, tagged = list(tables_in(with_table_float(body))), body_of(with_macros(joined(source, tracer.read)))
    if tracer.numbers and len(again := list(tables_in(with_table_float(tagged)))) == len(tables):
        tables = list(map(tracer.traced, tables, again))
        tables += tracer.prose_tables(tagged, tables)
    # For reading and quoting, LaTeX with its macros expanded is as good as prose, and loses nothing.
    return Paper(
        name=name,
        format="latex",
        title=plain(arguments(text, title.end(), 1)[0][0]) if title else "",
        text=re.sub(r"\n\s*\n", "\n", body.replace("~", " ").replace(r"\%", "%")),
        tables=tables,
        included={each.file: tracer.files[each.file] for table in tables for each in table.origins},
        figures=list(figures_in(body)),
    )
