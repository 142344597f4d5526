import subprocess
import sys

import pytest

from approvals.models import AuditEntry, Work
from evaluation.metadata.generator.recipe import recipe_for
from evaluation.metadata.grading import runner
from evaluation.metadata.grading.outcomes import METHODS, Answer, Outcome
from evaluation.models import Run
from evaluation.runs import services as runs_services
from evaluation.tasks import EVALUATE
from tests.incidents.web.browser import Browser

URL = "/evaluation/"


@pytest.fixture
def responder(desk, make_user):
    browser = Browser(make_user("responder"))
    browser.open(URL)
    return browser


@pytest.mark.slow
def test_a_responder_starts_a_run_and_any_role_reads_it(desk, responder, make_user):
    assert "No finished run yet" in responder.page.text
    page = responder.press("Start a run", cases="2")
    assert page.refreshes
    assert "0 of 2 cases" in page.text
    desk.work()
    page = Browser(make_user("viewer")).open(URL)
    assert not page.refreshes
    assert not page.buttons("Start a run")
    assert "on 2 cases with seed 1" in page.text
    assert "Deepest anomalous" in page.text
    assert page.text.index("Pipelines that really run") < page.text.index("Deepest anomalous")
    actions = AuditEntry.objects.filter(action__startswith="evaluation").order_by("id").values_list("action", flat=True)
    assert list(actions) == ["evaluation.start", "evaluation.finish"]


def test_a_run_keeps_off_the_read_queue_and_gives_way_between_turns(responder, monkeypatch):
    monkeypatch.setattr(runs_services, "TURN_SECONDS", 0)
    monkeypatch.setattr(runner, "run_case", runner.run_metadata_case)
    responder.press("Start a run", cases="2")
    EVALUATE.run(Work.objects.get().pk)
    work = Work.objects.get()
    assert (work.queue, work.state, len(Run.objects.get().outcomes)) == ("recovery", "queued", 1)
    for _ in range(2):
        EVALUATE.run(work.pk)
    assert [outcome["recipe"]["number"] for outcome in Run.objects.get(state="done").outcomes] == [1, 2]


def test_a_worker_that_lost_its_lease_stores_nothing(responder, monkeypatch):
    def overtaken(seed, number, real=runner.run_metadata_case):
        Work.objects.update(fence=99)
        return real(seed, number)

    monkeypatch.setattr(runner, "run_case", overtaken)
    responder.press("Start a run", cases="1")
    EVALUATE.run(Work.objects.get().pk)
    assert list(Run.objects.values_list("state", "outcomes")) == [("running", [])]


def test_a_run_whose_worker_keeps_dying_fails_visibly_and_frees_the_page(desk, responder):
    responder.press("Start a run", cases="1")
    Work.objects.update(attempts=3)
    desk.work()
    page = responder.open(URL)
    assert "did not finish. The worker stopped" in page.text
    assert page.buttons("Start a run")


def test_only_one_run_at_a_time(responder):
    responder.press("Start a run")
    assert responder.post(URL, cases=1, seed=1).status_code == 409
    assert Run.objects.count() == 1


@pytest.mark.parametrize("typed", [{"cases": "0"}, {"cases": "201"}, {"seed": "9" * 30}, {"seed": "x"}])
def test_bad_numbers_are_shown_on_the_form(responder, typed):
    page = responder.press("Start a run", **typed)
    assert page.status == 400
    assert page.all(css="problem")
    assert not Run.objects.exists()


@pytest.mark.parametrize(("roles", "reading"), [(["viewer"], 200), (["admin"], 200), ([], 403)])
def test_only_a_responder_starts_a_run(desk, make_user, roles, reading):
    browser = Browser(make_user(*roles))
    assert browser.open(URL).status == reading
    assert browser.post(URL, cases=1, seed=1).status_code == 403
    assert not Run.objects.exists()
    assert not Work.objects.exists()


def test_a_stranger_is_sent_to_sign_in(db):
    assert Browser().open(URL).url.startswith("/login/")


def test_wrong_answers_are_listed_as_text(responder):
    answers = dict.fromkeys(METHODS, Answer("error", error="<b>KeyError</b>"))
    runs_services.save_run(1, [Outcome(recipe_for(1, 9), "healthy", (), answers)])
    page = responder.open(URL)
    assert "A target is missed" in page.text
    assert "<b>KeyError</b>" in page.text
    assert not page.all("b")


def test_a_run_that_was_stored_without_pipelines_still_opens(responder):
    run = runs_services.save_run(
        1, [Outcome(recipe_for(1, 9), "healthy", (), dict.fromkeys(METHODS, Answer("healthy")))]
    )
    del run.outcomes[0]["pipeline"]
    run.save()
    page = responder.open(URL)
    assert "Deepest anomalous" in page.text
    assert "Pipelines that really run" not in page.text


def test_idle_workers_do_not_load_the_sandbox(service_environment):
    script = (
        "import sys, headwater.wsgi, evaluation.tasks; print({'datahub', 'evaluation.sandbox'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", script], env=service_environment, capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr
