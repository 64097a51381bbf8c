import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium_at
from tests.support.programs import program
from tests.support.report_runs import simulated_survey

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium_at(program("chromium")) as launched:
        yield launched


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WATTSWEEP_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        return simulated_survey(tmp_path_factory.mktemp("survey") / "run")
