import pytest

from tests.desk import Desk
from tests.standalone.projects import install_cann


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    return Desk(folder, env=install_cann(folder / "cann"))
