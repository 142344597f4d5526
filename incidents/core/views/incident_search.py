"""Searching incidents for parts of words."""

import re

from django.contrib.postgres.fields import ArrayField
from django.db.models import Case, Func, IntegerField, Q, QuerySet, Value, When

from approvals.models import User
from incidents.models import Incident
from incidents.models.search import TEXTS, incident_trigrams
from incidents.web import ID
from lineage.core.urns import encode_name

MAX_WORDS = 10
TRIGRAM_LENGTH = 3


class Search:
    """Every word must be somewhere in the incident. A number also finds the incident that has it.

    `scan` and `look_up` give the same rows, by different ways.
    """

    def __init__(self, text: str) -> None:
        # The exact condition, and a looser one that the trigram indexes can answer.
        self._matches = Q()
        self._candidates = Q()
        words = text.split(maxsplit=MAX_WORDS - 1)
        for word, people in zip(words, _people_named(words), strict=True):
            assigned = Q(assignee__in=people) if people else Q()
            places = [(f"{field}__icontains", word) for field in TEXTS]
            places += [(f"{field}__icontains", encode_name(word)) for field in ("asset", "causes")]
            self._matches &= Q(*places, _connector=Q.OR) | assigned
            # Counts characters and not bytes, because a letter's upper case can take fewer bytes.
            if len(word) >= TRIGRAM_LENGTH:
                spellings = [("trigrams__contains", _trigrams(form)) for form in sorted({word, encode_name(word)})]
                self._candidates &= Q(*spellings, _connector=Q.OR) | assigned
        if number := re.fullmatch(f"#?({ID})", text):
            self._matches |= Q(pk=int(number[1]))
            if self._candidates:
                self._candidates |= Q(pk=int(number[1]))

    def scan(self, rows: QuerySet[Incident]) -> QuerySet[Incident]:
        """For when the rows are few, or so many match that a page of them is soon found."""
        # Postgres takes a LIKE to match next to nothing, and would read and sort the table rather than stop early.
        return rows.filter(Case(When(self._matches, then=True), default=False)) if self._matches else rows

    def look_up(self, rows: QuerySet[Incident]) -> QuerySet[Incident]:
        """Uses the trigram indexes. They are partial, so the query must also filter by state."""
        return self.scan(rows.alias(trigrams=incident_trigrams()).filter(self._candidates))


def _people_named(words: list[str]) -> list[list[int]]:
    """For each word, the ids of the users whose names contain it."""
    if not words:
        return []
    conditions = [Q(username__icontains=word) for word in words]
    flags = [Case(When(condition, then=True), default=False) for condition in conditions]
    users = list(User.objects.filter(Q(*conditions, _connector=Q.OR)).values_list("pk", *flags))
    people = []
    for index in range(len(words)):
        people.append([pk for pk, *has_word in users if has_word[index]])
    return people


def _trigrams(word: str) -> Func:
    # As a subquery it is hidden from the planner, which for a common word would compute each row's trigrams afresh.
    template = "(SELECT headwater_trigrams(%(expressions)s))"
    return Func(Value(word), template=template, output_field=ArrayField(IntegerField()))
