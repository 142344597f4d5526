"""Text queries: which entities match, and how well. The scores keep DataHub's priorities, not its numbers."""

import re
from fnmatch import fnmatchcase

from evaluation.sandbox.errors import BadArgument, Unhandled
from evaluation.sandbox.store import analysis
from evaluation.sandbox.store.documents import EXACT, PAIR, Documents

Scores = dict[str, float]

MAX_LENGTH = 500
EXACT_FACTOR = 16.0
PAIR_FACTOR = 2.0
STRUCTURED_PREFIX = "/q "
SUSPICIOUS = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|(?:ldap|rmi|dns|iiop)://|corba:|jndi:"
    r"|\bjavax?\.(?:util|lang|io|naming|xml|security|beans|management|script|sql)\.\w"
    r"|\b(?:org\.(?:springframework|apache|hibernate|jboss|codehaus|eclipse)|com\.sun)\.\w",
    re.IGNORECASE,
)
QUOTED = re.compile(r"""["'](.+)["']""", re.DOTALL)
SIMPLE_TERMS = re.compile(r'-?"[^"]*"|[^\s+"]+')
STRUCTURED_TOKENS = re.compile(r'[()]|[+!-](?=\S)|[\w.]+:(?=\S)|"[^"]*"|(?:\\.|[^\s()"\\])+')


def matches_everything(query: str) -> bool:
    return query.strip().removeprefix(STRUCTURED_PREFIX).strip() in ("", "*")


def check_query(query: str) -> None:
    if len(query) > MAX_LENGTH:
        raise BadArgument(f"Search query exceeds maximum length of {MAX_LENGTH} characters")
    if SUSPICIOUS.search(query):
        raise BadArgument("Query rejected due to potentially malicious structure.")


def scores(documents: Documents, query: str, *, fulltext: bool) -> Scores:
    if query.startswith(STRUCTURED_PREFIX) or not fulltext:
        query = query.removeprefix(STRUCTURED_PREFIX)
        return _union([StructuredQuery(documents, query).scores(), _phrase(documents, query)])
    if quoted := QUOTED.fullmatch(query):
        return _phrase(documents, quoted[1])
    return _union([*(_simple(documents, part) for part in query.split("|")), _phrase(documents, query)])


def _union(results: list[Scores]) -> Scores:
    total: Scores = {}
    for result in results:
        for urn, score in result.items():
            total[urn] = total.get(urn, 0.0) + score
    return total


def _intersection(results: list[Scores]) -> Scores:
    if not results:
        return {}
    in_all = [urn for urn in min(results, key=len) if all(urn in result for result in results)]
    return {urn: sum(result[urn] for result in results) for urn in in_all}


def _complement(documents: Documents, hits: Scores) -> Scores:
    return {urn: 0.0 for urn in documents.aspects if urn not in hits}


def _phrase(documents: Documents, text: str, field: str | None = None) -> Scores:
    """A whole value, the start of one term, or consecutive words of a name."""
    table = documents.by_term(field)
    folded = analysis.fold(text)
    exact = {urn: EXACT_FACTOR * weight for urn, weight in table.get(EXACT + folded, {}).items()}
    pairs = _intersection([table.get(PAIR + pair, {}) for pair in analysis.word_pairs(text)])
    starts = [hits for term, hits in table.items() if term.startswith(folded)] if len(folded) >= 3 else []
    best_start = {urn: weight for hits in starts for urn, weight in hits.items()}
    return _union([exact, {urn: PAIR_FACTOR * score for urn, score in pairs.items()}, best_start])


def _term(documents: Documents, text: str, field: str | None = None) -> Scores | None:
    """None when analysis leaves nothing to look for, as with a word of two letters."""
    if text.startswith('"'):
        return _phrase(documents, text.strip('"'), field)
    table = documents.by_term(field)
    if "*" in text or "?" in text:
        pattern = analysis.fold(text).replace("[", "[[]")
        return _union([hits for term, hits in table.items() if fnmatchcase(term.removeprefix(EXACT), pattern)])
    if not (positions := analysis.positions(text)):
        return table.get(EXACT + analysis.fold(text))
    return _intersection([_union([table.get(term, {}) for term in position]) for position in positions])


def _simple(documents: Documents, query: str) -> Scores:
    required = []
    for word in SIMPLE_TERMS.findall(query):
        if (hits := _term(documents, word.removeprefix("-"))) is not None:
            required.append(_complement(documents, hits) if word.startswith("-") else hits)
    return _intersection(required)


class StructuredQuery:
    """Lucene's syntax: fields, wildcards, quotes, brackets, AND (the default), OR and NOT."""

    def __init__(self, documents: Documents, query: str) -> None:
        self._documents = documents
        self._tokens: list[str] = STRUCTURED_TOKENS.findall(query)[::-1]
        self._error = Unhandled(f"Failed to execute search: cannot parse the query {query}")

    def scores(self) -> Scores:
        try:
            hits = self._alternatives(None)
        except RecursionError:
            raise self._error from None
        if self._tokens:
            raise self._error
        return hits

    def _alternatives(self, field: str | None) -> Scores:
        groups: list[list[Scores]] = [[]]
        while self._tokens and self._tokens[-1] != ")":
            if self._tokens[-1] in ("OR", "||"):
                self._tokens.pop()
                groups.append([])
            if (hits := self._clause(field)) is not None:
                groups[-1].append(hits)
        return _union([_intersection(group) for group in groups])

    def _clause(self, field: str | None) -> Scores | None:
        if not self._tokens:
            raise self._error
        token = self._tokens.pop()
        if token in ("AND", "&&", "+"):
            return self._clause(field)
        if token in ("NOT", "!", "-"):
            return _complement(self._documents, self._clause(field) or {})
        if token == "(":
            hits = self._alternatives(field)
            if not self._tokens:
                raise self._error
            self._tokens.pop()
            return hits
        if re.fullmatch(r"[\w.]+:", token):
            return self._clause(token[:-1].removesuffix(".keyword"))
        text = re.sub(r"\\(.)", r"\1", token)
        return _term(self._documents, text if text.startswith('"') else text.replace("+", "."), field)
