"""Two models of two teams, four hops below one raw table."""

from datetime import timedelta

import pytest
from django.utils import timezone

from evaluation.estate.records import Estate
from incidents.models.gate import GateExemption
from lineage.core.times import DAY
from tests.fixtures.desk import now

RAW = {"id": "int4", "amount": "numeric(10,2)", "country": "text", "status": "text", "note": "text"}
PASSED = ("id", "amount", "country")
AMOUNT = {"nullProportion": 0.0, "mean": "50", "stdev": "10", "min": "1", "max": "100"}
GROUP = "urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,spend,PROD)"


class Shop:
    def __init__(self, desk):
        self.desk, self.ml = desk, desk.api("ml-approver")
        estate = Estate(now() - DAY)
        self.tables = [estate.table("shop.raw.orders", platform="postgres", columns=RAW)]
        for name in ("stg.orders", "int.orders", "marts.features"):
            parent = self.tables[-1]
            columns = {column: RAW[column] for column in PASSED}
            derived = {column: [(parent, column)] for column in PASSED}
            self.tables.append(
                estate.table(f"shop.{name}", [parent], platform="postgres", columns=columns, derived=derived)
            )
        self.raw, self.mart = self.tables[0], self.tables[-1]
        sql = "select id, amount, country from shop.raw.orders where status = 'paid'"
        estate.add(self.tables[1], "viewProperties", {"materialized": False, "viewLogic": sql, "viewLanguage": "SQL"})
        self.features = {name: estate.feature("shop", name, [self.mart]) for name in PASSED}
        estate.add(GROUP, "mlModelGroupProperties", {"customProperties": {}})
        self.spend = self.version(estate, 1)
        self.geo = estate.model("geo", [self.features["country"]])
        estate.own(self.raw, "platform")
        estate.own(GROUP, "growth")
        estate.profile(self.raw, now() - DAY, 1000, {"amount": AMOUNT, "country": {"nullProportion": 0.0}})
        desk.catalog.load_records(estate.records)

    def version(self, estate, number):
        return estate.model(f"spend_{number}", [self.features["id"], self.features["amount"]], groups=[GROUP])

    def change(self, edit):
        estate = Estate(now())
        made = edit(estate)
        self.desk.catalog.load_records(estate.records)
        return made

    def drop(self, column):
        self.change(lambda estate: estate.schema(self.raw, {name: RAW[name] for name in RAW if name != column}))

    def ask(self, what, model, by=None):
        response = (by or self.desk.service).post(f"gate/{what}/", model=model)
        assert response.status_code == 201, response.content
        assert response.json()["state"] == "running", response.content
        self.desk.work()
        return self.desk.responder.get(f"gate/{what}/{response.json()['id']}/").json()

    def approve(self, plan):
        response = self.ml.post(f"plans/{plan['id']}/approve/", digest=plan["digest"])
        assert response.status_code == 200, response.content
        self.desk.work()
        return self.desk.plan(plan)

    def accept(self, model):
        baseline = self.ask("baselines", model)
        assert self.approve(baseline["plan"])["state"] == "applied"
        return baseline

    def check(self, model):
        return self.ask("checks", model)["result"]

    def blocked(self):
        """The ids of a model that a dropped column blocks, and of all that led there."""
        baseline = self.accept(self.spend)
        self.drop("amount")
        check = self.ask("checks", self.spend)
        [model] = self.desk.responder.get("gate/models/").json()["results"]
        finding = check["result"]["findings"][0]["id"]
        exemption = GateExemption.objects.create(
            model_id=model["id"], plan_id=baseline["plan"]["id"], finding="another", until=timezone.now() + timedelta(1)
        )
        ids = {"model": model["id"], "baseline": baseline["id"], "check": check["id"]}
        return {**ids, "finding": finding, "exemption": exemption.pk}

    def exempt(self, model, hours=5):
        """Has its first finding exempted."""
        check = self.ask("checks", model)
        until = timezone.now() + timedelta(hours=hours)
        body = {"findings": [check["result"]["findings"][0]["id"]], "until": until.isoformat(), "reason": "We cast it."}
        self.approve(self.desk.responder.post(f"gate/checks/{check['id']}/exempt/", **body).json())
        return GateExemption.objects.latest("pk")

    def found(self, model):
        result = self.check(model)
        return result["verdict"], [(one["kind"], one["asset"], one["column"]) for one in result["findings"]]


@pytest.fixture
def shop(desk):
    return Shop(desk)
