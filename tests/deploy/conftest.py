import pytest

from tests.deploy.api_server import api_server


@pytest.fixture(scope="package")
def kubernetes(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server
