"""The chapters' MyST as plain Markdown, which Jupyter shows with no extension."""

import ast
import re
import textwrap
from collections.abc import Mapping

from amphibian_lib.bundled import PACKAGE

TARGET = re.compile(r"^\((\S+)\)=$\n?", re.M)
EQUATION = re.compile(r"^\$\$ \((\S+)\)$", re.M)
EXERCISE = re.compile(r"^:label: (\S+)$", re.M)
DIRECTIVE = re.compile(
    r"^(?P<fence>`{3,}|:{3,})\{(?P<name>[\w-]+)\} *(?P<argument>[^\n]*)\n"
    r"(?P<options>(?::\w[^\n]*\n)*)(?P<body>.*?)^(?P=fence)$",
    re.M | re.S,
)
LINK = re.compile(r"\[([^\[\]]+)\]\((#|\.\./book/)([^)\s]+)\)")


class Translator:
    """Knows the labels of all the chapters, given each one's prose by its file name."""

    def __init__(self, chapters: Mapping[str, str]) -> None:
        self.titles: dict[str, str] = {}
        self.homes: dict[str, str] = {}
        self.numbers: dict[str, int] = {}
        for name, prose in chapters.items():
            self.titles[name] = next(iter(re.findall(r"^# (.+)", prose, re.M)), name)
            for pattern in TARGET, EQUATION, EXERCISE:
                for number, label in enumerate(pattern.findall(prose), 1):
                    self.homes[label], self.numbers[label] = name, number

    def plain(self, text: str, chapter: str) -> str:
        """One Markdown cell of `chapter`."""
        text = TARGET.sub("", text)
        text = EQUATION.sub(lambda found: f"\\tag{{{self.numbers[found[1]]}}}\n$$", text)
        text = re.sub(r"\{eq\}`(\S+?)`", lambda found: self._equation(found[1], chapter), text)
        return DIRECTIVE.sub(self._directive, LINK.sub(self._link, text)).strip()

    def _equation(self, label: str, chapter: str) -> str:
        home, number = self.homes[label], f"({self.numbers[label]})"
        return number if home == chapter else f"{number} of [{self.titles[home]}]({home})"

    def _link(self, found: re.Match[str]) -> str:
        text, kind, target = found.groups()
        if kind == "#":
            return f"[{text}]({self.homes[target]})" if target in self.homes else text
        # The book's other pages are not copied, so name the page in the place of a dead link.
        page = target.partition(".md")[0].replace("-", " ")
        where = "in the book" if page in text.lower() else f"see the book's *{page}* page"
        return f"{text} ({where})"

    def _directive(self, found: re.Match[str]) -> str:
        name, argument, body = found["name"], found["argument"], found["body"].strip()
        options = dict(re.findall(r"^:([\w-]+): *(.*)", found["options"], re.M))
        if name == "exercise":
            return f"### Exercise: {argument}\n\n{body}"
        if name == "solution-start":
            return "#### Solution"
        if name == "solution-end":
            return ""
        if name == "literalinclude":
            return f"```python\n{_source(argument, options.get('pyobject'))}\n```"
        return found[0]


def _source(path: str, dotted_name: str | None) -> str:
    """A file of the library, or one class or function in it."""
    text = (PACKAGE / path.removeprefix("../amphibian_lib/")).read_text("utf-8")
    if not dotted_name:
        return text.strip()
    body = ast.parse(text).body
    for name in dotted_name.split("."):
        kinds = ast.ClassDef, ast.FunctionDef
        node = next(each for each in body if isinstance(each, kinds) and each.name == name)
        body = node.body
    first = min(each.lineno for each in (node, *node.decorator_list))
    return textwrap.dedent("\n".join(text.splitlines()[first - 1 : node.end_lineno]))
