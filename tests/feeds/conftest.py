import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Keep the collector from going through all of torch and ccxt again and again."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def save(tmp_path):
    def save(content, name="prices.csv"):
        content = "\n".join(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
