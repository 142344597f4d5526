"""How text becomes search terms. It follows DataHub's analysers, with a simpler stemmer and no synonyms."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

MIN_LENGTH = 3
PIECES = re.compile(r"[(),./:]")
WORDS = re.compile(r"[(),./:\s_-]+")
PARTS = (re.compile(r"[\w-]+"), re.compile(r"[a-z0-9 _-]{2,}"), re.compile(r"[a-z0-9 ]{2,}"))
SUFFIXES = re.compile(r"(?<=[a-z]{3})(?:ies|ing|ed|es|(?<![su])s|e|y)$")
STOP_WORDS = frozenset(
    (
        "urn",
        "and",
        "are",
        "but",
        "for",
        "into",
        "not",
        "such",
        "that",
        "the",
        "their",
        "then",
        "there",
        "these",
        "they",
        "this",
        "was",
        "will",
        "with",
    )
)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)).lower()


@lru_cache(maxsize=50_000)
def variants(piece: str) -> frozenset[str]:
    """The terms at one position. A query matches on any one of them, so `stg_orders` also finds `orders`."""
    terms = {piece, *(part for pattern in PARTS for part in pattern.findall(piece))}
    trimmed = {term.strip().replace('"', "").replace("'", "") for term in terms} - STOP_WORDS
    stems = {SUFFIXES.sub("", term) for term in trimmed}
    return frozenset(stem for stem in stems if len(stem) >= MIN_LENGTH)


def positions(text: str) -> list[frozenset[str]]:
    terms_by_piece = map(variants, PIECES.split(fold(text)))
    return [terms for terms in terms_by_piece if terms]


def word_pairs(text: str) -> list[str]:
    return [" ".join(pair) for pair in pairwise(word for word in WORDS.split(fold(text)) if word)]
