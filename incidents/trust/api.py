from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.api.base import IDEMPOTENCY_KEY, FailureSerializer, Readable, View, optional
from incidents.api.jobs import WITH_PLAN, JobSerializer
from incidents.models.trust import TrustAsset, TrustBatch, TrustGrade
from incidents.trust.services.requests import ask_batch, ask_grade, resume_batch
from incidents.trust.services.summary import GRADED, summary
from lineage.trust.selection import TYPES

MAX_FILTER_LENGTH = 2000


def batch_filter() -> serializers.IntegerField:
    return serializers.IntegerField(required=False, min_value=1, max_value=2**63 - 1, help_text="A batch's id.")


class NewTrustGradeSerializer(serializers.Serializer[Any]):
    asset = serializers.CharField(max_length=10_000, help_text="A URN, DataHub URL, table name, dbt id or dag.task.")


class TrustGradeSerializer(JobSerializer):
    result = serializers.SerializerMethodField()
    batch = serializers.IntegerField(source="batch_id", allow_null=True, help_text="Then the plan is the batch's.")

    @extend_schema_field({"oneOf": [{"$ref": "#/components/schemas/Trust"}, {"type": "null"}]})
    def get_result(self, grade: TrustGrade) -> Any:
        return grade.result


class TrustLineSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    state = serializers.CharField()
    given = serializers.CharField()
    error = FailureSerializer(allow_null=True)
    batch = serializers.IntegerField(source="batch_id", allow_null=True)
    at = serializers.DateTimeField(allow_null=True)
    grade = serializers.CharField(help_text="Empty unless it is done.")
    score = serializers.IntegerField(allow_null=True)
    unverified = serializers.BooleanField(allow_null=True)
    upstream = serializers.IntegerField(allow_null=True)
    fix_first = serializers.CharField()
    gain = serializers.IntegerField()


class TrustFilterSerializer(serializers.Serializer[Any]):
    asset = optional(10_000, "The URN of an asset or of its sibling.")
    batch = batch_filter()


class TrustGrades(Readable):
    noun = "trust grade"
    queryset = TrustGrade.objects.prefetch_related(*WITH_PLAN)

    def get_serializer_class(self) -> type[serializers.Serializer[Any]]:
        return TrustLineSerializer if self.action == "list" else TrustGradeSerializer

    @extend_schema(request=NewTrustGradeSerializer, responses={201: TrustGradeSerializer}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Grade an asset, and propose to publish the grade unless DataHub shows it. Poll while it is `running`."""
        fields = self.parsed(NewTrustGradeSerializer)
        return self.respond_with(self.create_once(lambda: ask_grade(self.actor, **fields).pk), 201)

    @extend_schema(parameters=[TrustFilterSerializer])
    def list(self, request: Request) -> Response:
        """The history, newest first, without evidence or plans."""
        self.check_reader()
        filters = self.parsed(TrustFilterSerializer, request.query_params)
        rows = TrustGrade.objects.defer("result", "policy")
        if filters.get("asset"):
            rows = rows.filter(asset__urns__contains=[filters["asset"]])
        return self.page(rows.filter(batch=filters["batch"]) if "batch" in filters else rows)


class NewTrustBatchSerializer(serializers.Serializer[Any]):
    type = optional(50, f"One of {', '.join(TYPES)}. Without it, all of these.")
    domain = optional(MAX_FILTER_LENGTH, "Its name or URN.")
    query = optional(MAX_FILTER_LENGTH, "As typed into DataHub's search.")


class TrustTotalsSerializer(serializers.Serializer[Any]):
    graded = serializers.IntegerField()
    failed = serializers.IntegerField()
    unverified = serializers.IntegerField()
    grades = serializers.DictField(child=serializers.IntegerField(), help_text="How many have each letter.")


class TrustBatchSerializer(JobSerializer):
    selection = NewTrustBatchSerializer()
    total = serializers.IntegerField(allow_null=True, help_text="Entities selected. Two siblings get one grade.")
    position = serializers.IntegerField(help_text="How many of them are done.")
    result = TrustTotalsSerializer(allow_null=True)


class TrustBatches(Readable):
    noun = "trust batch"
    queryset = TrustBatch.objects.defer("urns").prefetch_related(*WITH_PLAN)
    serializer_class = TrustBatchSerializer

    @extend_schema(request=NewTrustBatchSerializer, responses={201: TrustBatchSerializer}, parameters=[IDEMPOTENCY_KEY])
    def create(self, request: Request) -> Response:
        """Grade every asset that fits all that is given, and propose one plan for the grades that changed."""
        fields = self.parsed(NewTrustBatchSerializer)
        return self.respond_with(self.create_once(lambda: ask_batch(self.actor, **fields).pk), 201)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        """Go on with a failed batch, from its last step."""
        return self.respond_with(resume_batch(self.actor, int(pk)).pk)


class TrustAssetSerializer(serializers.Serializer[TrustAsset]):
    asset = serializers.CharField(source="urn")
    name = serializers.CharField()
    type = serializers.CharField()
    owners = serializers.ListField(child=serializers.CharField())
    domains = serializers.ListField(child=serializers.CharField())
    latest = TrustLineSerializer()


class TrustAssetFilterSerializer(serializers.Serializer[Any]):
    q = optional(MAX_FILTER_LENGTH, "Part of its name.")
    grade = serializers.RegexField("^([ABCDF]|unverified)$", required=False, help_text="A letter, or `unverified`.")
    type = optional(50, "An entity type, such as `dataset`.")
    batch = batch_filter()


class TrustAssets(View):
    noun = "trust grade"
    queryset = GRADED
    serializer_class = TrustAssetSerializer

    @extend_schema(parameters=[TrustAssetFilterSerializer])
    def list(self, request: Request) -> Response:
        """Each asset that has been graded, with its latest grade."""
        self.check_reader()
        return self.page(summary(**self.parsed(TrustAssetFilterSerializer, request.query_params)))
