from incidents.models import Hold
from lineage.core.times import DAY, HOUR
from lineage.core.urns import entity_type

LAST_GOOD = 20_000 * DAY
ONSET = LAST_GOOD + HOUR
REPAIRED = ONSET + DAY


def model(name, platform="mlflow", env="PROD"):
    return f"urn:li:mlModel:(urn:li:dataPlatform:{platform},{name},{env})"


MODEL = model("churn_3")
DEPLOYMENT = "urn:li:mlModelDeployment:(urn:li:dataPlatform:sagemaker,churn-api,PROD)"


def hold(recall, urn, **fields):
    return Hold.objects.create(
        recall=recall, asset=urn, urns=[urn], type=entity_type(urn), suspect_since=recall.onset, **fields
    )


class Registry:
    def __init__(self, path):
        from mlflow import MlflowClient

        self.path, self.uri = path, f"sqlite:///{path}"
        self.client = MlflowClient(self.uri, self.uri)

    def train(self, started, status="FINISHED", name="churn"):
        run = self.client.create_run("0", start_time=started).info.run_id
        self.client.set_terminated(run, status, end_time=started + 1000)
        return self.register(run, name)

    def register(self, run, name="churn"):
        return int(self.client.create_model_version(name, "file:///models/churn", run).version)

    def point(self, alias, version):
        self.client.set_registered_model_alias("churn", alias, str(version))

    def aliases(self):
        return {alias: int(number) for alias, number in self.client.get_registered_model("churn").aliases.items()}
