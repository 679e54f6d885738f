import pytest

from vfl import RunError
from vfl.launch import image


@pytest.fixture(scope="session")
def client():
    try:
        client = image.connect()
    except RunError as error:
        pytest.skip(str(error))
    image.obtain_image(client, "", print)
    return client
