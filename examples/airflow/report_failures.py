"""An Airflow 3 DAG whose failed tasks become alerts in Headwater.

It needs the Airflow Variables `headwater_url` and `headwater_token`, a service token.
"""

import requests
from airflow.sdk import DAG, Variable, task


def tell_headwater(context):
    """Airflow calls it once a task has no retries left."""
    run = context["ti"]
    alert = {
        # DataHub knows the task by this name. A table's name or a URN does as well.
        "asset": f"{run.dag_id}.{run.task_id}",
        "kind": "job_failed",
        "title": f"{run.dag_id}.{run.task_id} failed",
        # Only the error's type: its text can quote rows.
        "message": type(error).__name__ if (error := context.get("exception")) else "",
        "url": getattr(run, "log_url", None),
        "id": f"airflow:{run.dag_id}:{run.task_id}:{run.run_id}:{run.map_index}:{run.try_number}",
    }
    token = Variable.get("headwater_token")
    requests.post(
        f"{Variable.get('headwater_url').rstrip('/')}/api/v1/alerts/",
        json=alert,
        headers={"Authorization": f"Bearer {token}"},
        timeout=30,
    ).raise_for_status()


with DAG("shop", schedule=None, default_args={"on_failure_callback": tell_headwater}) as dag:

    @task
    def load_orders():
        raise ValueError("Replace this with what loads the orders.")

    load_orders()
